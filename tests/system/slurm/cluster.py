"""Real Slurm on the guest, as two nodes of unequal size, and its jobs."""

import fcntl
import functools
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

from node import STATE, as_user, ctl, run, systemctl
from support import harness
from support.harness import PATIENCE, Varlink, cpu_set

HERE = Path(__file__).parent
EXAMPLES = Path("/usr/local/share/bindd/slurm")
ETC = Path("/etc/slurm")
HOME = Path("/home/alice")
RECORDS = Path("/run/bindd-slurm")
DESCRIPTIONS = Path("/etc/bindd/slurm-nodes.jsonl")
NODE2 = Path("/run/node2")
SLURMD_PORT = 6818
CORES = [{0, 1}, {2, 3}, {4, 5}, {6, 7}]
BOTH = ("slurm-chooses", "agent-chooses")


def wait_until(condition):
    """Rests after a costly question: under emulation Slurm's commands take CPU from the jobs."""
    def ask():
        started = time.monotonic()
        return condition() or time.sleep(min(1.5 * (time.monotonic() - started), 2))

    return harness.wait_until(ask, timeout=3 * PATIENCE)


@functools.cache
def release():
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", run("slurmd", "-V")).groups()))


def set_in_slurm_conf(**settings):
    text = (ETC / "slurm.conf").read_text()
    for key, value in settings.items():
        text = re.sub(rf"(?m)^{key}=.*\n", "", text) + f"{key}={value}\n"
    (ETC / "slurm.conf").write_text(text)


def reserve_on_node2(cpus):
    config = NODE2 / "etc/bindd.json"
    settings = json.loads(config.read_text())
    if settings["reserved_cpus"] != cpus:
        config.write_text(json.dumps(settings | {"reserved_cpus": cpus}))
        systemctl("try-restart bindd-node2")


def add_select_plugin():
    """node2 now has both sockets, and its first core is specialised.

    The site also still has the two lines that steered its jobs under release 0.1.
    """
    [own], [slurms] = Path("/usr/local/lib").glob("*/bindd"), Path("/usr/lib").glob("*/slurm-wlm")
    set_in_slurm_conf(PluginDir=f"{own}:{slurms}", JobSubmitPlugins="lua,bindd", **{
        "NodeName=node2 NodeAddr":
            "10.0.0.2 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1000 CpuSpecList=0-1"})
    (ETC / "job_submit.lua").write_text(
        f'local bindd = dofile("{EXAMPLES}/bindd.lua")\nbindd.steer({{prefer = true}})\n')
    DESCRIPTIONS.write_text(
        run("bindctl", "describe", "node1")
        + run("bindctl", "describe", "-config", NODE2 / "etc/bindd.json", "node2"))


def start(constrain_cores="yes", plugstack=None, selects=False, **settings):
    """Starts the site's Slurm with a few lines changed, and by default with the plugin."""
    if not NODE2.exists():
        run(HERE / "add_node2")
    # The old slurmctld would drain a node that registered with a new shape.
    systemctl("stop slurmctld slurmd slurmd-node2")
    shutil.copy(HERE / "slurm.conf", ETC)
    set_in_slurm_conf(**settings)
    reserve_on_node2("0-1" if selects else "4-7")
    if selects:
        add_select_plugin()
    (ETC / "cgroup.conf").write_text(f"ConstrainCores={constrain_cores}\n")
    (ETC / "gres.conf").write_text("NodeName=node1 Name=gpu File=/dev/tty[1-2]\n")
    if plugstack is None:
        shutil.copy(EXAMPLES / "plugstack.conf", ETC)
    else:
        (ETC / "plugstack.conf").write_text(plugstack)
    shutil.copy(HERE / "report", "/usr/local/bin")
    systemctl("start munge")
    systemctl("start slurmctld slurmd slurmd-node2")
    wait_for_nodes()


def wait_for_nodes():
    """slurmctld shows a node as idle also while its slurmd is still starting."""
    for address in ("10.0.0.1", "10.0.0.2"):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((address, SLURMD_PORT)) == 0

        wait_until(listens)
    wait_until(lambda: node_states() == ["idle", "idle"])


def node_states():
    """An idle node reads as planned until backfill's next pass, even if that job has gone."""
    states = run("sinfo", "--noheader", "--Node", "--partition=both", "--format=%T").split()
    return ["idle" if state == "planned" else state for state in states]


def queue(states="pending,running,completing"):
    """Each job's id, with its state and reason."""
    lines = run("squeue", "--noheader", "--array", f"--states={states}", "--format=%A %T %r")
    return {job: rest for job, rest in (line.split(" ", 1) for line in lines.splitlines())}


def ctl_on_node2(line):
    return ctl(line, "-socket", NODE2 / "bindd/bindd.sock")


def bindings(state=STATE):
    """Asks the agent directly, which spares the emulator the start of a process."""
    with Varlink(state / "bindd.sock") as connection:
        return {held["job"]: held for held in connection.call("Status")["parameters"]["jobs"]}


def drain_queue():
    """Cancels every job, and checks that they leave nothing behind."""
    run("scancel", "--user=alice")
    wait_until(lambda: not queue())
    assert node_states() == ["idle", "idle"]
    assert bindings() == bindings(NODE2 / "bindd") == {}
    assert [*RECORDS.glob("*"), *NODE2.glob("bindd-slurm/*")] == []


def as_alice(line, env=None):
    return subprocess.run(shlex.split(line), capture_output=True, text=True, cwd=HOME,
                          timeout=2 * PATIENCE, env={**os.environ, **(env or {})},
                          stdin=subprocess.DEVNULL, **as_user("alice"))


def parse_reports(text, label):
    """What each process of `report LABEL` printed, by rank, with its CPU lists as sets."""
    reports = [json.loads(line) for line in re.findall(r"^\{.*\}$", text, re.MULTILINE)]
    return sorted(({**report, "mask": cpu_set(report["mask"]), "cpus": cpu_set(report["cpus"])}
                   for report in reports if report["label"] == label),
                  key=lambda report: report["rank"])


def masks(text, label, node=None):
    return [report["mask"] for report in parse_reports(text, label)
            if node in (None, report["node"])]


def disjoint(sets):
    return all(sets) and sum(map(len, sets)) == len(set().union(*sets))


class Gate:
    """A lock that jobs wait at."""

    def __init__(self, path):
        self.path = path
        self.file = path.open("w")
        fcntl.flock(self.file, fcntl.LOCK_EX)

    def __str__(self):
        return str(self.path)

    def open(self):
        self.file.close()


class Job:
    def __init__(self, options, script, env=None):
        done = as_alice(f"sbatch --parsable {options} --wrap {shlex.quote(script)}", env)
        assert done.returncode == 0, done.stderr
        self.id = done.stdout.strip()
        self.output_file = HOME / f"slurm-{self.id}.out"

    def output(self):
        return self.output_file.read_text() if self.output_file.exists() else ""

    def reports(self, label, count=1):
        def arrived():
            assert "error: bindd" not in self.output()
            return len(parse_reports(self.output(), label)) == count

        try:
            wait_until(arrived)
        except AssertionError as failure:
            raise AssertionError(f"{self.output()}\n{self.record()}") from failure
        return parse_reports(self.output(), label)

    def report(self, label):
        return self.reports(label)[0]

    def finished(self):
        """Its output, once it has ended well. A long script has time as long as it prints."""
        spool = Path(f"/var/lib/slurm/slurmd-node1/job{self.id:0>5}")  # cheaper to ask than squeue

        def has_ended():
            return not spool.exists() and self.id not in queue()

        seen = None
        while seen != (seen := self.output()):
            wait_until(lambda: self.output() != seen or has_ended())
        assert self.field("JobState") == "COMPLETED", self.output() + self.record()
        return self.output()

    def record(self):
        return run("scontrol", "show", "job", self.id)

    def field(self, name):
        return re.search(rf"\b{name}=(\S*)", self.record())[1]

    def cpu_ids(self):
        """What Slurm allocated on each node. In the guest its numbers are the kernel's."""
        found = re.findall(r"Nodes=node\[?([\d-]+)\]? CPU_IDs=(\S+)",
                           run("scontrol", "--details", "show", "job", self.id))
        return {f"node{number}": cpu_set(cpus)
                for nodes, cpus in found for number in cpu_set(nodes)}

    def note(self):
        found = re.search(r"AdminComment=(.*)", self.record())
        return found[1].strip() if found else ""

    def end_state(self):
        wait_until(lambda: self.id not in queue())
        return self.field("JobState")

    def wait_for_requeue(self, restarts):
        wait_until(lambda: re.search(rf"JobState=PENDING.*Restarts={restarts}\b", self.record(),
                                     re.DOTALL))

    def retry_now(self):
        """Skips the two minutes that Slurm makes a requeued job wait.

        slurmd forgets old credentials at most every two seconds, and runs no prolog for a job whose
        old one it still has. So the node must have been quiet for that long.
        """
        self.output_file.unlink(missing_ok=True)
        run("scontrol", "update", f"JobId={self.id}", "StartTime=now+4")
