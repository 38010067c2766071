"""CPUs come and go under running jobs, and the agent follows with no restart."""

import pytest

from node import BUSY, NEVER, agent_pid, ctl, job, set_online, set_smt, status
from support.harness import cpu_set, wait_until


@pytest.fixture(autouse=True)
def no_restart():
    before = agent_pid()
    yield
    assert agent_pid() == before


def wait_for_withheld(expected):
    wait_until(lambda: status()["withheld"] == expected)


def warnings_of(name):
    return " ".join(status(job=name).get("warnings", []))


def test_a_socket_goes_offline_and_returns(hotplug):
    first = job("-bunit S")
    set_online({4, 5, 6, 7}, False)
    wait_for_withheld("4-7")
    assert "offline" in ctl("acquire -job second -bunit S", code=BUSY)["reason"]
    assert "offline" in ctl("acquire -job second -bunit S -bamount 2", code=NEVER)["reason"]
    set_online({4, 5, 6, 7}, True)
    wait_for_withheld("")
    assert job("-bunit S").reach() == {4, 5, 6, 7}
    assert first.reach() == {0, 1, 2, 3}


def test_a_job_keeps_its_core_while_smt_is_off(hotplug):
    holder = job("-job holder -allowed 2-3")
    set_smt("off")
    wait_until(lambda: status()["offline"] == "1,3,5,7")
    assert holder.mask() == {2}
    assert "offline" in warnings_of("holder")
    set_smt("on")
    wait_until(lambda: holder.mask() == {2, 3})
    wait_for_withheld("")
    assert status()["free"] == "0-1,4-7"
    assert "offline" not in warnings_of("holder")


def test_a_job_whose_cpus_all_went_offline_gets_them_back(hotplug):
    holder = job("-job holder -allowed 6-7")
    set_online({6, 7}, False)
    wait_until(lambda: "offline" in warnings_of("holder"))
    assert holder.answers()
    set_online({6, 7}, True)
    wait_until(lambda: holder.mask() == {6, 7})
    assert holder.reach() == {6, 7}
    assert status()["free"] == "0-5"


def test_reserved_cpus_change_under_a_job(configure):
    holder = job("-job holder -bunit S")
    configure(reserved_cpus="0,4")
    assert "reserved" in warnings_of("holder")
    assert holder.reach() == {0, 1, 2, 3}
    assert job("-bunit C").mask() == {6, 7}
    holder.end()
    wait_until(lambda: cpu_set(status()["free"]) == {2, 3})
    configure()
    assert status()["free"] == "0-5"
