"""Debian's Grid Engine in the guest, set up by the commands of docs/gridengine.md.

node1 is the guest itself. node2 is a second execution daemon, with an agent and a helper of its
own, in other UTS, network and mount namespaces. Its agent grants only the second socket.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support import harness

GUIDE = Path(__file__).resolve().parents[3] / "docs/gridengine.md"
USER, UID = "alice", 1001
CONFIG = Path("/etc/bindd/bindd.json")
ALL_CPUS = set(range(8))
WORK = Path("/home") / USER
LIBEXEC = Path(shutil.which("bindctl")).parents[1] / "libexec/bindd"
PATIENCE = 300

# Debian's /usr/bin/qsub and the like are shell scripts that set these; skipping them saves time.
os.environ.update(SGE_ROOT="/var/lib/gridengine", SGE_CELL="default",
                  PATH="/usr/lib/gridengine:" + os.environ["PATH"])


def sh(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


def as_user(*command):
    return subprocess.run(command, cwd=WORK, stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, timeout=PATIENCE, **harness.as_user(UID))


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"no sign of {what}\n{sh(f'qstat -f -u {USER}')}"
        time.sleep(0.5)
    return result


def guide_commands(heading):
    """The first block of commands under a heading of the guide."""
    block = re.search(rf"^#+ {heading}\n.*?```sh\n(.*?)```", GUIDE.read_text(), re.M | re.S)
    return block.group(1).replace("/usr/libexec/bindd", str(LIBEXEC))


def edit_configuration(show, load, name, **settings):
    lines = [line for line in sh(f"SGE_SINGLE_LINE=1 qconf {show}").splitlines()
             if line.partition(" ")[0] not in settings]
    path = Path("/run") / name
    path.write_text("\n".join(lines + [f"{key} {value}" for key, value in settings.items()]) + "\n")
    sh(f"qconf {load} {path}")


def make_first_connection():
    """The kernel patches its own code after the first TCP connection. If another emulated CPU runs
    that code just then, QEMU may keep a half-patched copy, and the guest dies of "Oops: int3"."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            time.sleep(1)  # leaves this CPU to the kernel's worker, whose end nothing shows
    os.sched_setaffinity(0, cpus)


class Job:
    """A job whose script is given as text. `report` in it prints the CPUs that it may use."""

    PRELUDE = """report() { sed -n 's/^Cpus_allowed_list:./cpus=/p' /proc/self/status; }
hold() { until [ -e "go.$JOB_ID" ]; do sleep 1; done; }
"""

    def __init__(self, script="report", *options, request=None, host="node1"):
        command = ["qsub", "-terse", "-cwd", "-j", "y", "-o", "$JOB_ID.$TASK_ID.out"]
        if host:
            command += ["-q", f"all.q@{host}"]
        if request:
            command += ["-v", f"BINDD_REQUEST={request}"]
        command += options
        if script:
            path = WORK / f"script.{time.monotonic_ns()}"
            path.write_text(self.PRELUDE + script + "\n")
            command.append(path)
        done = as_user(*command)
        assert done.returncode == 0, done.stderr
        self.id = done.stdout.strip().split(".")[0]

    def output(self, task="*"):
        return "".join(path.read_text() for path in WORK.glob(f"{self.id}.{task}.out"))

    def value(self, name, task="*"):
        """Waits until the job has printed NAME=VALUE."""
        pattern = re.compile(rf"^{name}=(.*)\n", re.M)
        return wait_for(lambda: pattern.search(self.output(task)), f"{name} of {self.id}").group(1)

    def cpus(self, task="*"):
        return harness.cpu_set(self.value("cpus", task))

    def states(self):
        rows = (line.split() for line in sh(f"qstat -u {USER}").splitlines())
        return [row[4] for row in rows if row[0] == self.id]

    def finish(self):
        (WORK / f"go.{self.id}").touch()
        wait_for(lambda: not self.states(), f"the end of {self.id}")

    def wait_for_error(self):
        wait_for(lambda: all("E" in state for state in self.states()), f"{self.id} to be held")
        assert self.states(), self.output()


class Cluster:
    def __init__(self):
        self._processes = []
        self._enter = {"node1": ""}

    def start(self):
        make_first_connection()
        CONFIG.parent.mkdir(exist_ok=True)
        self.configure(max_requeues=1)
        sh(guide_commands("On every execution host"))
        self._start_master()
        self._make_node2()
        sh(guide_commands("On the master"))
        for host in self._enter:
            self.on(host, "SGE_EXECD_PIDFILE=/tmp/execd.pid /usr/lib/gridengine/sge_execd")
        for host in self._enter:
            wait_for(lambda: self.published(host, "bindd_free_c"), f"the sensor of {host}")

    def stop(self):
        sh("qconf -kej all; qconf -km")
        for process in self._processes:
            process.terminate()

    def configure(self, **adapters):
        CONFIG.write_text(json.dumps({"adapters": {"timeout": 60, **adapters}}))

    def on(self, host, script):
        return sh(f"{self._enter[host]} bash -ec '{script}'")

    def bindings(self, host="node1"):
        return json.loads(self.on(host, "bindctl status -json"))["jobs"]

    def published(self, host, name):
        value = re.search(rf"{name}=(\d+)", sh(f"qconf -se {host}"))
        return value and value.group(1)

    @contextmanager
    def node1_filled(self, cpus, **report):
        """Holds the CPUs, and waits for the sensor's report of that.

        A busy host's reports are late, so the report of an earlier test could pass for this one.
        Reports keep their order, so this first waits for a report that no test causes.
        """
        try:
            sh("bindctl acquire -job filler -bunit T")
            self._await_report(bindd_free_t="7")
            sh(f"bindctl release -job filler; bindctl acquire -job filler -cpus {cpus}")
            self._await_report(**report)
            yield
        finally:
            sh("bindctl release -job filler")

    def _await_report(self, **values):
        wait_for(lambda: all(self.published("node1", name) == values[name] for name in values),
                 f"the report {values}")

    def _start_master(self):
        sh("""echo node1 >/var/lib/gridengine/default/common/act_qmaster
              echo "192.0.2.2 node2" >>/etc/hosts
              SGE_QMASTER_PIDFILE=/tmp/qmaster.pid /usr/lib/gridengine/sge_qmaster""")
        wait_for(lambda: subprocess.run(["qconf", "-sh"], capture_output=True).returncode == 0,
                 "the master")
        sh("qconf -as node1; qconf -ah node2")
        edit_configuration("-sconf global", "-Mconf", "global",
                           load_report_time="0:0:5", mailer="/bin/true")
        edit_configuration("-ssconf", "-Msconf", "scheduler", schedule_interval="0:0:2",
                           flush_submit_sec=1, flush_finish_sec=1, job_load_adjustments="NONE")
        Path("/run/pe").write_text(
            "pe_name mpi\nslots 99\nuser_lists NONE\nxuser_lists NONE\nstart_proc_args NONE\n"
            "stop_proc_args NONE\nallocation_rule $round_robin\ncontrol_slaves TRUE\n"
            "job_is_first_task FALSE\nurgency_slots min\naccounting_summary FALSE\n"
            "qsort_args NONE\n")
        sh("qconf -Ap /run/pe")
        edit_configuration("-sq", "-Aq", "queue", qname="all.q", hostlist="node1 node2",
                           slots="4,[node2=2]", pe_list="mpi", shell="/bin/sh",
                           load_thresholds="NONE")

    def _make_node2(self):
        anchor = subprocess.Popen(
            ["unshare", "--uts", "--net", "--mount", "sh", "-c", "echo && exec sleep infinity"],
            stdout=subprocess.PIPE)
        anchor.stdout.readline()
        self._processes.append(anchor)
        self._enter["node2"] = f"nsenter -t {anchor.pid} --uts --net --mount"
        # The guest has no network drivers, so the link is a tunnel over its loopback device.
        sh(f"""ip link add to2 type ipip local 127.0.0.3 remote 127.0.0.4
               ip link add to1 type ipip local 127.0.0.4 remote 127.0.0.3
               ip link set to1 netns {anchor.pid}
               ip address add 192.0.2.1/24 dev to2; ip link set to2 up
               mkdir -p /run/bindd /run/bindd-gridengine /var/lib/bindd""")
        self.on("node2", """
            hostname node2
            ip link set lo up; ip address add 192.0.2.2/24 dev to1; ip link set to1 up
            for own in /tmp /run/bindd /run/bindd-gridengine /var/lib/bindd /etc/bindd; do
              mount -t tmpfs none $own
            done
            printf "127.0.0.1 localhost\\n192.0.2.1 node1\\n192.0.2.2 node2\\n" >/tmp/hosts
            mount --bind /tmp/hosts /etc/hosts
            echo "{\\"reserved_cpus\\": \\"0-3\\", \\"adapters\\": {\\"timeout\\": 60}}" \\
              >/etc/bindd/bindd.json""")
        helper = "/run/bindd-gridengine/helper.sock"
        activator = f"systemd-socket-activate -a --inetd -l {helper} {LIBEXEC}/gridengine-helper"
        for daemon in ("bindd -enforce affinity", activator):
            self._processes.append(subprocess.Popen(f"{self._enter['node2']} {daemon}".split()))
        self.on("node2", f"until chmod 666 {helper}; do sleep 1; done")
