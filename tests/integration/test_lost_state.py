"""What the agent acknowledged holds, though its files are removed or its disk is full."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support.harness import needs_root, wait_until

HOST = "synthetic:pack:2 core:64 pu:2"
PERIOD = {"from": "+1h", "until": "+2h"}
LOSSES = {
    "the journal": lambda state: (state / "journal").unlink(),
    "the journal's text": lambda state: (state / "journal").write_text(""),
    "the journal's name": lambda state: put_in_place_of(state / "journal"),
    "the reservations": lambda state: (state / "reservations").unlink(),
    "the directory": shutil.rmtree,
    "the directory's name": lambda state: state.rename(state.with_name("moved")),
}


def put_in_place_of(file):
    backup = file.parent.with_name("backup")
    backup.touch()
    backup.rename(file)


def held(agent):
    status = agent.status()
    return {grant["job"]: grant["cpus"] for grant in status["jobs"] + status["reservations"]}


def after_a_kill(agent):
    agent.stop(signal.SIGKILL)
    agent.start()
    return held(agent)


@pytest.fixture
def agent(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.call("Acquire", job="earlier")
    agent.call("Reserve", job="course", **PERIOD)
    return agent


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method, period", [("Acquire", {}), ("Reserve", PERIOD)])
def test_a_later_grant_and_all_before_it_outlive_the_loss(agent, loss, method, period):
    before = held(agent)
    LOSSES[loss](agent.state_dir)
    later = agent.call(method, job="later", **period)["cpus"]
    assert after_a_kill(agent) == before | {"later": later} and len(before) == 2


@pytest.mark.parametrize("loss", LOSSES)
def test_an_idle_agent_puts_its_files_back(agent, loss):
    before = held(agent)
    LOSSES[loss](agent.state_dir)
    files = [agent.state_dir / name for name in ("journal", "reservations")]
    wait_until(lambda: all(file.exists() and file.stat().st_size for file in files))
    assert after_a_kill(agent) == before


def test_no_second_agent_starts_where_the_directory_was(agent):
    agent.process.send_signal(signal.SIGSTOP)
    shutil.rmtree(agent.state_dir)
    second = agent.sandbox.run([agent.sandbox.program("bindd"), "-topology", HOST, "-config",
                                agent.config, "-state_dir", agent.state_dir, "-socket", "other"],
                               expect=75)
    assert "another agent" in second.stderr


def test_a_socket_that_goes_with_the_directory_comes_back(sandbox):
    agent = sandbox.agent(topology=HOST, start=False)
    agent.socket = agent.state_dir / "bindd.sock"
    agent.start()
    agent.call("Acquire", job="a")
    shutil.rmtree(agent.state_dir)
    wait_until(lambda: "has made it again" in agent.log())
    assert list(held(agent)) == ["a"]


class SmallDisk:
    """An agent whose state is on a file system of 1 MiB, in a mount namespace of the test's own."""

    def __init__(self, sandbox):
        needs_root()
        self.agent = sandbox.agent(topology=HOST, start=False)
        state = self.agent.state_dir
        state.mkdir()
        holder = sandbox.launch(["unshare", "--mount", "sh", "-c",
                                 f"mount -t tmpfs -o size=1m small {state} && echo ok && exec cat"])
        assert holder.stdout.readline() == "ok\n", holder.stderr.read()
        self.enter = ["nsenter", "--mount", "--target", holder.pid]
        self.filler = Path(f"/proc/{holder.pid}/root{state}/filler")
        self.agent.start(self.enter)

    def fill(self):
        room = os.statvfs(self.filler.parent)
        with self.filler.open("ab") as filler:
            filler.write(bytes(room.f_bavail * room.f_frsize))

    def after_a_kill(self):
        self.agent.stop(signal.SIGKILL)
        self.agent.start(self.enter)
        return held(self.agent)


@pytest.mark.parametrize("room_is_made", [False, True])
def test_endings_hold_on_a_full_disk(sandbox, room_is_made):
    disk = SmallDisk(sandbox)
    agent, names = disk.agent, [f"{number:0255}" for number in range(200)]
    agent.call("Reserve", job="course", **PERIOD)
    for name in names:
        agent.call("Acquire", job=name, bunit="T")
    for name in ["course", *names[1:]]:
        disk.fill()
        assert agent.call("Release", job=name)["released"]
    if room_is_made:
        disk.filler.unlink()
    assert list(disk.after_a_kill()) == names[:1]


def test_a_change_that_a_full_disk_cannot_take_is_refused(sandbox):
    disk = SmallDisk(sandbox)
    agent, state = disk.agent, "held"
    agent.call("Acquire", job="a" * 255, bunit="T", slots=200)
    disk.fill()
    with agent.connect() as connection:
        for method in ["Suspend", "Resume"] * 1000:
            reply = connection.call(method, job="a" * 255)
            if "error" in reply:
                break
            state = reply["parameters"]["state"]
    assert "No space left" in reply["parameters"]["reason"]
    disk.after_a_kill()
    assert [job["state"] for job in agent.jobs().values()] == [state]
