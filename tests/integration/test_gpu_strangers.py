"""A GPU that is in use outside bindd, as a stand-in for nvidia-smi tells of it."""

import fcntl
import os

import pytest

from support.gpu_host import write_gpu_host
from support.harness import wait_until

PATIENCE_ENDED = "has not answered within two seconds"


class Driver:
    """nvidia-smi notes each call, waits for a lock, and prints a list."""

    def __init__(self, directory):
        self.calls, self.list = directory / "calls", directory / "list"
        self.calls.touch()
        self.list.touch()
        tool = directory / "nvidia-smi"
        tool.write_text(f'#!/bin/sh\necho "$@" >>{self.calls}\n'
                        f"exec flock {self.calls} cat {self.list}\n")
        tool.chmod(0o755)

    def shows(self, users):
        buses = (0x10, 0x11, 0x20, 0x21)
        self.list.write_text("".join(f"00000000:{buses[gpu]:02X}:00.0, {pid}\n"
                                     for gpu, pid in users))

    def asked(self):
        return self.calls.read_text().splitlines()


@pytest.fixture
def driver(sandbox):
    return Driver(sandbox.directory)


@pytest.fixture
def agent(sandbox, driver):
    host = write_gpu_host(sandbox.directory / "host.xml", gpus=2)
    agent = sandbox.agent(topology=host, start=False)
    agent.start(prefix=["env", f"PATH={sandbox.directory}:{os.environ['PATH']}"])
    return agent


def strangers(agent):
    """On a loaded machine the stand-in may be slower than the agent's patience."""
    def ask():
        answer = agent.call("GpuStrangers")
        return PATIENCE_ENDED not in answer.get("warning", "") and answer

    return wait_until(ask)


def test_it_is_granted_last_and_status_and_audit_name_the_process(sandbox, agent, driver):
    stranger = sandbox.launch(["sleep", "inf"])
    driver.shows([(0, stranger.pid), (2, stranger.pid), (1, 2**22 + 1), (3, "[N/A]")])
    assert len(strangers(agent)["strangers"]) == 2
    assert agent.json("place", "-bgpus", 2)["gpus"] == ["gpu:1", "gpu:3"]
    assert agent.json("place", "-bgpus", 3)["gpus"] == ["gpu:0", "gpu:1", "gpu:3"]
    assert len(agent.json("place", "-bgpus", "all")["gpus"]) == 4
    granted = [agent.json("acquire", "-job", job, "-bgpus", 1, "-uid", 4242) for job in "abc"]
    assert [grant["gpus"] for grant in granted] == [["gpu:1"], ["gpu:3"], ["gpu:0"]]
    assert granted[0]["gpu_enforcement"] == "variable"

    # A job's own process is no stranger.
    own = agent.job("-job", "d", "-bgpus", 1)
    driver.shows([(0, stranger.pid), (2, own.pid)])
    strangers(agent)
    assert agent.json("status")["gpu_strangers"] == [
        {"gpu": "gpu:0", "pid": stranger.pid, "holder": granted[2]["grant"]}]
    assert f"In use: process {stranger.pid} (sleep, of " in agent.ctl("status").stdout
    [finding] = agent.json("audit", expect=1)["findings"]
    assert (finding["kind"], finding["pid"]) == ("stranger", stranger.pid)
    assert finding["message"].endswith("uses gpu:0, which job c holds")
    agent.ctl("audit", "-ignore", "stranger")


def test_only_a_choice_of_gpus_asks_and_only_that_waits(agent, driver):
    agent.ctl("run", "-cores", 1, "true")
    agent.ctl("place", "-bgpus", "all")
    agent.ctl("place", "-source", "slurm", "-gpus", "gpu:0", "-bgpus", 1)
    agent.ctl("stats")
    assert driver.asked() == []

    with driver.calls.open() as lock, agent.connect() as waiting:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting.send("Acquire", job="gpu", bgpus=1)
        wait_until(driver.asked)
        assert agent.call("Acquire", job="cpu")["job"] == "cpu"
        assert waiting.receive()["parameters"]["gpus"]
        assert PATIENCE_ENDED in agent.json("status")["warnings"][0]
        assert driver.asked() == ["--query-compute-apps=gpu_bus_id,pid --format=csv,noheader"]
    assert strangers(agent) == {"strangers": []}


def test_a_tool_that_fails_is_quoted_and_refuses_no_job(agent, driver):
    driver.list.unlink()
    assert "No such file" in strangers(agent)["warning"]
    assert agent.json("acquire", "-job", "a", "-bgpus", 1)["gpus"] == ["gpu:0"]
