"""A real Slurm over described nodes, inside bench/cluster/enter.

Each node has its own host name and /run, with a slurmd and an agent as they are installed. Its
CPUs do not exist, so nothing is confined.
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
import sysconfig
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar

T = TypeVar("T")

ETC = Path("/etc/slurm")
MULTIARCH = sysconfig.get_config_var("MULTIARCH")
PLUGINS = Path(f"/usr/local/lib/{MULTIARCH}/bindd")
SLURMS_PLUGINS = Path(f"/usr/lib/{MULTIARCH}/slurm-wlm")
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
TaskPlugin=task/affinity
MpiDefault=none
SelectType=select/cons_tres
DefMemPerCPU=1
DebugFlags=NO_CONF_HASH
MessageTimeout=100
BatchStartTimeout=600
SlurmdTimeout=0
MinJobAge=3600
MaxJobCount=100000
"""
BRISK = """\
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
EpilogMsgTime=0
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

    def is_split(self, cpus: set[int]) -> bool:
        """Whether the CPUs touch more L3 caches than so many need."""
        return touches_extra(cpus, self.cores * self.threads)

    def crosses_sockets(self, cpus: set[int]) -> bool:
        return touches_extra(cpus, self.caches * self.cores * self.threads)


@dataclass(frozen=True)
class Setup:
    """By default, bindd as docs/slurm.md recommends it, and Slurm with its own timing."""

    binds: bool = True  # the nodes have the agent and the SPANK plugin
    selects: bool = True  # the controller has bindd's two plugins
    slurm: dict[str, Any] = field(default_factory=dict)  # that key of bindd.json
    cache_as_socket: bool = False
    brisk: bool = False  # Slurm schedules as soon and as often as it can
    has_slurmd: bool = True  # without, jobs are allocated but neither start nor end
    node_options: str = ""
    more_conf: str = ""
    plugins: Path = PLUGINS
    controller_environment: dict[str, str] = field(default_factory=dict)


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=PATIENCE, cwd=WORK)
    if done.returncode != 0:
        raise RuntimeError(f"{command}: {done.stderr}{done.stdout}")
    return done.stdout


def cpu_set(text: str) -> set[int]:
    ranges = (piece.split("-") for piece in text.split(",") if piece)
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def touches_extra(cpus: set[int], domain: int) -> bool:
    return len({cpu // domain for cpu in cpus}) > -(-len(cpus) // domain)


def allocated_cpus(record: str) -> dict[str, set[int]]:
    """From a job as scontrol --details shows it. Nodes are named as in n2 or n[1-3,5]."""
    return {f"n{number}": cpu_set(cpus)
            for nodes, cpus in re.findall(r" Nodes=n\[?([\d,-]+)\]? CPU_IDs=(\S+)", record)
            for number in sorted(cpu_set(nodes))}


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
        self.options = cluster.setup.node_options
        self.directory = WORK / name
        self.socket = self.directory / "run/bindd/bindd.sock"
        self.socket.parent.mkdir(parents=True)
        (self.directory / "spool").mkdir()
        self.status: dict[str, Any] = {}

    def launch(self, log: str, *command: object, **options: Any) -> "subprocess.Popen[bytes]":
        enter = f'mount --bind {self.directory}/run /run; hostname {self.name}; exec "$@"'
        return self.cluster.launch(self.directory / log, "unshare", "--mount", "--uts",
                                   "--propagation=unchanged", "sh", "-ec", enter, "sh", *command,
                                   **options)

    def start_slurmd(self) -> None:
        self.slurmd = self.launch("slurmd.out", "slurmd", "-D", "-N", self.name)

    def start_agent(self) -> None:
        self.agent = self.launch("bindd.log", "bindd", "-config", WORK / "bindd.json",
                                 "-state_dir", self.directory / "state", "-topology",
                                 self.shape.topology)
        watch = socket.socket(socket.AF_UNIX)
        self.cluster.wait_until(lambda: watch.connect_ex(str(self.socket)) == 0, "an agent")
        watch.sendall(b'{"method":"io.bindd.Agent.Status","more":true}\0')
        self.cluster.listen(watch.detach(), b"\0",
                            lambda text: setattr(self, "status", json.loads(text)["parameters"]))

    def ctl(self, *arguments: object) -> str:
        return run("bindctl", "-socket", self.socket, *arguments)

    def available(self, unit: str) -> int:
        return int(self.status["available"][unit])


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
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def start(self) -> None:
        self.describe()
        self.configure()
        self.start_controller()
        if not self.setup.has_slurmd:
            # The controller calls each node once after its start, but not a future one.
            time.sleep(5)
            names = f"NodeName=n[1-{len(self.nodes)}]"
            run("scontrol", "update", names, "State=DOWN", "Reason=bench")
            run("scontrol", "update", names, "State=IDLE")
            return
        for node in self.nodes:
            if self.setup.binds:
                node.start_agent()
            node.start_slurmd()
        self.wait_until(lambda: set(run("sinfo", "-hNo%t").split()) == {"idle"}, "the nodes")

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

    def describe(self) -> None:
        shapes = {node.shape for node in self.nodes}
        (WORK / "slurm-nodes.jsonl").write_text("".join(
            run("bindctl", "describe", "-topology", shape.topology,
                ",".join(node.name for node in self.nodes if node.shape == shape))
            for shape in shapes))

    def configure(self) -> None:
        setup = self.setup
        conf = SLURM_CONF.format(work=WORK) + BRISK * setup.brisk
        conf += "NodeName=DEFAULT State=FUTURE\n" * (not setup.has_slurmd)
        for number, node in enumerate(self.nodes):
            sockets = node.shape.sockets * (node.shape.caches if setup.cache_as_socket else 1)
            conf += (f"NodeName={node.name} NodeAddr=127.0.0.1 Port={17001 + number} "
                     f"Sockets={sockets} CoresPerSocket={node.shape.node_cores // sockets} "
                     f"ThreadsPerCore={node.shape.threads} RealMemory=1000 {node.options}\n")
        conf += f"PartitionName=main Nodes=n[1-{len(self.nodes)}] Default=YES\n"
        conf += "SelectTypeParameters=CR_Core_Memory"
        conf += ",CR_CORE_DEFAULT_DIST_BLOCK\n" if setup.cache_as_socket else "\n"
        conf += "PrologFlags=Contain\n" * (setup.binds and setup.has_slurmd)
        if setup.selects:
            conf += f"PluginDir={setup.plugins}:{SLURMS_PLUGINS}\nJobSubmitPlugins=bindd\n"
        (ETC / "slurm.conf").write_text(conf + setup.more_conf)
        (ETC / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        (ETC / "plugstack.conf").write_text((SHARE / "plugstack.conf").read_text() * setup.binds)
        # With "env" the SPANK plugin sets no mask, which the kernel would refuse for these CPUs.
        config = {"defaults": {"binstance": "env"}, "slurm": setup.slurm}
        (WORK / "bindd.json").write_text(json.dumps(config))

    def reconfigure(self, setup: Setup) -> None:
        self.setup = setup
        self.configure()
        run("scontrol", "reconfigure")
        self.wait_until(lambda: "unk" not in run("sinfo", "-hNo%t"), "the nodes")

    def launch(self, log: Path, *command: object, **options: Any) -> "subprocess.Popen[bytes]":
        self.processes = [process for process in self.processes if process.poll() is None]
        with log.open("a") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **options}
            self.processes.append(subprocess.Popen([str(word) for word in command], cwd=WORK,
                                                   **options))
        return self.processes[-1]

    def start_controller(self) -> None:
        variables = {"BINDD_CONFIG": str(WORK / "bindd.json"), **self.setup.controller_environment}
        self.controller = self.launch(WORK / "slurmctld.log", "slurmctld", "-D",
                                      env=os.environ | variables)
        ping = ["scontrol", "ping"]
        self.wait_until(lambda: b"is UP" in subprocess.run(ping, capture_output=True).stdout,
                        "the controller")

    def log(self) -> str:
        return (WORK / "slurmctld.log").read_text(errors="replace")

    def listen(self, stream: int, end: bytes, handle: Callable[[bytes], None]) -> None:
        self.streams[stream] = (b"", end, handle)

    def wait_until(self, condition: Callable[[], Optional[T]], what: str) -> T:
        """Looks again at each word from an agent, and ever more rarely without."""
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

    def job(self, job: str) -> dict[str, str]:
        text = run("scontrol", "--details", "show", "job", job)
        whole_lines = re.findall(r"^ +(AdminComment)=(.*?) *$", text, re.M)
        return dict(re.findall(r"([\w/]+)=(\S*)", text) + whole_lines)

    def cpus(self, job: str) -> dict[str, set[int]]:
        """What Slurm has allocated to the job on each node."""
        return allocated_cpus(run("scontrol", "--details", "show", "job", job))

    def grants(self) -> dict[str, tuple[Node, set[int]]]:
        return {grant["job"]: (node, cpu_set(grant["cpus"])) for node in self.nodes
                for grant in node.status.get("jobs", []) if "parent" not in grant}
