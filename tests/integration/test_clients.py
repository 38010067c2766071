"""Many clients, rude clients, and a client that another project wrote."""

import contextlib
import fcntl
import json
import resource
import shutil
import termios
from pathlib import Path

import pytest

from support.harness import NOBODY, SHARED, acting_as, cpu_set, require, wait_until

HOST = "SCCCC"
EPYC = SHARED / "topologies/epyc-9654-2s.xml"
STATUS = b'{"method":"io.bindd.Agent.Status"}\0'
GO_LIBRARY = Path("/usr/share/gocode/src/github.com/varlink/go")


@pytest.fixture
def connections():
    """Room for thousands of connections, which are closed at the end."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    require(before[1] >= 8192, "needs a hard limit of 8,192 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    with contextlib.ExitStack() as stack:
        yield stack
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def flood(connection):
    """Sends calls and reads no answer, until the agent takes no more. Gives their number."""
    connection.socket.setblocking(False)
    sent = 0
    with contextlib.suppress(BlockingIOError, ConnectionError):
        while sent < 64 << 20:
            sent += connection.socket.send((STATUS * 1000)[sent % len(STATUS):])
    return sent // len(STATUS)


def test_1000_clients_at_once_all_get_a_right_answer(sandbox, connections):
    agent = sandbox.agent(topology=EPYC if EPYC.exists() else "synthetic:pack:2 l3:12 core:8 pu:2")
    threads = agent.call("Topology")["cpus"]
    cores = [set(threads[at:at + 2]) for at in range(0, 384, 2)]
    clients = [connections.enter_context(agent.connect()) for _ in range(1000)]
    for number, client in enumerate(clients):
        client.send("Acquire", job=str(number))
    replies = {str(number): client.receive() for number, client in enumerate(clients)}

    grants = {job: reply["parameters"] for job, reply in replies.items() if "error" not in reply}
    assert sorted((cpu_set(grant["cpus"]) for grant in grants.values()), key=min) == sorted(
        cores, key=min)
    assert grants == agent.jobs()
    assert [reply.get("error") for reply in replies.values()].count("io.bindd.Agent.Busy") == 808


def test_silent_slow_and_flooding_clients_delay_no_other(sandbox):
    agent = sandbox.agent(topology=HOST)
    with agent.connect(), agent.connect() as slow, agent.connect() as flooding:
        assert flood(flooding) > 1000
        for byte in STATUS:
            slow.socket.send(bytes([byte]))
            assert agent.call("Place")["cpus"] == "0"
        assert slow.receive()["parameters"]["free"] == "0-3"


def test_a_user_at_the_connection_limit_cannot_lock_root_out(sandbox, connections):
    agent = sandbox.agent(topology=HOST)
    with acting_as(NOBODY):
        for _ in range(4096):
            last = connections.enter_context(agent.connect())
            assert "error" not in last.call("org.varlink.service.GetInfo")
        with agent.connect() as one_too_many:
            assert "4096" in json.dumps(one_too_many.receive()).replace(",", "")
    assert agent.call("Acquire", job="root's")["cpus"] == "0"

    last.socket.close()
    agent.status()  # By now the agent has seen that.
    with acting_as(NOBODY):
        assert agent.status()["free"] == "1-3"


def test_a_user_who_passes_the_limit_of_memory_leaves_no_waiter_behind(sandbox, connections):
    agent = sandbox.agent(topology=HOST, config={"allow_users": True})
    agent.call("Acquire", job="all", bamount=4)
    waiting = b'{"method":"io.bindd.Agent.Acquire","parameters":{"job":"w","wait":true}}\0'
    with acting_as(NOBODY):
        for size in [1_000_000] * 67 + [100_000]:
            hoarder = connections.enter_context(agent.connect()).socket
            hoarder.sendall(b" " * size)
            wait_until(lambda: not any(fcntl.ioctl(hoarder, termios.TIOCOUTQ, bytes(4))),
                       "the agent to read it")
        last_straws = [connections.enter_context(agent.connect()) for _ in range(8)]
    for connection in last_straws:
        connection.socket.sendall(waiting + b" " * 30_000)
    assert "64 MiB" in json.dumps(last_straws[-1].receive())
    agent.call("Release", job="all")
    assert agent.call("Acquire", job="root's")["cpus"]


def test_a_user_cannot_store_a_huge_request(sandbox):
    agent = sandbox.agent(topology=HOST, config={"allow_users": True})
    with acting_as(NOBODY), agent.connect() as connection:
        reply = connection.call("Acquire", job="a", bamount=0, bfilter="C" * 60_000)
    assert "limit of 8240 bytes" in json.dumps(reply) and not agent.jobs()


@pytest.mark.parametrize("message, named", [
    (b" " * (1 << 20) + STATUS, "1 MiB"),
    (b'{"method":"io.bindd.Agent.Place","parameters":' + b"[" * 40 + b"]" * 40 + b"}\0", "32"),
    (b'{"method":"io.bindd.Agent.Acquire","parameters":{"job":"' + b"x" * 256 + b'"}}\0', "255"),
    (b'{"method":"io.bindd.Agent.Place","parameters":{"slots":65537}}\0', "65536"),
], ids=["size", "depth", "job id", "slots"])
def test_past_a_limit_comes_a_refusal_that_names_it(sandbox, message, named):
    agent = sandbox.agent(topology=HOST)
    with agent.connect() as connection:
        with contextlib.suppress(ConnectionError):
            connection.socket.sendall(message)
        reply = connection.receive()
    assert reply["error"] and named in json.dumps(reply["parameters"]).replace(",", "")
    assert agent.status()["free"] == "0-3"


@pytest.mark.full
def test_the_varlink_projects_go_client(sandbox):
    require(shutil.which("go") and GO_LIBRARY.exists(), "needs golang-github-varlink-go-dev")
    agent = sandbox.agent(topology=HOST)
    go = {"GO111MODULE": "off", "GOPATH": GO_LIBRARY.parents[3], "CGO_ENABLED": 0,
          "GOCACHE": sandbox.directory / "go"}
    source = Path(__file__).with_name("varlink_client.go")
    seen = json.loads(sandbox.run(["go", "run", source, agent.socket], env=go).stdout)

    assert seen["product"] == "bindd"
    assert {"Acquire", "Release", "Place", "Status"} <= set(seen["interfaces"]["io.bindd.Agent"])
    assert "GetInfo" in seen["interfaces"]["org.varlink.service"]
    granted, refused, released = seen["answers"]
    assert (granted["cpus"], refused["error"], released["released"]) == (
        "0-2", "io.bindd.Agent.Busy", True)
    assert agent.jobs() == {}
