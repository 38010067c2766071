"""The queue as people meet it: GPUs, status, a terminal, release, a restart and Ctrl-Z."""

import json
import pty
import re
import select
import signal
from pathlib import Path

import pytest

from support.gpu_host import write_gpu_host
from support.harness import NOBODY, PATIENCE, acting_as, finish, read_line, wait_until

ANN, BEN, CEM = NOBODY, NOBODY - 1, NOBODY - 2
SHARED_HOST = {"allow_users": True}


@pytest.fixture
def agent(sandbox):
    return sandbox.agent(topology="SCCCC", config=SHARED_HOST)


def line(agent):
    return [waiter["job"] for waiter in agent.status()["waiters"]]


def queue(agent, job, *flags, command=("cat",), **options):
    process = agent.spawn("run", "-deadline", PATIENCE, "-job", job, "-wait", *flags, "--",
                          *command, **options)
    wait_until(lambda: job in line(agent), f"{job} to queue")
    return process


def send_signal(process, which):
    process.send_signal(which)
    stat = Path(f"/proc/{process.pid}/stat")
    wait_until(lambda: (") T " in stat.read_text()) == (which == signal.SIGSTOP))


@pytest.mark.parametrize("holders", [1, 2])
def test_a_waiter_for_a_gpu_leaves_the_free_cores_to_others(sandbox, holders):
    host = write_gpu_host(sandbox.directory / "host.xml", sockets=holders, cores=18, gpus=1)
    agent = sandbox.agent(topology=host, config=SHARED_HOST)
    for job in range(holders):
        agent.ctl("acquire", "-job", f"train{job}", "-bgpus", 1, "-cores", 2, uid=ANN)
    queue(agent, "next", "-bgpus", 1, uid=BEN)
    assert agent.status()["waiters"][0]["waits_for"] == "GPUs"
    for job, user, flags in (("root's", None, ["-wait"]), ("direct", CEM, [])):
        agent.ctl("acquire", "-job", job, "-cores", 8 * holders, *flags, uid=user)
    agent.ctl("release", "-job", f"train{holders - 1}", uid=ANN)
    assert wait_until(lambda: agent.jobs().get("next"))["gpus"] == [f"gpu:{holders - 1}"]


def test_a_waiter_keeps_cores_beside_each_gpu_that_may_come_free(sandbox):
    host = write_gpu_host(sandbox.directory / "host.xml", gpus=1)
    agent = sandbox.agent(topology=host, config=SHARED_HOST)
    for job in "ab":
        agent.ctl("acquire", "-job", job, "-bgpus", 1, "-cores", 1)
    queue(agent, "next", "-bgpus", 1, "-cores", 3, uid=ANN)
    assert agent.json("acquire", "-job", "rest", "-cores", "all", uid=BEN)["cpus"] == "3,7"


def test_a_limit_on_gpus_refuses_a_number_and_cuts_all(sandbox):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"),
                          config=SHARED_HOST | {"user_limits": {"gpus": 2, "cores": 3}})
    refusal = agent.json("acquire", "-job", "a", "-bgpus", 3, uid=ANN, expect=75)
    assert "would hold 3 GPUs, and the site allows each user 2 GPUs" in refusal["reason"]
    grant = agent.json("acquire", "-job", "a", "-bgpus", "all", uid=ANN)
    assert (len(grant["gpus"]), grant["cpus"]) == (2, "0-1")
    queue(agent, "third", "-bgpus", 1, uid=ANN)
    agent.ctl("acquire", "-job", "b", "-bgpus", 2, "-wait", uid=BEN)


def test_a_request_for_all_cores_is_told_of_the_limit_that_refuses_it(sandbox):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"),
                          config=SHARED_HOST | {"user_limits": {"gpus": 1, "cores": 2}})
    agent.ctl("acquire", "-job", "a", "-bgpus", 1, uid=ANN)
    refusal = agent.json("acquire", "-job", "b", "-bgpus", 1, "-cores", "all", uid=ANN, expect=75)
    assert "would hold 2 GPUs, and the site allows each user 1 GPU" in refusal["reason"]


def test_a_waiter_outlasts_a_lower_limit_and_a_restart(agent):
    def reload(**config):
        reloads = agent.log().count("reloaded")
        agent.config.write_text(json.dumps(SHARED_HOST | config))
        agent.process.send_signal(signal.SIGHUP)
        wait_until(lambda: agent.log().count("reloaded") > reloads, "the reload")

    agent.ctl("acquire", "-job", "all", "-cores", 4)
    queue(agent, "early", "-cores", 3, uid=ANN)
    reload(user_limits={"cores": 2})
    refused = agent.ctl("run", "-wait", "-cores", 3, "--", "true", uid=ANN, expect=75)
    assert "allows each user 2 cores" in refused.stderr
    agent.stop()
    agent.start()
    wait_until(lambda: line(agent) == ["early"], "the waiter to come back")
    agent.ctl("release", "-job", "all")
    agent.ctl("acquire", "-job", "other", "-wait", uid=BEN)
    assert agent.status()["waiters"][0]["waits_for"] == "user_limits"
    reload()
    wait_until(lambda: "early" in agent.jobs(), "the waiter to start")


def test_a_timeout_is_reported_as_it_was_given(agent):
    agent.ctl("acquire", "-job", "all", "-cores", 4)
    refused = agent.ctl("run", "-wait", "-timeout", 1.5, "--", "true", expect=75)
    assert "timed out after 1.5s" in refused.stderr


@pytest.mark.parametrize("limits, message", [
    ({"core": 2}, "the nearest valid one is 'user_limits.cores'"),
    ({"gpus": -1}, "user_limits.gpus"),
    ({"mem": 64}, "user_limits.mem"),
])
def test_a_bad_limit_is_named(sandbox, limits, message):
    path = sandbox.directory / "site.json"
    path.write_text(json.dumps({"user_limits": limits}))
    assert message in sandbox.ctl("config", "-config", path, expect=78).stderr


def test_status_shows_a_waiters_command_pid_and_reason(agent):
    agent.ctl("acquire", "-job", "812", "-cores", 3)
    waiter = queue(agent, "big", "-cores", 2, "-priority", -3, command=["echo", "a\x1b[2Jb"],
                   uid=ANN)
    text = agent.ctl("status").stdout
    assert re.search(rf"1 +big +nobody +2 cores +\S+ +cores +{waiter.pid} +echo a\\x1b", text), text
    alone = agent.ctl("status", "-job", "big").stdout
    assert "812" in alone and "echo a" in alone and "\x1b" not in text + alone
    shown = agent.json("status", "-job", "big", uid=ANN)
    assert [shown[key] for key in ("state", "place", "priority", "pid", "command")] == [
        "waiting", 1, -3, waiter.pid, "echo a\x1b[2Jb"]
    assert "echo" not in json.dumps([agent.status(), agent.call("Waiting", job="big")]), (
        "the agent tells nobody more than /proc does")
    agent.ctl("status", "-job", "other", expect=66)


def test_watching_a_waiter_goes_on_to_its_binding(agent):
    agent.ctl("acquire", "-job", "all", "-cores", 4)
    queue(agent, "next")
    watcher = agent.spawn("status", "-json", "-watch", "-job", "next")
    assert json.loads(read_line(watcher))["state"] == "waiting"
    agent.ctl("release", "-job", "all")
    wait_until(lambda: json.loads(read_line(watcher)).get("cpus") == "0")


def test_only_a_terminal_is_told_why_a_command_waits(agent):
    agent.ctl("acquire", "-job", "812", "-cores", 3)
    quiet = queue(agent, "large", "-cores", 4, uid=ANN)
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb") as stderr:
        queue(agent, "small", uid=BEN, stderr=stderr)
        assert select.select([screen], [], [], PATIENCE)[0]
        said = screen.readline().decode()
    assert said.startswith("bindctl: job small is number 2 in the queue: job large of user"), said
    agent.ctl("release", "-job", "812")
    assert finish(quiet) == 0 and quiet.stderr.read() == ""


def test_release_cancels_a_waiter_and_its_command_never_runs(agent):
    agent.ctl("acquire", "-job", "all", "-cores", 4)
    waiter = queue(agent, "oops", command=["echo", "it ran"], uid=ANN)
    assert agent.json("release", "-job", "oops", uid=ANN)["released"]
    agent.ctl("release", "-job", "all")
    assert (finish(waiter), waiter.stdout.read()) == (66, "")
    assert f"user {ANN} released job oops while it waited" in waiter.stderr.read()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_waiters_keep_their_order_through_a_restart(agent, how):
    agent.ctl("acquire", "-job", "half", "-cores", 2)
    first = queue(agent, "large", "-cores", 4, uid=ANN)
    for job in range(6):
        queue(agent, f"small{job}", uid=(BEN, CEM)[job % 2])
    before = line(agent)
    agent.stop(how)
    agent.start()
    wait_until(lambda: line(agent) == before, "the same waiters in the same order")
    agent.ctl("release", "-job", "half")
    wait_until(lambda: list(agent.jobs()) == ["large"])
    assert finish(first) == 0


def test_a_resize_that_comes_back_to_an_ended_job_is_awaited_no_longer(agent):
    agent.ctl("acquire", "-job", "rest", "-cores", 2)
    agent.ctl("acquire", "-job", "a", uid=ANN)
    message = json.dumps({"method": "io.bindd.Agent.Resize", "io.bindd.call_id": 7,
                          "parameters": {"job": "a", "cores": 4, "wait": True}}).encode() + b"\0"

    def send():
        with acting_as(ANN):
            connection = agent.connect()
        connection.socket.sendall(message)
        return connection

    with send():
        wait_until(lambda: line(agent) == ["a"])
        agent.stop(signal.SIGKILL)
    agent.start()
    agent.ctl("release", "-job", "a", uid=ANN)
    with send() as connection:
        assert b"NotFound" in connection.socket.recv(4096)
    agent.ctl("acquire", "-job", "next", uid=BEN)


def test_a_place_goes_only_to_the_call_that_had_it(agent):
    def send(user, job, call):
        with acting_as(user):
            connection = agent.connect()
        connection.socket.sendall(json.dumps({
            "method": "io.bindd.Agent.Acquire", "io.bindd.call_id": call,
            "parameters": {"job": job, "wait": True}}).encode() + b"\0")
        wait_until(lambda: job in line(agent))
        return connection

    agent.ctl("acquire", "-job", "most", "-cores", 3)
    agent.ctl("acquire", "-job", "rest")
    with send(ANN, "early", 7), send(ANN, "late", 8):
        agent.stop(signal.SIGKILL)
    agent.start()
    with send(BEN, "other user", 7), send(ANN, "late", 8), send(ANN, "early", 7), \
            send(ANN, "copy", 7):
        assert line(agent) == ["early", "other user", "late", "copy"]


def test_a_stopped_waiter_is_passed_over_and_served_once_it_continues(agent):
    agent.ctl("acquire", "-job", "half", "-cores", 2)
    large = queue(agent, "large", "-cores", 3, uid=ANN)
    queue(agent, "small", "-cores", 2, uid=BEN)
    send_signal(large, signal.SIGSTOP)
    wait_until(lambda: "small" in agent.jobs(), "the small job to pass")
    agent.ctl("release", "-job", "half")
    agent.ctl("release", "-job", "small", "-force", uid=BEN)
    assert not agent.jobs() and agent.status()["waiters"][0]["waits_for"] == "SIGCONT"
    send_signal(large, signal.SIGCONT)
    assert finish(large) == 0


def test_a_waiter_that_is_stopped_through_a_restart_can_be_seen_and_cancelled(agent):
    agent.ctl("acquire", "-job", "all", "-cores", 4)
    waiter = queue(agent, "asleep", "-cores", 2, "-priority", 3, command=["echo", "it ran"],
                   uid=ANN)
    send_signal(waiter, signal.SIGSTOP)
    before = agent.json("status", "-job", "asleep")
    agent.stop()
    agent.start()
    after = agent.json("status", "-job", "asleep")
    assert abs(after.pop("since") - before.pop("since")) <= 1 and after == before
    assert line(agent) == ["asleep"] and after["waits_for"] == "SIGCONT"
    agent.ctl("release", "-job", "all")
    agent.ctl("acquire", "-job", "next", uid=BEN)
    assert agent.json("release", "-job", "asleep", uid=ANN)["released"]
    assert line(agent) == []
    waiter.send_signal(signal.SIGCONT)
    assert (finish(waiter), waiter.stdout.read()) == (66, "")
    assert "job asleep was released while it waited" in waiter.stderr.read()
