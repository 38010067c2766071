"""A real Slurm over described nodes, inside bench/cluster/enter.

Each node has its own host name and /run, with a slurmd, an agent and a publisher as they are
installed. Its CPUs do not exist, so nothing is confined.
"""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar

T = TypeVar("T")

ETC = Path("/etc/slurm")
LIBEXEC = Path("/usr/local/libexec/bindd")
SHARE = Path("/usr/local/share/bindd/slurm")
WORK = Path("/tmp/cluster")
PATIENCE = 600  # seconds, for what should take one

SLURM_CONF = """\
ClusterName=bench
SlurmctldHost=node1(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation={work}/state
SlurmctldPidFile={work}/slurmctld.pid
SlurmdSpoolDir={work}/%n/spool
SlurmdPidFile={work}/%n/slurmd.pid
SlurmdLogFile={work}/%n/slurmd.log
SlurmdDebug=error
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,extra_constraints,ignore_prefer_validation
DebugFlags=NO_CONF_HASH
EpilogMsgTime=0
MessageTimeout=100
BatchStartTimeout=600
SlurmdTimeout=0
MinJobAge=3600
NodeName=clock NodeAddr=127.0.0.1 Port=17000 CPUs=8
PartitionName=clock Nodes=clock
"""

JOB_SUBMIT = f"""\
function slurm_job_submit(job, partitions, uid) return slurm.SUCCESS end
function slurm_job_modify(change, job, partitions, uid) return slurm.SUCCESS end

local bindd = dofile("{SHARE}/bindd.lua")
bindd.steer({{prefer = true}})
"""


@dataclass(frozen=True)
class Shape:
    nodes: int = 16
    sockets: int = 2
    caches: int = 12  # in a socket
    cores: int = 8  # in a cache
    threads: int = 1  # in a core

    @property
    def node_cores(self) -> int:
        return self.sockets * self.caches * self.cores

    @property
    def topology(self) -> str:
        core = "C" + "T" * self.threads if self.threads > 1 else "C"
        return ("S" + ("X" + core * self.cores) * self.caches) * self.sockets


@dataclass(frozen=True)
class Setup:
    binds: bool = True
    steers: bool = True
    cache_as_socket: bool = False
    node_options: str = ""
    plugin_options: str = ""
    publisher_options: str = ""


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=PATIENCE, cwd=WORK)
    if done.returncode != 0:
        raise RuntimeError(f"{command}: {done.stderr}{done.stdout}")
    return done.stdout


def cpu_set(text: str) -> set[int]:
    ranges = (piece.split("-") for piece in text.split(",") if piece)
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def live_processes() -> set[int]:
    """Those of this system, which has a /proc of its own."""
    found = set()
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if "\nState:\tZ" not in (entry / "status").read_text():
                found.add(int(entry.name))
    return found


class Node:
    def __init__(self, cluster: "Cluster", name: str) -> None:
        self.cluster = cluster
        self.name = name
        self.shape = cluster.shape
        self.directory = WORK / name
        self.socket = self.directory / "run/bindd/bindd.sock"
        self.socket.parent.mkdir(parents=True)
        (self.directory / "spool").mkdir()
        self.status: dict[str, Any] = {}
        self.published = ""  # the publisher's last word

    def launch(self, log: str, *command: object, **options: Any) -> "subprocess.Popen[bytes]":
        enter = f'mount --bind {self.directory}/run /run; hostname {self.name}; exec "$@"'
        return self.cluster.launch(self.directory / log, "unshare", "--mount", "--uts",
                                   "--propagation=unchanged", "sh", "-ec", enter, "sh", *command,
                                   **options)

    def start_agent(self) -> None:
        self.agent = self.launch("bindd.log", "bindd", "-config", WORK / "bindd.json",
                                 "-state_dir", self.directory / "state", "-topology",
                                 self.shape.topology)
        watch = socket.socket(socket.AF_UNIX)
        self.cluster.wait_until(lambda: watch.connect_ex(str(self.socket)) == 0, "an agent")
        watch.sendall(b'{"method":"io.bindd.Agent.Status","more":true}\0')
        self.cluster.listen(watch.detach(), b"\0",
                            lambda text: setattr(self, "status", json.loads(text)["parameters"]))

    def start_publisher(self) -> None:
        reader, writer = os.pipe()
        self.publisher = self.launch("publisher.log", LIBEXEC / "slurm-publish", "--verbose",
                                     *self.cluster.setup.publisher_options.split(), stdout=writer)
        os.close(writer)
        self.published = ""
        self.cluster.listen(reader, b"\n", lambda text: setattr(self, "published", text.decode()))

    def ctl(self, *arguments: object) -> str:
        return run("bindctl", "-socket", self.socket, *arguments)

    def available(self, unit: str) -> int:
        return int(self.status["available"][unit])

    def is_published(self) -> bool:
        return bool(self.status) and self.published == f"current: {self.available('C')} free cores"


class Cluster:
    def __init__(self, shape: Shape, setup: Setup) -> None:
        if b"bench/cluster" not in Path("/proc/1/cmdline").read_bytes():
            raise SystemExit("This rewrites /etc/slurm, and runs only under bench/cluster/enter.")
        self.older_processes = live_processes()
        self.shape = shape
        self.setup = setup
        self.processes: list[subprocess.Popen[bytes]] = []
        self.streams: dict[int, tuple[bytes, bytes, Callable[[bytes], None]]] = {}
        (WORK / "state").mkdir(parents=True)
        self.nodes = [Node(self, f"n{number}") for number in range(1, shape.nodes + 1)]

    def __enter__(self) -> "Cluster":
        self.configure()
        self.start_controller()
        for node in self.nodes:
            node.launch("slurmd.out", "slurmd", "-D", "-N", node.name)
            if self.setup.binds:
                node.start_agent()
        Node(self, "clock").launch("slurmd.out", "slurmd", "-D", "-N", "clock", "-f",
                                   WORK / "clock.conf")
        self.wait_until(lambda: run("sinfo", "-hNo%t").split() == ["idle"] * (len(self.nodes) + 1),
                        "the nodes")
        if self.setup.steers:
            for node in self.nodes:
                node.start_publisher()
            self.settle()
            self.survey()
        return self

    def __exit__(self, *_: object) -> None:
        # Step daemons leave their parents, so they are told by being new.
        while ours := live_processes() - self.older_processes:
            for pid in ours:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for process in self.processes:
            process.wait()
        for stream in self.streams:
            os.close(stream)
        shutil.rmtree(WORK)

    def configure(self) -> None:
        shape, setup = self.shape, self.setup
        sockets = shape.sockets * (shape.caches if setup.cache_as_socket else 1)
        common = SLURM_CONF.format(work=WORK) + "".join(
            f"NodeName={node.name} NodeAddr=127.0.0.1 Port={17001 + number} Sockets={sockets} "
            f"CoresPerSocket={node.shape.node_cores // sockets} "
            f"ThreadsPerCore={node.shape.threads} {setup.node_options}\n"
            for number, node in enumerate(self.nodes))
        common += f"PartitionName=main Nodes=n[1-{shape.nodes}] Default=YES\n"
        common += "SelectTypeParameters=CR_Core"
        common += ",CR_CORE_DEFAULT_DIST_BLOCK\n" if setup.cache_as_socket else "\n"
        (ETC / "slurm.conf").write_text(common + "PrologFlags=Contain,DeferBatch\n" * setup.binds
                                        + "JobSubmitPlugins=lua\n" * setup.steers)
        (WORK / "clock.conf").write_text(common + "Epilog=/bin/true\n")
        for directory in ETC, WORK:
            (directory / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        plugin = (SHARE / "plugstack.conf").read_text().strip() + f" {setup.plugin_options}\n"
        (ETC / "plugstack.conf").write_text(plugin * setup.binds)
        (ETC / "job_submit.lua").write_text(JOB_SUBMIT)
        # With "env" the plugin sets no mask, which the kernel would refuse for these CPUs.
        (WORK / "bindd.json").write_text('{"defaults": {"bstrategy": "tight", "binstance": "env"}}')
        shutil.rmtree("/var/lib/bindd-slurm", ignore_errors=True)
        os.mkdir("/var/lib/bindd-slurm")

    def launch(self, log: Path, *command: object, **options: Any) -> "subprocess.Popen[bytes]":
        self.processes = [process for process in self.processes if process.poll() is None]
        with log.open("a") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **options}
            self.processes.append(subprocess.Popen([str(word) for word in command], cwd=WORK,
                                                   **options))
        return self.processes[-1]

    def start_controller(self) -> None:
        self.controller = self.launch(WORK / "slurmctld.log", "slurmctld", "-D")
        ping = ["scontrol", "ping"]
        self.wait_until(lambda: b"is UP" in subprocess.run(ping, capture_output=True).stdout,
                        "the controller")

    def survey(self, *options: object) -> None:
        run(LIBEXEC / "slurm-survey", *options)

    def listen(self, stream: int, end: bytes, handle: Callable[[bytes], None]) -> None:
        self.streams[stream] = (b"", end, handle)

    def wait_until(self, condition: Callable[[], Optional[T]], what: str) -> T:
        """Looks again at each word from an agent or a publisher, and ever more rarely without."""
        deadline, pause = time.monotonic() + PATIENCE, 0.002
        self.read_streams(0)
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited in vain for {what}\n{run('squeue', '-tPD,CG')}")
            self.read_streams(pause := min(2 * pause, 0.25))
        return value

    def read_streams(self, timeout: float) -> None:
        for stream in select.select(list(self.streams), [], [], timeout)[0]:
            pending, end, handle = self.streams.pop(stream)
            try:
                chunk = os.read(stream, 1 << 20)
            except ConnectionResetError:
                chunk = b""
            *messages, pending = (pending + chunk).split(end)
            if messages:
                handle(messages[-1])
            if chunk:
                self.streams[stream] = (pending, end, handle)
            else:
                os.close(stream)

    def settle(self) -> None:
        if self.setup.steers:
            self.wait_until(lambda: all(map(Node.is_published, self.nodes)), "the publishers")

    def allocate(self, *options: object) -> str:
        """Submits a job that has no process, and gives its id without waiting for its start."""
        salloc = self.launch(WORK / "salloc.log", "salloc", "--no-shell", *options,
                             stderr=subprocess.PIPE)
        assert salloc.stderr
        said = b""
        for line in salloc.stderr:
            said += line
            if found := re.search(rb"job allocation (\d+)", line):
                self.listen(os.dup(salloc.stderr.fileno()), b"\n", lambda _: None)
                salloc.stderr.close()
                return found[1].decode()
        raise RuntimeError(said.decode())

    def submit(self, *options: object, script: str = "exec sleep 1d") -> str:
        return run("sbatch", "--parsable", "-o/dev/null", *options, "--wrap", script).strip()

    def hasten(self) -> None:
        """Slurm looks at its queue once a second, and whenever a job ends. So one ends."""
        run("scancel", self.allocate("--partition=clock"))

    def job(self, job: str) -> dict[str, str]:
        text = run("scontrol", "--details", "show", "job", job)
        whole_lines = re.findall(r"^ +(AdminComment|Extra)=(.*?) *$", text, re.M)
        return dict(re.findall(r"([\w/]+)=(\S*)", text) + whole_lines)

    def grants(self) -> dict[str, tuple[Node, set[int]]]:
        return {grant["job"]: (node, cpu_set(grant["cpus"])) for node in self.nodes
                for grant in node.status.get("jobs", []) if "parent" not in grant}

    def calls(self, name: str) -> int:
        """How many the controller has had, by its own count."""
        found = re.search(rf"{name} +\( *\d+\) count:(\d+)", run("sdiag"))
        return int(found[1]) if found else 0
