"""The guest as its tests see it: the installed agent, systemd, CPUs and jobs."""

import json
import os
import pwd
import signal
import subprocess
from pathlib import Path

from support.harness import PATIENCE, Varlink, wait_until

ALL_CPUS = set(range(8))
CONFIG = Path("/etc/bindd/bindd.json")
STATE = Path("/run/bindd")
CGROUPS = Path("/sys/fs/cgroup")
UNIFIED = (CGROUPS / "cgroup.controllers").exists()

NEVER, NOT_FOUND, NOT_ENFORCED, BUSY, NOT_PERMITTED = 65, 66, 71, 75, 77


def as_user(name):
    """Arguments for subprocess."""
    if name is None:
        return {}
    entry = pwd.getpwnam(name)
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}


def run(*command, code=0, user=None):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=PATIENCE, **as_user(user))
    assert code in (None, done.returncode), str(done)
    return done.stdout


def ctl(line, *words, **options):
    """The answer of bindctl to `line`, which is split at spaces, and to `words`, which are not."""
    return json.loads(run("bindctl", *line.split(), *words, "-json", "-deadline", PATIENCE,
                          **options))


def call(method, **parameters):
    """Asks the agent directly, which spares the emulator the start of a process."""
    with Varlink(STATE / "bindd.sock") as connection:
        reply = connection.call(method, **parameters)
    assert reply and "error" not in reply, reply
    return reply["parameters"]


def status(**parameters):
    return call("Status", **parameters)


def systemctl(line):
    return run("systemctl", *line.split()).strip()


def agent_pid():
    return int(systemctl("show --value -p MainPID bindd.service"))


def configure(**settings):
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(json.dumps(settings))
    os.kill(agent_pid(), signal.SIGHUP)
    status()  # The signal came first, so this answer follows the reload.


def journal():
    """The agent's messages since the boot."""
    return run("journalctl", "-u", "bindd.service", "-o", "cat").splitlines()


def set_online(numbers, online):
    for cpu in sorted(numbers):
        Path(f"/sys/devices/system/cpu/cpu{cpu}/online").write_text(str(int(online)))


def set_smt(word):
    Path("/sys/devices/system/cpu/smt/control").write_text(word)


def cpuset_path(pid):
    """The process's cgroup, in the hierarchy that has cpusets."""
    marker = "0::" if UNIFIED else ":cpuset:"
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return next(line.split(marker)[1] for line in lines if marker in line)


class Process:
    """A command that ends by executing cat, which shows that it lives by echoing a line."""

    started = []

    def __init__(self, *command, user=None, echoes=True):
        self.popen = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                      stdout=subprocess.PIPE, bufsize=0, **as_user(user))
        self.pid = self.popen.pid
        Process.started.append(self)
        assert not echoes or self.answers(), f"{command} did not start"

    def answers(self):
        self.popen.stdin.write(b"hello\n")
        return self.popen.stdout.readline() == b"hello\n"

    def mask(self):
        return os.sched_getaffinity(self.pid)

    def reach(self):
        """The CPUs that it gets by asking for all."""
        os.sched_setaffinity(self.pid, ALL_CPUS)
        return self.mask()

    def end(self):
        self.popen.kill()
        self.popen.stdin.close()
        self.popen.stdout.close()
        self.popen.wait()


def job(request, user=None):
    return Process("bindctl", "run", *request.split(), "-deadline", PATIENCE, "--", "cat",
                   user=user)


def clear_jobs():
    while Process.started:
        Process.started.pop().end()
    left = status()
    for held in left["jobs"] + left.get("reservations", []):
        call("Release", job=held["job"], creator=held["creator"], force=True)
    wait_until(lambda: not status()["jobs"])
