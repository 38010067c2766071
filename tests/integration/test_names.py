"""Which binding an id leads to: nobody shares or ends a binding because of its name alone."""

import pytest

from support.harness import NOBODY, finish, read_line, wait_until

HOST = "S" + "C" * 12


def holders(agent):
    return {(job["job"], job["creator"]): job["cpus"] for job in agent.status()["jobs"]}


def test_runs_of_one_name_each_get_a_binding(sandbox):
    agent = sandbox.agent(topology="SCC")
    command = ["--", "sh", "-c", "echo $BINDD_JOB $BINDD_CPUS; exec cat"]
    runs = []
    for expected in ("sweep 0", "sweep.2 1"):
        runs.append(agent.spawn("run", "-job", "sweep", "-wait", *command))
        assert read_line(runs[-1]) == expected
    third = agent.spawn("run", "-job", "sweep", "-wait", *command)
    wait_until(lambda: agent.status()["waiters"])
    finish(runs[1])
    assert read_line(third) == "sweep.2 1"


@pytest.mark.parametrize("flags", [["-join"], ["-slot", 0]])
def test_a_run_shares_another_runs_binding_when_it_says_so(sandbox, flags):
    agent = sandbox.agent(topology=HOST)
    pids = sorted(agent.job("-job", "a", *flags).pid for _ in range(2))
    assert [job["pids"] for job in agent.status()["jobs"]] == [pids]


def test_a_run_joins_what_acquire_made_and_what_it_is_inside(sandbox):
    agent = sandbox.agent(topology=HOST)
    show = ["printenv", "BINDD_JOB"]
    agent.ctl("acquire", "-job", "held")
    assert agent.ctl("run", "-job", "held", "--", *show).stdout == "held\n"
    nested = ["bindctl", "run", "-job", "a", "--", *show]
    assert agent.ctl("run", "-job", "a", "--", *nested).stdout == "a\n"


def test_a_run_may_be_the_child_of_its_namesake(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.job("-job", "a", "-cores", 2)
    agent.job("-job", "a", "-parent", "a")
    assert agent.jobs()["a.2"]["parent"] == "a"


def test_what_cannot_have_a_binding_of_its_own_is_refused(sandbox):
    agent = sandbox.agent(topology=HOST)
    name = "x" * 255
    agent.job("-job", name)
    assert "too long" in agent.ctl("run", "-job", name, "--", "true", expect=64).stderr
    assert "run' has the id" in agent.ctl("acquire", "-job", name, expect=64).stderr
    assert "-job" in agent.ctl("run", "-join", "--", "true", expect=64).stderr


@pytest.mark.parametrize("flags", [[], ["-join"]])
def test_root_neither_joins_nor_ends_a_users_binding_by_its_id_alone(sandbox, flags):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("acquire", "-job", "theirs", "-uid", NOBODY)
    agent.ctl("acquire", "-job", "backup", "-parent", "theirs", uid=NOBODY)
    users = holders(agent)
    backup = agent.job("-job", "backup", "-cores", 8, *flags)
    assert holders(agent) == users | {("backup", 0): "1-8"}
    finish(backup)
    assert f"-creator {NOBODY}" in agent.ctl("release", "-job", "backup", "-force").stderr
    assert holders(agent) == users
    agent.ctl("release", "-job", "backup", "-creator", NOBODY)
    assert list(agent.jobs()) == ["theirs"]


def test_users_namesakes_cannot_make_roots_release_fail(sandbox):
    agent = sandbox.agent(topology=HOST, config={"allow_users": True})
    for user in (NOBODY, NOBODY - 1):
        agent.ctl("acquire", "-job", "42", uid=user)
    assert agent.json("release", "-job", "42")["state"] == "unknown"
    assert len(holders(agent)) == 2
