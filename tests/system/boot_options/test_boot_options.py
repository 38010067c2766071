"""A kernel that starts with two of its eight CPUs online, and isolates the last four."""

from node import NEVER, agent_pid, call, clear_jobs, ctl, job, set_online, status
from support.harness import wait_until


def bring_all_online():
    set_online(range(2, 8), True)
    wait_until(lambda: status()["withheld"] == "4-7" and len(call("Topology")["cpus"]) == 8)


def test_cpus_that_come_online_for_the_first_time_are_granted():
    agent, early = agent_pid(), job("-job early")
    assert call("Topology")["cpus"] == [0, 1]
    ctl("place -bamount 2", code=NEVER)
    bring_all_online()
    assert job("-bunit C").reach() == {2, 3}
    assert early.reach() == {0, 1}
    assert status(job="early")["cpus"] == "0-1"
    assert agent_pid() == agent
    clear_jobs()


def test_isolated_cpus_are_withheld_and_named():
    bring_all_online()
    reason = ctl("acquire -job wide -bunit T -bamount 6", code=NEVER)["reason"]
    assert "isolated" in reason and "4-7" in reason
    assert job("-bunit T -bamount 4").reach() == {0, 1, 2, 3}
    clear_jobs()
