"""Real Slurm on the guest, set up from the installed examples, and its jobs."""

import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from node import as_user, ctl, run, systemctl
from support import harness
from support.harness import PATIENCE, cpu_set

HERE = Path(__file__).parent
EXAMPLES = Path("/usr/local/share/bindd/slurm")
ETC = Path("/etc/slurm")
HOME = Path("/home/alice")
RECORDS = Path("/run/bindd-slurm")


def wait_until(condition):
    """Asks rarely: under emulation each of Slurm's commands takes CPU from the jobs."""
    return harness.wait_until(lambda: condition() or time.sleep(0.75), timeout=3 * PATIENCE)


def start(chooser, plugin=True, task_plugin=None):
    """Follows docs/slurm.md."""
    shutil.copy(EXAMPLES / f"cgroup-{chooser}-chooses.conf", ETC / "cgroup.conf")
    shutil.copy(EXAMPLES / "bindd.conf", ETC)
    lines = [(HERE / "slurm.conf").read_text(), f"Include {ETC}/bindd.conf"]
    if plugin:
        shutil.copy(EXAMPLES / "plugstack.conf", ETC)
    else:
        (ETC / "plugstack.conf").unlink(missing_ok=True)
        lines.append(f"Include {EXAMPLES}/no-plugin.conf")
    if task_plugin:
        included = ETC / "bindd.conf"
        included.write_text(included.read_text().replace("task/cgroup", task_plugin))
    (ETC / "slurm.conf").write_text("\n".join(lines) + "\n")
    (ETC / "gres.conf").write_text("Name=gpu File=/dev/tty[1-2]\n")
    shutil.copy(HERE / "report", "/usr/local/bin")
    systemctl("start munge")
    systemctl("restart slurmctld slurmd")
    wait_until(lambda: node_state() == "idle")


def node_state():
    return run("sinfo", "--noheader", "--format=%T").strip()


def queue(states="pending,running,completing"):
    """Each job's id, with its state and reason."""
    lines = run("squeue", "--noheader", "--array", f"--states={states}", "--format=%A %T %r")
    return {job: rest for job, rest in (line.split(" ", 1) for line in lines.splitlines())}


def bindings():
    return {held["job"]: held for held in ctl("status")["jobs"]}


def drain_queue():
    """Cancels every job, and checks that they leave nothing behind."""
    run("scancel", "--user=alice")
    wait_until(lambda: not queue())
    assert node_state() == "idle"
    assert bindings() == {}
    assert list(RECORDS.glob("*")) == []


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

    def record(self):
        return run("scontrol", "show", "job", self.id)

    def field(self, name):
        return re.search(rf"\b{name}=(\S*)", self.record())[1]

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
