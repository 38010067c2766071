"""Private agents, bindctl and jobs, for the tests on this host and in the guest.

    with Sandbox() as sandbox:
        agent = sandbox.agent(topology="SCCCC")
        assert agent.json("acquire", "-job", "a")["cpus"] == "0"
        agent.ctl("acquire", "-job", "b", "-bamount", 4, expect=75)

BINDD_BUILD names the directory that holds the programs; by default it is `build`.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BINDD_BUILD", "build")
SHARED = ROOT.parent / "shared"
CPUSET_V1 = Path("/sys/fs/cgroup/cpuset")
NOBODY = 65534
PATIENCE = 120  # seconds; only a failing test waits this long

# Prints the CPUs that it may use, then lives until its standard input closes.
REPORT_AND_STAY = ["sh", "-c", "sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status; exec cat"]
WORKER = [sys.executable, "-S", ROOT / "tests/support/worker.py"]


def require(condition, reason):
    """Skips the test for a user who lacks something, and fails it in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def needs_root():
    require(os.geteuid() == 0, "needs root")


def needs_cpus(count):
    require(len(os.sched_getaffinity(0)) >= count, f"needs {count} CPUs")


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Gives the first true value of condition()."""
    end, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        assert time.monotonic() < end, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def cpu_set(text):
    """The set of numbers in a kernel CPU list."""
    ranges = (piece.split("-") for piece in text.strip().split(",") if piece)
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def cpu_list(cpus):
    return ",".join(map(str, sorted(cpus)))


def read_line(process):
    """The next line that a process from spawn() or launch() prints; empty if it exits first."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([process.stdout], [], [], PATIENCE)[0], f"{process.args} is silent"
        byte = os.read(process.stdout.fileno(), 1)
        if not byte:
            break
        line += byte
    return line.decode().strip()


def finish(process):
    """Closes a process's standard input, and gives its exit code."""
    process.stdin.close()
    return process.wait(PATIENCE)


def ask(worker, *order):
    """What a process that runs WORKER answers."""
    os.write(worker.stdin.fileno(), json.dumps(order).encode() + b"\n")
    return json.loads(read_line(worker))


def verbs(sandbox):
    """Those that bindctl's help lists."""
    section = sandbox.ctl("-help").stdout.split("Verbs:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in section.splitlines() if line[2] != " "]


def as_user(uid):
    """Arguments for subprocess that run a command as this user."""
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": []}


@contextlib.contextmanager
def acting_as(uid):
    """Connections that are made meanwhile are this user's."""
    needs_root()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


class Varlink:
    """A raw connection to an agent."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.pending = b""
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, method, more=False, **parameters):
        name = method if "." in method else f"io.bindd.Agent.{method}"
        message = {"method": name, "parameters": parameters} | ({"more": True} if more else {})
        self.socket.sendall(json.dumps(message).encode() + b"\0")

    def receive(self):
        """The next whole reply, or None if the agent closed the connection."""
        while b"\0" not in self.pending:
            try:
                data = self.socket.recv(1 << 16)
            except ConnectionResetError:
                data = b""
            if not data:
                return None
            self.pending += data
        reply, self.pending = self.pending.split(b"\0", 1)
        return json.loads(reply)

    def call(self, method, **parameters):
        self.send(method, **parameters)
        return self.receive()


class Bindctl:
    """Runs bindctl in a sandbox, with `variables` added to the environment."""

    def __init__(self, sandbox, **variables):
        self.sandbox = sandbox
        self.variables = variables

    def ctl(self, *arguments, expect=0, env=None, **options):
        """Takes the options of Sandbox.run()."""
        command = [self.sandbox.program("bindctl"), *arguments]
        return self.sandbox.run(command, expect=expect, env=self.variables | (env or {}), **options)

    def json(self, *arguments, **options):
        return json.loads(self.ctl("-json", *arguments, **options).stdout)

    def spawn(self, *arguments, env=None, **options):
        command = [self.sandbox.program("bindctl"), *arguments]
        return self.sandbox.launch(command, env=self.variables | (env or {}), **options)

    def job(self, *flags, **options):
        """Starts `bindctl run`. The process has its mask in `.cpus`; finish() ends it."""
        process = self.spawn("run", *flags, "--", *REPORT_AND_STAY, **options)
        process.cpus = cpu_set(read_line(process))
        assert process.cpus, process.stderr.read()
        return process


class Agent(Bindctl):
    """A bindd with its own socket, state, configuration and cgroup."""

    def __init__(self, sandbox, name, flags, config):
        self.directory = sandbox.directory / name
        self.directory.mkdir(mode=0o755)
        self.socket = self.directory / "sock"
        self.state_dir = self.directory / "state"
        self.config = self.directory / "bindd.json"
        self.config.write_text(json.dumps(config or {}))
        self.flags = flags
        self.process = None
        super().__init__(sandbox, BINDD_SOCKET=self.socket, BINDD_CONFIG=self.config)

    def start(self, prefix=(), stderr=None):
        command = [*prefix, self.sandbox.program("bindd"), "-socket", self.socket]
        command += ["-state_dir", self.state_dir, "-config", self.config, *self.flags]
        with open(self.directory / "log", "a") as log:
            self.process = self.sandbox.launch(command, stderr=stderr or log)
        wait_until(self._answers, "the agent to start")

    def _answers(self):
        assert self.process.poll() is None, f"the agent exited:\n{self.log()}"
        with contextlib.suppress(FileNotFoundError, ConnectionError), self.connect() as agent:
            return agent.call("org.varlink.service.GetInfo")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def connect(self):
        return Varlink(self.socket)

    def call(self, method, **parameters):
        """The parameters of a call that must succeed."""
        with self.connect() as connection:
            reply = connection.call(method, **parameters)
        assert reply and "error" not in reply, reply
        return reply["parameters"]

    def status(self):
        return self.call("Status")

    def jobs(self):
        return {grant["job"]: grant for grant in self.status()["jobs"]}

    def free(self):
        return cpu_set(self.status()["free"])


class Sandbox(Bindctl):
    """A directory that every user can enter. Closing it ends all that was started from it."""

    def __init__(self):
        super().__init__(self)
        self.directory = Path(tempfile.mkdtemp(prefix="bindd-test-", dir="/tmp"))
        self.directory.chmod(0o1777)
        self.programs = BUILD
        self.agents, self.processes, self.cgroups = [], [], []
        inherited = ("BINDD_", "SLURM_", "PBS_", "SGE_", "OMPI_", "PRTE_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(inherited)}
        self.environment["BINDD_SOCKET"] = str(self.directory / "no-agent")
        self.environment["BINDD_USER_DIR"] = str(self.directory)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def program(self, name):
        return self.programs / name

    def share_programs(self):
        """Lets other users run the programs, even if the build is in a private directory."""
        if all(path.stat().st_mode & 0o001 for path in (self.programs, *self.programs.parents)):
            return
        self.programs = self.directory / "bin"
        self.programs.mkdir()
        for name in ("bindd", "bindctl", "bindctl-tools"):
            shutil.copy(BUILD / name, self.programs)
        for path in (self.programs, *self.programs.iterdir()):
            path.chmod(0o755)

    def _popen_arguments(self, command, uid, env):
        if uid is not None:
            needs_root()
            self.share_programs()
        words = [word if isinstance(word, bytes) else str(word) for word in command]
        if isinstance(command[0], Path) and command[0].parent == BUILD:
            words[0] = str(self.program(command[0].name))
        environment = self.environment | {k: str(v) for k, v in (env or {}).items()}
        environment["PATH"] = f"{self.programs}:{environment['PATH']}"
        return {"args": words, "env": environment, "cwd": self.directory, "encoding": "utf-8",
                **as_user(uid)}

    def run(self, command, expect=0, uid=None, env=None, input="", **options):
        """Runs a command to its end. `expect` is its exit code, or None for any."""
        arguments = self._popen_arguments(command, uid, env) | options
        done = subprocess.run(input=input, capture_output=True, timeout=PATIENCE, **arguments)
        assert expect in (None, done.returncode), (
            f"{done.args} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def launch(self, command, uid=None, env=None, **options):
        """Starts a command in a process group of its own, with pipes for all three streams."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = pipes | self._popen_arguments(command, uid, env) | options
        self.processes.append(subprocess.Popen(start_new_session=True, **arguments))
        return self.processes[-1]

    def drop_reaped(self):
        """Closes the pipes of the processes that were waited for, as a long test must."""
        for process in [each for each in self.processes if each.returncode is not None]:
            self.processes.remove(process)
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()

    def agent(self, *flags, topology=None, enforce=None, config=None, start=True):
        """An agent for a described `topology`, or else for this host (by default with affinity)."""
        name = f"agent{len(self.agents)}"
        flags = [*flags, *(["-topology", topology] if topology else [])]
        if enforce or not topology:
            flags += ["-enforce", enforce or "affinity"]
        if enforce in ("cgroup", "auto"):
            flags += ["-cgroup_root", self.cpuset(name)]
        self.agents.append(Agent(self, name, flags, config))
        if start:
            self.agents[-1].start()
        return self.agents[-1]

    def cpuset(self, name):
        """A new cpuset cgroup with all CPUs: on v1 below this process's own, on v2 at the top."""
        needs_root()
        if (CPUSET_V1 / "cpuset.cpus").exists():
            parent = CPUSET_V1 / Path("/proc/self/cpuset").read_text().strip().lstrip("/")
            parent = parent if parent.is_dir() else CPUSET_V1  # a container sees only its own
            inherited = ("cpuset.cpus", "cpuset.mems")
        else:
            parent, inherited = CPUSET_V1.parent, ()
            enabled = parent / "cgroup.subtree_control"
            require(enabled.exists() and "cpuset" in enabled.read_text().split(),
                    "needs the cpuset controller")
        require(os.access(parent, os.W_OK), f"needs to write to {parent}")
        path = parent / f"{self.directory.name}-{name}"
        path.mkdir()
        self.cgroups.append(path)
        for file in inherited:
            (path / file).write_text((parent / file).read_text())
        return path

    def user_agents(self):
        """The sockets of the agents that `bindctl -user` started here, and their process ids."""
        found = {}
        for path in self.directory.glob("bindd-*/*/bindd.sock"):
            with contextlib.suppress(OSError), Varlink(path) as agent:
                credentials = agent.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                found[path] = memoryview(credentials).cast("i")[0]
        return found

    def close(self):
        running = [agent for agent in self.agents if agent.process and not agent.process.returncode]
        for process in self.processes:
            with contextlib.suppress(BrokenPipeError):
                if process.stdin:
                    process.stdin.close()
        crashed = [agent.log() for agent in running if agent.process.poll() not in (None, 0)]
        for process in self.processes:
            if process.returncode is None:  # once it is reaped, its id may be another's
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            for stream in filter(None, (process.stdout, process.stderr)):
                stream.close()
        for pid in self.user_agents().values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for path in self.cgroups:
            wait_until(lambda: _remove_cgroup(path), f"{path} to empty")
        shutil.rmtree(self.directory, ignore_errors=True)
        assert not crashed, f"an agent died:\n{crashed[0]}"


def _remove_cgroup(path):
    for directory, _, _ in os.walk(path, topdown=False):
        with contextlib.suppress(OSError):
            for pid in Path(directory, "cgroup.procs").read_text().split():
                os.kill(int(pid), signal.SIGKILL)
            os.rmdir(directory)
    return not path.exists()
