#!/usr/bin/python3
"""Measures how long root waits beside a long queue of many users, against a private agent.

The host has 384 cores, and the users hold a random half. They wait for large and small jobs, for
whole L3 caches and for tight placements, some with a walltime. A row gives the time of each
Acquire and Release of root's, and the agent's CPU time for a round of both. Only root can run this.
"""

import argparse
import itertools
import json
import os
import random
import resource
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from load import Host, Line, Message, private_host
from wall_clock import SOCKET_OF_384_THREADS, Row, print_row

FIRST_USER = 60_000
TARGET_MS = 10
REQUESTS: list[Message] = [
    {"bamount": 200}, {"bamount": 1}, {"bamount": 4, "walltime": 3600}, {"bunit": "X"},
    {"bamount": 16}, {"bstrategy": "tight", "slots": 32, "bamount": 3}]


def connect_as(host: Host, user: int) -> Line:
    os.seteuid(FIRST_USER + user)
    try:
        return host.connect()
    finally:
        os.seteuid(0)


def let_users_in(host: Host) -> None:
    home = host.agent.socket.parent
    home.chmod(0o755)
    (home / "config").write_text(json.dumps({"allow_users": True, "user_limits": {"cores": 256}}))
    os.kill(host.agent.pid, signal.SIGHUP)
    host.cpu_ms()


def fill(host: Host, users: int, waiters: int) -> list[int]:
    """Gives the jobs that hold half of the host. The first waiter needs more than the rest."""
    choices = random.Random(1)
    cores = host.root.call("Fit")["available"]["C"]
    for job in range(cores):
        host.root.call("Acquire", job=str(job), uid=FIRST_USER + job % users)
    for job in range(waiters):
        request = REQUESTS[0] | {"priority": 1} if job < users else choices.choice(REQUESTS)
        call = {"method": "io.bindd.Agent.Acquire", "io.bindd.call_id": job + 1,
                "parameters": {"job": f"waiter{job}", "wait": True} | request}
        connect_as(host, job % users).socket.sendall(json.dumps(call).encode() + b"\0")
    host.cpu_ms()
    jobs = choices.sample(range(cores), cores)
    for job in jobs[:cores // 2]:
        host.root.call("Release", job=str(job))
    host.cpu_ms()
    if len(host.root.call("Status")["waiters"]) != waiters:
        raise SystemExit("they did not all wait")
    return jobs[cores // 2:]


def measure(host: Host, work: str, rounds: int, disturb: Callable[[], object],
            finish: Callable[[], object] = lambda: None) -> Row:
    """Root calls right after each disturbance, while the agent is still at work on it."""
    waits, used = [], host.cpu_ms()
    for _ in range(rounds):
        disturb()
        for method in ("Acquire", "Release"):
            start = time.perf_counter()
            host.root.ask(method, job="root's")  # the waiters may have filled the host
            waits.append((time.perf_counter() - start) * 1000)
        finish()
        host.cpu_ms()
    used = (host.cpu_ms() - used) / rounds
    return Row(f"{work} ({used:,.1f} ms of CPU)",
               f"{statistics.median(waits):,.1f} ms, and {max(waits):,.1f} at worst",
               f"{TARGET_MS} ms", max(waits) <= TARGET_MS)


def rows(build: Path, users: int, waiters: int, rounds: int) -> Iterator[Row]:
    with private_host(build, SOCKET_OF_384_THREADS * 2) as host:
        let_users_in(host)
        holders = fill(host, users, waiters)
        other, user = host.connect(), connect_as(host, 0)

        def ask_for_status() -> None:
            user.send("Status", brief=True)
            time.sleep(0.0005)

        yield measure(host, f"{waiters:,} waiters, {users} users", rounds, lambda: None)
        yield measure(host, "And a user's status", rounds, ask_for_status, user.receive)
        yield measure(host, "And jobs that end", min(rounds, len(holders)),
                      lambda: other.call("Release", job=str(holders.pop())))
        if len(host.root.call("Status")["waiters"]) == waiters:
            raise SystemExit("no waiter started; give more --rounds")

    with private_host(build, SOCKET_OF_384_THREADS * 2) as host:
        let_users_in(host)
        holders = fill(host, users, waiters)
        jobs = itertools.cycle(holders)

        def queue_resize() -> None:
            """The call replaces the job's earlier resize, and goes first among its user's."""
            host.connect().send("Resize", job=str(next(jobs)), bamount=250, wait=True, priority=2)

        for _ in holders:
            queue_resize()
        host.cpu_ms()
        yield measure(host, "And waiting resizes", rounds, queue_resize)
        if len(host.root.call("Status")["waiters"]) != waiters + len(holders):
            raise SystemExit("the resizes did not all wait")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--users", type=int, default=100)
    parser.add_argument("--waiters", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        print("Only root can queue as other users.")
        return
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print_row("Work", "Measured", "Target", "")
    build = arguments.build.resolve()
    for row in rows(build, arguments.users, arguments.waiters, arguments.rounds):
        print_row(row.work, row.measured, row.target, "met" if row.met else "MISSED")


if __name__ == "__main__":
    main()
