"""Root is served while the agent walks over the processes of a user's large job.

The agent is stopped while the calls are sent, and the journal shows in which order it worked.
"""

import json
import os
import signal
import sys
from contextlib import contextmanager

import pytest

from support.harness import NOBODY, acting_as, cpu_set, needs_cpus, read_line, wait_until

CROWD = "exec 3<&0; for i in $(seq 200); do cat <&3 & done; echo $!; wait"
MARKS = 40
THREADED_CALLER = """
import socket, sys, threading
for _ in range(200):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
agent = socket.socket(socket.AF_UNIX)
agent.connect(sys.argv[1])
agent.sendall(sys.argv[2].encode() + bytes(1))
sys.stdin.read()
"""


def message(method, call_id=None, **parameters):
    call = {"method": f"io.bindd.Agent.{method}", "parameters": parameters}
    return json.dumps(call | ({"io.bindd.call_id": call_id} if call_id else {})).encode() + b"\0"


@contextmanager
def stopped(agent):
    agent.process.send_signal(signal.SIGSTOP)
    yield
    agent.process.send_signal(signal.SIGCONT)


class LargeJob:
    """A user's job of 201 processes, on one of its parent's two CPUs."""

    def __init__(self, sandbox, enforce):
        needs_cpus(2)
        self.agent = sandbox.agent(enforce=enforce)
        self.shell = sandbox.launch(["sh", "-c", CROWD], uid=NOBODY)
        self.last_pid = int(read_line(self.shell))
        self.agent.call("Acquire", job="parent", uid=NOBODY, bunit="T", bamount=2)
        self.root = self.agent.connect()
        with acting_as(NOBODY):
            self.user = self.agent.connect()
        assert "error" not in self.user.call("Acquire", job="crowd", parent="parent", bunit="T")
        self.calls = 0

    def beside_root(self, send_first):
        """How many of root's marks came before the journal's last line of other work."""
        journal = self.agent.state_dir / "journal"
        start = journal.stat().st_size
        marks = [f"mark{self.calls}.{mark}" for mark in range(MARKS)]
        with stopped(self.agent):
            send_first()
            self.root.socket.sendall(
                b"".join(message("Acquire", job=mark, bamount=0) for mark in marks))
        assert all("error" not in self.root.receive() for _ in marks)
        self.answer = self.user.receive()
        lines = journal.read_text()[start:].splitlines()
        while lines and '"mark' in lines[-1]:
            lines.pop()
        return sum('"mark' in line for line in lines)

    def send(self, method, **parameters):
        self.calls += 1
        self.user.socket.sendall(message(method, self.calls, job="crowd", **parameters))

    def is_no_obstacle(self, method, **parameters):
        marks = self.beside_root(lambda: self.send(method, **parameters))
        assert "error" not in self.answer
        return marks >= 8

    def is_on_its_cpus(self):
        return os.sched_getaffinity(self.last_pid) == cpu_set(self.agent.jobs()["crowd"]["cpus"])


@pytest.fixture
def large_job(sandbox):
    jobs = []
    yield lambda enforce: jobs.append(LargeJob(sandbox, enforce)) or jobs[-1]
    for job in jobs:
        job.root.socket.close()
        job.user.socket.close()


@pytest.mark.parametrize("enforce", ["affinity", "cgroup"])
def test_root_is_served_during_each_call_that_walks_a_users_job(large_job, enforce):
    job = large_job(enforce)
    assert job.is_no_obstacle("Attach", pid=job.shell.pid) and job.is_on_its_cpus()
    assert job.is_no_obstacle("Resize", bamount=2) and job.is_on_its_cpus()
    assert job.is_no_obstacle("Resize", bamount=1) and job.is_on_its_cpus()
    assert job.is_no_obstacle("Repair")

    os.killpg(job.shell.pid, signal.SIGSTOP)
    wait_until(lambda: "error" not in job.user.call("Suspend", job="crowd"), "the job to stop")
    borrowed = job.agent.call("Acquire", job="borrower", parent="parent", bunit="T")["cpus"]
    assert job.is_no_obstacle("Resume") and job.is_on_its_cpus()
    assert job.answer["parameters"]["cpus"] != borrowed
    assert job.is_no_obstacle("Suspend")
    job.agent.call("Resume", job="crowd")

    assert job.is_no_obstacle("Release", force=True)
    assert os.sched_getaffinity(job.last_pid) == cpu_set(job.agent.jobs()["parent"]["cpus"])


def test_root_is_served_while_a_resize_that_waited_is_carried_out(large_job):
    job = large_job("affinity")
    job.agent.call("Attach", job="crowd", pid=job.shell.pid)
    job.agent.call("Acquire", job="rival", parent="parent", bunit="T")
    job.send("Resize", bamount=2, wait=True)
    wait_until(lambda: job.agent.status()["waiters"])
    assert job.beside_root(lambda: job.root.send("Release", job="rival")) >= 8
    assert "error" not in job.answer and job.is_on_its_cpus()


def test_a_waiters_answer_does_not_wait_for_the_next_waiters_walk(large_job):
    job = large_job("affinity")
    job.agent.call("Attach", job="crowd", pid=job.shell.pid)
    job.agent.call("Acquire", job="rival", parent="parent", bunit="T")
    job.agent.call("Acquire", job="step", parent="rival", bunit="T")
    job.root.send("Acquire", job="next step", parent="rival", bunit="T", wait=True)
    job.send("Resize", bamount=2, wait=True)
    wait_until(lambda: len(job.agent.status()["waiters"]) == 2)
    # The lines take turns, so this gives the next turn to the line of root's waiter.
    with job.agent.connect() as other:
        other.call("Acquire", job="brief", parent="parent", bunit="T", wait=True, timeout=0.01)
        job.agent.status()
        with stopped(job.agent):
            other.send("Release", job="rival")
            job.root.send("Acquire", job="mark", bamount=0)
        assert job.root.receive()["error"].endswith("NotFound")
        assert "error" not in job.root.receive() and "error" not in job.user.receive()
    assert '"mark"' not in (job.agent.state_dir / "journal").read_text().splitlines()[-1]


def test_a_waiter_that_is_starting_is_not_reported_as_cancelled(sandbox):
    needs_cpus(2)
    agent = sandbox.agent(enforce="affinity")
    agent.job("-job", "x", "-bunit", "T")
    agent.call("Acquire", job="rest", bunit="T", bamount="all")
    call = message("Acquire", job="x", bunit="T", run=True, wait=True)[:-1].decode()
    sandbox.launch([sys.executable, "-c", THREADED_CALLER, agent.socket, call])
    wait_until(lambda: agent.status()["waiters"])
    with agent.connect() as root:
        # The waiter starts as x.2. The first x then lingers, and the name leads to the waiter.
        root.socket.sendall(message("Release", job="rest") + message("Release", job="x") * 2)
        is_cancelled = [root.receive() for _ in range(3)][-1]["parameters"]["state"] == "released"
    wait_until(lambda: not agent.status()["waiters"])
    assert is_cancelled != (len(agent.status()["jobs"]) == 2)


def test_the_end_of_a_users_tree_of_jobs_reads_few_files(sandbox):
    agent = sandbox.agent(topology="SCCCC", config={"allow_users": True})
    agent.ctl("acquire", "-job", "tree", "-cores", 4, uid=NOBODY)
    for job in "abcd":
        read_line(agent.spawn("run", "-job", job, "-parent", "tree", "--", "sh", "-c", CROWD,
                              uid=NOBODY))
    agent.ctl("release", "-job", "tree", uid=NOBODY)
    # Each job has 402 files to read.
    assert sum("cpu_seconds" in job for job in agent.call("History")["jobs"]) == 2


@pytest.mark.parametrize("depth, is_found", [(250, True), (260, False)])
def test_the_search_for_a_callers_binding_ends_after_256_ancestors(sandbox, depth, is_found):
    needs_cpus(2)
    agent = sandbox.agent(enforce="affinity")
    script = f"""dive() {{ [ $1 = 0 ] || {{ (dive $(($1 - 1))); exit; }}
                           "$0" run -job inner -bunit T -- "$0" status -job inner -json; }}
                 dive {depth}"""
    inner = agent.ctl("run", "-job", "deep", "-bunit", "T", "--", "sh", "-c", script,
                      sandbox.program("bindctl"))
    assert (json.loads(inner.stdout).get("parent") == "deep") == is_found


def test_roots_call_on_the_walked_job_is_answered_after_the_walk(large_job):
    job = large_job("affinity")
    job.agent.call("Attach", job="crowd", pid=job.shell.pid)
    with stopped(job.agent):
        job.send("Resize", bamount=2)
        job.root.socket.sendall(message("Fit") * 6 + message("Release", job="parent"))
    assert job.user.receive()["parameters"]["state"] == "running"
    assert [job.root.receive() for _ in range(7)][-1]["parameters"]["state"] == "lingering"
    assert len(os.sched_getaffinity(job.last_pid)) == 2 and job.is_on_its_cpus()


def test_a_walk_outlasts_its_caller_and_a_reload_and_loses_no_release(large_job):
    job = large_job("affinity")
    job.agent.call("Attach", job="crowd", pid=job.shell.pid)
    journal = job.agent.state_dir / "journal"
    job.send("Resize", bamount=2)
    wait_until(lambda: "moving_from" in journal.read_text(), "the move to begin")
    job.root.send("Release", job="parent")
    job.root.socket.close()
    job.user.socket.close()
    job.agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: job.agent.jobs()["crowd"]["state"] == "lingering", "the release")
    wait_until(lambda: "reloaded" in job.agent.log(), "the reload")
    assert len(os.sched_getaffinity(job.last_pid)) == 2 and job.is_on_its_cpus()
