#!/usr/bin/python3
"""Measures how long legal but heavy use keeps root waiting, against private agents.

Most rows are the agent's own CPU time, which other work on the machine hardly changes.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import resource
import select
import selectors
import signal
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from wall_clock import SOCKET_OF_384_THREADS, Agent, Row, print_row, private_agent

Message = dict[str, Any]
NOBODY = 65534


def host_of(threads: int) -> str:
    """Sockets of 256 two-thread cores, with eight to an L3 cache."""
    return ("NS" + ("X" + "CTT" * 8) * 32) * (threads // 512)


class Line:
    """A connection to the agent."""

    def __init__(self, agent: Agent) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(agent.socket))

    def send(self, method: str, more: bool = False, **parameters: Any) -> None:
        message = {"method": f"io.bindd.Agent.{method}", "parameters": parameters, "more": more}
        self.socket.sendall(json.dumps(message).encode() + b"\0")

    def ask(self, method: str, **parameters: Any) -> Message:
        self.send(method, **parameters)
        return self.receive()

    def receive(self) -> Message:
        blocks = [b""]
        while not blocks[-1].endswith(b"\0"):
            blocks.append(self.socket.recv(1 << 20))
            if not blocks[-1]:
                raise SystemExit("the agent hung up")
        reply: Message = json.loads(b"".join(blocks)[:-1])
        return reply

    def call(self, method: str, **parameters: Any) -> Message:
        """For a call that must succeed."""
        reply = self.ask(method, **parameters)
        if "error" in reply:
            raise SystemExit(f"{method} failed: {reply}")
        answer: Message = reply["parameters"]
        return answer


class Host:
    """An agent, and root's connection to it."""

    def __init__(self, agent: Agent, stack: ExitStack) -> None:
        self.agent, self.stack = agent, stack
        self.root = self.connect()

    def connect(self) -> Line:
        line = Line(self.agent)
        self.stack.enter_context(line.socket)
        return line

    def connect_as_user(self) -> Line:
        self.agent.socket.parent.chmod(0o755)
        os.seteuid(NOBODY)
        try:
            return self.connect()
        finally:
            os.seteuid(0)

    def hold_half(self) -> None:
        """One-core jobs take a random half of the free cores."""
        cores = self.root.call("Fit")["available"]["C"]
        for job in range(cores):
            self.root.call("Acquire", job=f"half{job}")
        for job in random.Random(1).sample(range(cores), cores // 2):
            self.root.call("Release", job=f"half{job}")

    def add_bindings(self, count: int, **request: Any) -> None:
        for job in range(count):
            self.root.call("Acquire", job=f"many{job}", **request)

    def cpu_ms(self) -> float:
        """All that the agent has used, once it has gone back to sleep."""
        proc = Path(f"/proc/{self.agent.pid}")
        before = ""
        while True:
            asleep = (proc / "stat").read_text().rpartition(") ")[2].startswith("S")
            used = (proc / "schedstat").read_text().split()[0]
            if asleep and used == before:
                return int(used) / 1e6
            before = used
            time.sleep(0.001)

    def cost(self, method: str, **parameters: Any) -> tuple[float, Message]:
        """The CPU time of a call and of all that follows from it, and its reply."""
        before = self.cpu_ms()
        reply = self.root.ask(method, **parameters)
        return self.cpu_ms() - before, reply

    def cost_of_success(self, method: str, **parameters: Any) -> float:
        used, reply = self.cost(method, **parameters)
        if "error" in reply:
            raise SystemExit(f"{method} failed: {reply}")
        return used


@contextmanager
def private_host(build: Path, topology: str) -> Iterator[Host]:
    with private_agent(build, "-topology", topology) as agent, ExitStack() as stack:
        yield Host(agent, stack)


def beside_waiters(host: Host, work: str, count: int, **request: Any) -> Row:
    for job in range(count):
        host.connect().send("Acquire", job=f"waiter{job}", wait=True, **request)
    host.cpu_ms()
    used = statistics.median(host.cost_of_success("Acquire", job="root's", bamount=4)
                             + host.cost_of_success("Release", job="root's") for _ in range(5))
    if len(host.root.call("Status")["waiters"]) != count:
        raise SystemExit(f"{work}: they did not all wait")
    return Row(work, f"{used:,.2f} ms of CPU", "10 ms", used <= 10)


def waiters(build: Path) -> Iterator[Row]:
    with private_host(build, SOCKET_OF_384_THREADS * 2) as host:
        period: Message = {"from": "now", "until": "+2h"}
        host.root.call("Reserve", job="course", bamount=104, **period)
        host.hold_half()
        yield beside_waiters(host, "Acquire and Release beside 400 tight waiters", 400,
                             bstrategy="tight", slots=96, bamount=3)
    with private_host(build, SOCKET_OF_384_THREADS * 2) as host:
        host.hold_half()
        yield beside_waiters(host, "The same beside 4,000 plain waiters", 4000, bamount=200)
    with private_host(build, SOCKET_OF_384_THREADS * 2) as host:
        host.root.call("Reserve", job="course", bamount=104, **period)
        host.hold_half()
        yield beside_waiters(host, "The same, all behind a reservation", 4000, bamount=300)


def drain(lines: list[Line]) -> None:
    selector, block = selectors.DefaultSelector(), bytearray(1 << 20)
    for line in lines:
        selector.register(line.socket, selectors.EVENT_READ, line)
    while True:
        for key, _ in selector.select():
            if not key.data.socket.recv_into(block):
                raise SystemExit("the agent hung up on a watcher")


def watchers(build: Path) -> Iterator[Row]:
    """The watchers' answers cost what they cost, so this is the time that root waits."""
    pauses = random.Random(1)

    def wait_for(method: str, **parameters: Any) -> float:
        time.sleep(pauses.uniform(0, 0.1))
        start = time.perf_counter()
        host.root.call(method, job="root's", **parameters)
        return (time.perf_counter() - start) * 1000

    with private_host(build, SOCKET_OF_384_THREADS * 2) as host:
        host.hold_half()
        host.add_bindings(4096 - 192, bamount=0)
        lines = [host.connect() for _ in range(50)]
        for line in lines:
            line.send("Status", more=True)
        reader = multiprocessing.get_context("fork").Process(target=drain, args=(lines,))
        reader.start()
        host.stack.callback(reader.kill)
        waits = [wait_for("Acquire", bamount=4) + wait_for("Release") for _ in range(40)]
        if not reader.is_alive():
            raise SystemExit("the watchers did not last")
    yield Row("The same beside 50 watchers of 4,096 bindings",
              f"{statistics.median(waits):,.1f} ms, and {max(waits):,.1f} at worst", "10 ms",
              max(waits) <= 10)


def beside_a_user(host: Host, work: str, count: int, method: str, **parameters: Any) -> Row:
    """The most CPU time that the agent uses while root connects and makes four calls."""
    def used() -> float:
        return int(Path(f"/proc/{host.agent.pid}/schedstat").read_text().split()[0]) / 1e6

    lines = [host.connect_as_user() for _ in range(count)]
    answers = select.poll()
    host.cpu_ms()
    for line in lines:
        answers.register(line.socket, select.POLLIN)
        line.send(method, **parameters)
    waits: list[float] = []
    while not waits or len(answers.poll(0)) < count:
        before, root = used(), Line(host.agent)
        with root.socket:
            for _ in range(4):
                root.call("Release", job="root's")
        waits.append(used() - before)
    for line in lines:
        if "error" in (reply := line.receive()):
            raise SystemExit(f"{work}: {reply}")
    return Row(f"Root beside {work}", f"{max(waits):,.1f} ms of CPU at worst", "50 ms",
               max(waits) <= 50)


def users(build: Path) -> Iterator[Row]:
    if os.geteuid() != 0:
        print("Only root can measure what another user's calls cost root.")
        return
    with private_host(build, SOCKET_OF_384_THREADS * 2) as host:
        for job in range(5000):
            host.root.call("Acquire", job=str(job))
            host.root.call("Release", job=str(job))
        yield beside_a_user(host, "300 History calls", 300, "History")
        yield beside_a_user(host, "300 tight Place calls", 300, "Place", bstrategy="tight",
                            slots=96, bamount=3)


def large_job(build: Path) -> Iterator[Row]:
    if os.geteuid() != 0:
        return
    script = "exec 3<&0; read go; for i in $(seq 4000); do cat <&3 & done; echo; wait"
    with private_agent(build, "-enforce", "affinity") as agent, ExitStack() as stack:
        host = Host(agent, stack)
        crowd = stack.enter_context(subprocess.Popen(
            ["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, user=NOBODY,
            start_new_session=True))
        assert crowd.stdin and crowd.stdout
        host.root.call("Acquire", job="parent", uid=NOBODY, bunit="T", bamount=2)
        user = host.connect_as_user()
        grant = user.call("Acquire", job="crowd", parent="parent", bunit="T")["grant"]
        host.root.call("Attach", job="crowd", pid=crowd.pid)
        os.write(crowd.stdin.fileno(), b"\n")
        crowd.stdout.readline()
        if "cpu_seconds" not in host.root.call("Usage", grants=[grant])["jobs"][0]:
            raise SystemExit("the agent did not read the 4,000 processes")
        os.killpg(crowd.pid, signal.SIGSTOP)  # a user may suspend only a job that is stopped
        stack.callback(os.killpg, crowd.pid, signal.SIGKILL)
        yield beside_a_user(host, "Usage of 4,000 processes, 64 times", 1, "Usage",
                            grants=[grant] * 64)
        calls: list[tuple[int, str, Message]] = [
            (1, "Attach", {"pid": crowd.pid}), (1, "Resize", {"bamount": 2}), (1, "Repair", {}),
            (8, "Repair", {}), (1, "Suspend", {}), (1, "Resume", {}),
            (1, "Release", {"force": True})]
        for count, method, more in calls:
            yield beside_a_user(host, f"{count} {method} of 4,000 processes", count, method,
                                job="crowd", **more)


def hard_requests() -> Iterator[Message]:
    """Each strategy, with few large slots and with many small ones, alone and under constraints."""
    shapes = [("T", 8000, 1), ("T", 4000, 1), ("T", 1, 8000), ("T", 1, 4000), ("T", 2, 2000),
              ("T", 3, 1300), ("T", 16, 240), ("T", 60, 64), ("T", 500, 8), ("T", 2000, 2),
              ("C", 2000, 1), ("C", 2, 1000), ("C", 7, 256), ("C", 100, 16), ("C", "all", 2000)]
    constraints: list[Message] = [
        {}, {"bwithin": "S", "bsort": "NSXC"},
        {"bwithin": "X", "bstart": "C", "bstop": "n", "bprefer": "idle", "bsoft": True}]
    for strategy, (unit, amount, slots), more in itertools.product(
            ("pack", "tight", "spread"), shapes, constraints):
        yield {"bstrategy": strategy, "bunit": unit, "bamount": amount, "slots": slots} | more


def hard_calls(host: Host) -> Iterator[tuple[float, str]]:
    for request in hard_requests():
        words = ",".join(f"{key}={value}" for key, value in request.items())
        yield host.cost("Place", explain=True, **request)[0], f"Place -explain {words}"
        used, reply = host.cost("Acquire", job="hard", wait=True, timeout=0.001, **request)
        if reply.get("error", "Busy").rpartition(".")[2] not in ("Busy", "Never"):
            raise SystemExit(f"{words} is not legal: {reply}")
        yield used, f"Acquire {words}"
        host.root.call("Release", job="hard")


def calls_on_a_tree(host: Host) -> Iterator[tuple[float, str]]:
    host.root.call("Acquire", job="top", bamount=4096)
    host.add_bindings(4095, parent="top", bunit="T", bamount=2)
    for method in ("Suspend", "Resume", "Release"):
        yield host.cost_of_success(method, job="top"), f"{method} with 4,095 children"
    host.add_bindings(4096, source="farm", bamount=0)
    listed = [str(job) for job in range(100_000)]
    yield host.cost_of_success("Reconcile", source="farm", jobs=listed, grace=0), "Reconcile"
    yield host.cost_of_success("Topology"), "Topology"


def longest(build: Path) -> Iterator[Row]:
    with private_host(build, host_of(8192)) as host:
        costs = [*calls_on_a_tree(host), *hard_calls(host)]
        host.hold_half()
        costs += [(used, f"{what}, half held") for used, what in hard_calls(host)]
    costs.sort(reverse=True)
    yield Row(f"The longest of {len(costs)} hard calls, 8,192 threads",
              f"{costs[0][0]:,.1f} ms of CPU", "50 ms", costs[0][0] <= 50)
    over = [(used, what) for used, what in costs if used > 50]
    print(f"  {len(over)} of them take longer than 50 ms")
    for used, what in over:
        print(f"  {used:7,.1f} ms  {what}")


def refusal_and_suspension(build: Path, bindings: int) -> tuple[float, float]:
    with private_host(build, host_of(65536)) as host:
        host.add_bindings(bindings, bunit="T")
        refusals, suspensions = [], []
        for _ in range(21):
            used, reply = host.cost("Acquire", job="all", bunit="T", bamount=65536)
            if reply.get("error") != "io.bindd.Agent.Busy":
                raise SystemExit(f"that was to be refused: {reply}")
            refusals.append(used)
            suspensions.append(host.cost_of_success("Suspend", job="many0"))
            host.root.call("Resume", job="many0")
    return statistics.median(refusals), statistics.median(suspensions)


def many_bindings(build: Path) -> Iterator[Row]:
    few, many = refusal_and_suspension(build, 400), refusal_and_suspension(build, 40_000)
    for work, small, large in zip(("A refusal", "A suspension"), few, many):
        yield Row(f"{work} with 40,000 bindings", f"{large:.2f} ms of CPU ({small:.2f} with 400)",
                  "flat: 2 x", large <= 2 * small)


def relay(listener: socket.socket, agent: Agent, client: "subprocess.Popen[bytes]") -> int:
    """Passes a client's connections on to the agent until it exits. Gives the answers' bytes."""
    selector, answered = selectors.DefaultSelector(), 0
    selector.register(listener, selectors.EVENT_READ)
    with ExitStack() as stack:
        while client.poll() is None:
            for key, _ in selector.select(0.01):
                if key.data is None:
                    near, far = listener.accept()[0], Line(agent).socket
                    for source, sink in ((near, far), (far, near)):
                        stack.enter_context(source)
                        route = (source, sink, sink is near)
                        selector.register(source, selectors.EVENT_READ, route)
                    continue
                source, sink, is_answer = key.data
                if not (block := source.recv(1 << 20)):
                    selector.unregister(source)
                    continue
                sink.sendall(block)
                answered += len(block) * is_answer
    return answered


def status(build: Path) -> Iterator[Row]:
    with private_host(build, host_of(8192)) as host, socket.socket(socket.AF_UNIX) as listener:
        host.add_bindings(4000)
        path, peak = (host.agent.socket.with_name(name) for name in ("relay", "peak"))
        listener.bind(str(path))
        listener.listen()
        command = ["time", "-f", "%M", "-o", str(peak), str(build / "bindctl"), "status",
                   "-socket", str(path), "-deadline", "120"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
            megabytes = relay(listener, host.agent, client) / 1e6
        mebibytes = int(peak.read_text()) / 1024
    yield Row("bindctl status, 4,000 bindings, 8,192 threads",
              f"{megabytes:.1f} MB, {mebibytes:.0f} MiB at peak", "2 MB, 32 MiB",
              megabytes <= 2 and mebibytes <= 32)


def cost_of_launch(build: Path, ranks: int, overlap: bool) -> float:
    """The agent's CPU time for a launch whose ranks all live at once, or each for a moment."""
    with private_host(build, host_of(8192)) as host:
        before = host.cpu_ms()
        command = host.agent.bindctl("-deadline", "600", "rank", "--", "sh", "-c",
                                     "echo; exec cat" if overlap else "echo")
        (stay, leave), (started, starts) = os.pipe(), os.pipe()
        processes = []
        with open(started, "rb", buffering=0) as news, open(leave, "wb"):
            for rank in range(ranks):
                variables = {"MPI_LOCALRANKID": str(rank), "MPI_LOCALNRANKS": str(ranks)}
                processes.append(subprocess.Popen(command, env=os.environ | variables,
                                                  stdin=stay, stdout=starts))
                if not select.select([news], [], [], 600)[0] or not news.read(1):
                    raise SystemExit(f"rank {rank} did not start")
        os.close(stay)
        os.close(starts)
        if any([process.wait() for process in processes]):
            raise SystemExit("a rank failed")
        while host.root.call("Status")["jobs"]:
            time.sleep(0.5)
        return host.cpu_ms() - before


def launches(build: Path) -> Iterator[Row]:
    for work, overlap in (("2,560 ranks on 8,192 threads", True), ("The same, each brief", False)):
        few, many = (cost_of_launch(build, ranks, overlap) for ranks in (256, 2560))
        yield Row(work, f"{many:,.0f} ms of CPU, {many / few:.1f} x 256 ranks", "15 x",
                  many <= 15 * few)


def main() -> None:
    parts = {part.__name__: part
             for part in (waiters, watchers, users, large_job, longest, many_bindings, launches,
                          status)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print_row("Work", "Measured", "Target", "")
    for part in arguments.only:
        for row in parts[part](arguments.build.resolve()):
            print_row(row.work, row.measured, row.target, "met" if row.met else "MISSED")


if __name__ == "__main__":
    main()
