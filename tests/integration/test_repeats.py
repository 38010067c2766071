"""A call whose answer is lost with the agent has its effect once, though bindctl sends it again."""

import shutil
import signal

import pytest

from support.harness import PATIENCE, REPORT_AND_STAY, finish, read_line, require

HOST = "SCCCC"


def lose_the_answer(agent, *arguments):
    """Starts bindctl, kills the agent as it begins to answer, and starts the agent again."""
    require(shutil.which("strace"), "needs strace")
    tracer = agent.sandbox.launch(["strace", "-o", "/dev/null", "-p", agent.process.pid,
                                   "-e", "inject=sendto:signal=KILL:when=1"])
    greeting = tracer.stderr.readline()
    require("attached" in greeting, f"strace cannot attach: {greeting}")
    client = agent.spawn("-deadline", PATIENCE, *arguments)
    assert agent.process.wait(PATIENCE) == -signal.SIGKILL
    agent.start()
    return client


@pytest.mark.parametrize("flags", [[], ["-wait", "-bamount", 4], ["-job", "named"]])
def test_a_run_makes_one_binding(sandbox, flags):
    agent = sandbox.agent(topology=HOST)
    job = lose_the_answer(agent, "run", *flags, "--", *REPORT_AND_STAY)
    assert read_line(job)
    [grant] = agent.status()["jobs"]
    assert (grant["grant"], grant["pids"]) == (1, [job.pid])
    assert finish(job) == 0 and not agent.jobs()


@pytest.mark.parametrize("lingers", [False, True])
def test_a_release_ends_one_job(sandbox, lingers):
    agent = sandbox.agent(topology=HOST)
    agent.job("-job", "42") if lingers else agent.ctl("acquire", "-job", "42")
    agent.ctl("acquire", "-job", "42", "-source", "slurm")
    assert lose_the_answer(agent, "release", "-job", "42", "-force").wait(PATIENCE) == 0
    assert [(job["source"], job["state"]) for job in agent.status()["jobs"]] == [("slurm", "held")]


def test_a_reservation_is_made_once(sandbox):
    agent = sandbox.agent(topology=HOST)
    client = lose_the_answer(agent, "reserve", "-job", "r", "-from", "+1h", "-until", "+2h")
    assert client.wait(PATIENCE) == 0
    assert [reservation["grant"] for reservation in agent.status()["reservations"]] == [1]
