#!/usr/bin/python3
"""Measures what binding costs in time, memory and wake-ups, against private agents.

A time is the ratio of two medians, taken in turns in one run by `stopwatch`.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from socket import AF_UNIX, socket as Socket

SOCKET_OF_384_THREADS = "NS" + ("X" + "YCTT" * 8) * 24
CPUSET_V1 = Path("/sys/fs/cgroup/cpuset")
MIB = 1024  # in the kB of /proc
FLAT = 0.25 * MIB  # growth below this is the allocator's noise


@dataclass
class Row:
    work: str
    measured: str
    target: str
    met: bool | None  # None if it could not be measured here


@dataclass
class Agent:
    build: Path
    socket: Path
    pid: int

    def connect(self) -> Socket:
        line = Socket(AF_UNIX)
        line.connect(str(self.socket))
        return line

    def answers(self) -> bool:
        with Socket(AF_UNIX) as line:
            if line.connect_ex(str(self.socket)) != 0:
                return False
            line.sendall(b'{"method":"org.varlink.service.GetInfo"}\0')
            return bool(line.recv(1))

    def bindctl(self, *words: str) -> list[str]:
        return [str(self.build / "bindctl"), "-socket", str(self.socket), *words]

    def stopwatch(self, mode: str, count: int, *words: str) -> list[float]:
        command = [str(self.build / "bench/stopwatch"), mode, str(self.socket), str(count), *words]
        return [float(word) for word in subprocess.check_output(command).split()]

    def counter(self, *names: str) -> int:
        """The sum of these fields of /proc/PID/status."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return sum(int(line.split()[1]) for line in lines if line.split(":")[0] in names)


def call(line: Socket, method: str, **parameters: object) -> None:
    message = {"method": f"io.bindd.Agent.{method}", "parameters": parameters}
    line.sendall(json.dumps(message, separators=(",", ":")).encode() + b"\0")
    reply = b""
    while not reply.endswith(b"\0"):
        reply += (part := line.recv(1 << 16))
        if not part:
            raise SystemExit(f"the agent hung up on {method}")
    answer = json.loads(reply[:-1])
    if "error" in answer or answer["parameters"].get("released") is False:
        raise SystemExit(f"{method} failed: {answer}")


@contextmanager
def private_agent(build: Path, *flags: str, wrapper: Sequence[str] = ()) -> Iterator[Agent]:
    # The real state directory is in memory too.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        home = Path(name)
        (home / "config").write_text("{}")
        command = [*wrapper, str(build / "bindd"), "-socket", f"{home}/sock",
                   "-state_dir", f"{home}/state", "-config", f"{home}/config", *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
            try:
                agent = Agent(build, home / "sock", daemon.pid)
                while not agent.answers():
                    if daemon.poll() is not None:
                        raise SystemExit(f"the agent did not start: {' '.join(command)}")
                    time.sleep(0.01)
                yield agent
            finally:
                daemon.terminate()


def cpuset_parent() -> Path | None:
    """Where this process may make a cpuset, if anywhere."""
    if (CPUSET_V1 / "cpuset.cpus").exists():
        own = CPUSET_V1 / Path("/proc/self/cpuset").read_text().strip().lstrip("/")
        parent = own if own.is_dir() else CPUSET_V1
    else:
        parent = CPUSET_V1.parent
        enabled = parent / "cgroup.subtree_control"
        if not enabled.exists() or "cpuset" not in enabled.read_text().split():
            return None
    return parent if os.access(parent, os.W_OK) else None


@contextmanager
def cpuset(parent: Path, name: str, cpus: str | None = None) -> Iterator[Path]:
    path = parent / f"bindd-bench-{os.getpid()}-{name}"
    path.mkdir()
    try:
        if (parent / "tasks").exists():  # v1 inherits nothing
            for file in ("cpuset.cpus", "cpuset.mems"):
                (path / file).write_text((parent / file).read_text())
        if cpus:
            (path / "cpuset.cpus").write_text(cpus)
        yield path
    finally:
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)


def ratio_row(work: str, times: list[float], baseline: str, limit: float) -> Row:
    ratio = times[0] / times[1]
    measured = f"{ratio:.2f} x ({times[0]:,.1f} / {times[1]:,.1f} us)"
    return Row(work, measured, f"{limit} x {baseline}", ratio <= limit)


def host_of(l3_caches: int) -> str:
    return ("NS" + ("X" + "YCTT" * 8) * l3_caches) * 2


def hold_half(agent: Agent, cores: int) -> None:
    """Gives a random half of a described host's cores to one-core jobs."""
    with agent.connect() as line:
        for core in random.Random(1).sample(range(cores), cores // 2):
            call(line, "Acquire", job=f"held.{core}", cpus=f"{2 * core}-{2 * core + 1}")


def first_core(agent: Agent) -> str:
    return str(json.loads(subprocess.check_output(agent.bindctl("place", "-json")))["cpus"])


def program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise SystemExit(f"{name} is not installed")
    return path


@dataclass
class Benchmark:
    build: Path
    scale: float  # 1 for the full size

    def times(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def calls(self) -> Iterator[Row]:
        with private_agent(self.build, "-topology", host_of(24)) as agent:
            hold_half(agent, 384)
            times = agent.stopwatch("calls", self.times(200))
        yield ratio_row("Acquire and release over the socket", times, "two echoes", 2.2)

    def ranks(self) -> Iterator[Row]:
        true, cpu = program("true"), str(min(os.sched_getaffinity(0)))
        with private_agent(self.build, "-topology", host_of(24)) as agent:
            words = [*agent.bindctl("rank", "--", true), "versus", program("taskset"), "-c", cpu]
            times = agent.stopwatch("ranks", self.times(15), *words, true)
        yield ratio_row("256 ranks through bindctl rank at once", times, "taskset", 1.5)

    def launch(self, agent: Agent, *baseline: str) -> list[float]:
        true = program("true")
        words = [*agent.bindctl("run", "--", true), "versus", *baseline, true]
        return agent.stopwatch("launch", self.times(1000), *words)

    def attach(self, agent: Agent, enforcement: str) -> Row:
        times = agent.stopwatch("attach", self.times(15))
        return ratio_row(f"256 attached at once, {enforcement}", times, "256 x one", 1.5)

    def affinity(self) -> Iterator[Row]:
        with private_agent(self.build, "-enforce", "affinity") as agent:
            times = self.launch(agent, program("taskset"), "-c", first_core(agent))
            yield ratio_row("bindctl run -- true, affinity", times, "taskset", 1.3)
            yield self.attach(agent, "affinity")

    def cgroup(self) -> Iterator[Row]:
        work, parent = "bindctl run -- true, cgroup", cpuset_parent()
        if parent is None or shutil.which("cgexec") is None:
            yield Row(work, "needs root, cpusets and cgexec", "2 x cgexec", None)
            return
        with ExitStack() as stack:
            root = stack.enter_context(cpuset(parent, "agent"))
            agent = stack.enter_context(
                private_agent(self.build, "-enforce", "cgroup", "-cgroup_root", str(root)))
            ready = stack.enter_context(cpuset(parent, "ready", first_core(agent)))
            mount = CPUSET_V1 if ready.is_relative_to(CPUSET_V1) else CPUSET_V1.parent
            group = f"cpuset:{ready.relative_to(mount)}"
            times = self.launch(agent, program("cgexec"), "-g", group)
            yield ratio_row(work, times, "cgexec", 2)
            yield self.attach(agent, "cgroup")

    def memory(self) -> Iterator[Row]:
        jobs = self.times(1_000_000)
        with private_agent(self.build, "-topology", SOCKET_OF_384_THREADS) as agent:
            agent.stopwatch("churn", jobs // 10)
            early = agent.counter("VmRSS")
            agent.stopwatch("churn", jobs - jobs // 10)
            late = agent.counter("VmRSS")
        yield Row(f"The agent's memory, 384 threads, {jobs:,} jobs",
                  f"{late / MIB:.1f} MiB ({early / MIB:.1f} after a tenth)", "16 MiB, flat",
                  late <= 16 * MIB and late - early < FLAT)

    def wake_ups(self) -> Iterator[Row]:
        seconds, parent = self.times(60), cpuset_parent()
        switches = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
        with ExitStack() as stack:
            flags = ["-enforce", "affinity"]
            if parent:
                root = stack.enter_context(cpuset(parent, "agent"))
                flags = ["-enforce", "cgroup", "-cgroup_root", str(root)]
            agent = stack.enter_context(private_agent(self.build, *flags))
            for _ in range(min(len(os.sched_getaffinity(0)), 8)):
                command = agent.bindctl("run", "-bunit", "T", "--", "sh", "-c", "echo; exec cat")
                job = stack.enter_context(
                    subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
                if not (job.stdout and job.stdout.readline()):
                    raise SystemExit("a job did not start")
            time.sleep(1)  # for the agent to finish with the last start
            before = agent.counter(*switches)
            time.sleep(seconds)
            count = agent.counter(*switches) - before
        yield Row(f"Wake-ups in {seconds} s while jobs run", str(count), "0", count == 0)


def print_row(work: str, measured: str, target: str, verdict: str) -> None:
    print(f"{work:<48} {measured:<36} {target:<18} {verdict}".rstrip(), flush=True)


def main() -> None:
    parts = ("calls", "ranks", "affinity", "cgroup", "memory", "wake_ups")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--scale", type=float, default=1, help="do this share of the repetitions")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.build.resolve(), arguments.scale)
    print_row("Work", "Measured", "Target", "")
    for part in arguments.only:
        for row in getattr(benchmark, part)():
            verdict = {True: "met", False: "MISSED", None: "skipped"}[row.met]
            print_row(row.work, row.measured, row.target, verdict)


if __name__ == "__main__":
    main()
