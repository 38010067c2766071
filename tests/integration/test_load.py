"""Waiters, watchers, large answers and descriptors: what heavy use may cost, and what not."""

import json
import os
import re
import resource
import select
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.harness import NOBODY, PATIENCE, acting_as, finish, read_line, wait_until

LARGE_HOST = ("S" + ("X" + "CTT" * 8) * 32) * 128  # 65,536 threads
CROWD = "exec 3<&0; for i in $(seq 600); do cat <&3 & done; echo; wait"


def peak_mib(agent):
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def reads(agent):
    return int(re.search(r"syscr: (\d+)", Path(f"/proc/{agent.process.pid}/io").read_text())[1])


def descriptors(agent):
    return len(os.listdir(f"/proc/{agent.process.pid}/fd"))


def waiting(agent):
    return [waiter["job"] for waiter in agent.status()["waiters"]]


def test_a_waiter_is_served_as_soon_as_the_one_ahead_loses_its_anchor(sandbox):
    agent = sandbox.agent(topology="SCC")
    anchor = sandbox.launch(["cat"])
    agent.call("Acquire", job="a")
    with agent.connect() as ahead, agent.connect() as behind:
        ahead.send("Acquire", job="ahead", bamount=2, wait=True, pid=anchor.pid)
        wait_until(lambda: waiting(agent) == ["ahead"])
        behind.send("Acquire", job="behind", wait=True)
        wait_until(lambda: waiting(agent) == ["ahead", "behind"])
        finish(anchor)
        assert behind.receive()["parameters"]["cpus"] == "1"
        assert ahead.receive()["parameters"] == {"error": "-pid: that process has ended"}


def test_one_release_serves_a_long_line_in_order(sandbox):
    agent = sandbox.agent(topology="S" + "C" * 200)
    agent.call("Acquire", job="all", bamount=200)
    with ExitStack() as stack:
        waiters = {str(job): stack.enter_context(agent.connect()) for job in range(200)}
        for job, waiter in waiters.items():
            waiter.send("Acquire", job=job, wait=True)
        wait_until(lambda: len(waiting(agent)) == 200)
        line = waiting(agent)
        agent.call("Release", job="all")
        assert [waiters[job].receive()["parameters"]["cpus"] for job in line] == list(waiters)


def test_neither_root_nor_another_user_waits_for_all_of_a_users_calls(sandbox):
    """Grant numbers show the order in which calls were taken, and slices count CPU time."""
    agent = sandbox.agent(topology="SC", config={"allow_users": True})
    with ExitStack() as stack:
        with acting_as(NOBODY):
            crowd = [stack.enter_context(agent.connect()) for _ in range(400)]
        with acting_as(NOBODY - 1):
            neighbour = stack.enter_context(agent.connect())
        neighbour.call("Fit")
        agent.process.send_signal(signal.SIGSTOP)
        root = stack.enter_context(agent.connect())
        for job, connection in enumerate([*crowd, neighbour, root]):
            connection.send("Acquire", job=str(job), bamount=0)
        agent.process.send_signal(signal.SIGCONT)
        grants = [each.receive()["parameters"]["grant"] for each in (root, neighbour, *crowd)]
    assert max(grants[:2]) < 200 and sorted(grants) == list(range(1, 403))


def test_a_large_jobs_use_is_read_in_slices_and_whole_when_root_releases_it(sandbox):
    agent = sandbox.agent(topology="SCC")
    job = agent.spawn("run", "-job", "large", "--", "sh", "-c", CROWD)
    read_line(job)
    large, small = agent.jobs()["large"]["grant"], agent.call("Acquire", job="small")["grant"]
    with agent.connect() as reader, agent.connect() as other:
        other.call("Fit")
        agent.process.send_signal(signal.SIGSTOP)
        reader.send("Usage", grants=[large] * 63 + [small])
        other.send("Release", job="small")
        agent.process.send_signal(signal.SIGCONT)
        [usage] = reader.receive()["parameters"]["jobs"]
    assert usage["grant"] == large and "cpu_seconds" in usage
    agent.call("Release", job="large")
    assert agent.call("History", job="large")["jobs"][0]["cpu_seconds"] >= usage["cpu_seconds"]


def test_a_users_release_waits_for_no_long_reading(sandbox):
    agent = sandbox.agent(topology="SCC", config={"allow_users": True})
    read_line(agent.spawn("run", "-job", "large", "--", "sh", "-c", CROWD, uid=NOBODY))
    agent.ctl("release", "-job", "large", uid=NOBODY)
    assert "cpu_seconds" not in agent.call("History", job="large")["jobs"][0]


def test_a_long_line_of_descent_is_read_once_and_not_once_for_each_process(sandbox):
    agent = sandbox.agent(enforce="cgroup")
    line = "f() { if [ $1 = 0 ]; then echo; cat; else (f $(($1 - 1))); fi; :; }; f 200"
    read_line(agent.spawn("run", "-job", "deep", "--", "sh", "-c", line))
    before = reads(agent)
    agent.call("Repair", job="deep")
    assert 200 < reads(agent) - before < 1000


def test_every_call_of_a_user_has_a_limit_on_its_size(sandbox):
    agent = sandbox.agent(topology="SCC")
    with acting_as(NOBODY):
        user = agent.connect()
    with user:
        jobs = [str(job) for job in range(50_000)]
        assert "error" not in user.call("Reconcile", source="farm", jobs=jobs[:4096])
        refusal = user.call("Reconcile", source="farm", jobs=jobs)
        assert "larger than the limit" in json.dumps(refusal)
        assert "larger than the limit" in json.dumps(user.call("Status", job=jobs))


def test_a_watcher_hears_only_of_what_concerns_it(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    agent.call("Acquire", job="a")
    agent.call("Acquire", job="a.0", parent="a")
    agent.call("Acquire", job="b")
    with agent.connect() as host, agent.connect() as step, agent.connect() as fit:
        host.send("Status", more=True)
        step.send("Status", more=True, job="a.0")
        fit.send("Fit", more=True)
        assert all(watcher.receive()["continues"] for watcher in (host, step, fit))

        agent.call("Acquire", job="b.0", parent="b")
        assert len(host.receive()["parameters"]["jobs"]) == 4
        agent.call("Suspend", job="a")
        assert step.receive()["parameters"]["state"] == "suspended"
        assert fit.receive()["parameters"]["available"]["C"] == 3
        agent.call("Release", job="a")
        assert step.receive()["error"] == "io.bindd.Agent.NotFound"


def test_a_huge_status_is_made_only_as_fast_as_it_is_read(sandbox):
    """Whole, it would be 100 MB for each of these readers."""
    agent = sandbox.agent(topology=LARGE_HOST)
    with agent.connect() as root:
        for job in range(1000):
            root.call("Acquire", job=str(job))
    before = peak_mib(agent)
    with ExitStack() as stack:
        with acting_as(NOBODY):
            readers = [stack.enter_context(agent.connect()) for _ in range(10)]
        for reader in readers:
            reader.send("Status")
        for reader in readers:
            assert select.select([reader.socket], [], [], PATIENCE)[0]
        agent.call("Release", job="999")
        readers[0].socket.shutdown(socket.SHUT_WR)
        answer = json.loads(readers[0].socket.makefile("rb").read().rstrip(b"\0"))
    jobs = answer["parameters"]["jobs"]
    assert len(jobs) == 1000 and jobs[0] == agent.call("Status", job="0")
    assert peak_mib(agent) - before < 50


def test_status_json_still_has_each_jobs_topology(sandbox):
    agent = sandbox.agent(topology="SCC")
    agent.call("Acquire", job="a")
    assert agent.json("status")["jobs"][0]["topology"] == "ScC"


def test_users_anchors_and_connections_share_half_of_the_descriptors(sandbox):
    agent = sandbox.agent(topology="SCC", config={"allow_users": True})
    agent.call("Acquire", job="all", bamount=2)
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (128, 128))
    with acting_as(NOBODY):
        waiter, user = agent.connect(), agent.connect()
    with waiter, user:
        waiter.send("Acquire", job="waiter", wait=True, pid=os.getpid())
        wait_until(lambda: waiting(agent))
        replies = [user.call("Acquire", job=str(n), bamount=0, pid=os.getpid()) for n in range(62)]
        assert ["error" in reply for reply in replies] == [False] * 61 + [True]
        assert "limit of 64" in json.dumps(replies[-1])
        assert "limit of 64" in json.dumps(user.call("Acquire", job="run", bamount=0, run=True))
        with acting_as(NOBODY), agent.connect() as one_too_many:
            assert "limit of 64" in json.dumps(one_too_many.receive())
        agent.call("Acquire", job="root's", bamount=0, pid=os.getpid())

        agent.call("Release", job="root's")
        user.call("Release", job="0")
        assert "error" not in user.call("Acquire", job="again", bamount=0, pid=os.getpid())


@pytest.mark.parametrize("heavy", [{"slots": 4096}, {"bprefer": "0,1048575"}])
def test_a_users_bindings_take_only_so_much_memory(sandbox, heavy):
    agent = sandbox.agent(topology="S" + "C" * 4097, config={"allow_users": True})
    with acting_as(NOBODY):
        user = agent.connect()
    with user:
        user.call("Acquire", job="light")
        for job in range(200):
            if "error" in (reply := user.call("Acquire", job=str(job), **heavy)):
                break
            user.call("Suspend", job=str(job))
        assert "limit of 32 MiB" in json.dumps(reply)
        assert "limit of 32 MiB" in json.dumps(user.call("Resize", job="light", **heavy))
        agent.call("Place", **heavy)
        user.call("Release", job="0")
        assert "error" not in user.call("Resize", job="light", **heavy)


def test_anchors_beyond_the_descriptors_of_a_restarted_agent_still_end_their_jobs(sandbox):
    agent = sandbox.agent(topology="S" + "C" * 70)
    anchor = sandbox.launch(["cat"])
    for job in range(70):
        agent.call("Acquire", job=str(job), pid=anchor.pid)
    agent.stop()
    agent.start(prefix=["prlimit", "--nofile=64:64"])
    assert len(agent.jobs()) == 70
    finish(anchor)
    wait_until(lambda: not agent.jobs(), "the jobs to end")


def test_a_job_with_more_processes_than_descriptors_keeps_its_cpus_until_the_last(sandbox):
    agent = sandbox.agent()
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (128, 128))
    before = descriptors(agent)
    job = sandbox.launch(["sh", "-c", "exec 3<&0; for i in $(seq 150); do cat <&3 & done; "
                          "echo; exec sleep 1000"])
    read_line(job)
    agent.call("Acquire", job="a", bunit="T")
    agent.call("Attach", job="a", pid=job.pid)
    wait_until(lambda: descriptors(agent) <= before + 64, "the agent to keep to the quota")
    assert agent.call("Release", job="a")["state"] == "lingering"
    job.kill()
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    # The agent notes the endings in a crowd of processes together, a moment later.
    wait_until(lambda: len(agent.jobs()["a"]["pids"]) == 150, "the agent to note the ending")
    job.stdin.close()
    wait_until(lambda: not agent.jobs(), "the job to end")


def test_an_attach_by_mask_takes_one_line_of_the_journal(sandbox):
    agent = sandbox.agent()
    agent.call("Acquire", job="a", bunit="T")
    journal = agent.state_dir / "journal"
    for process in reversed([sandbox.launch(["cat"]) for _ in range(3)]):
        before = journal.read_text().count("\n")
        assert agent.call("Attach", job="a", pid=process.pid)["enforcement"] == "affinity"
        assert journal.read_text().count("\n") == before + 1
