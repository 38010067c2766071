"""Today's agent opens what a release stored, whole."""

import os
import signal

from support.harness import BUILD, finish, needs_cpus, wait_until


def start_as_released(agent, release):
    agent.sandbox.programs = release / "released"
    agent.start()
    agent.sandbox.programs = BUILD


def upgrade(agent):
    """Kills the released agent, and checks that today's says of each binding what it said."""
    before = agent.status()
    agent.stop(signal.SIGKILL)
    for _ in ("from the release's files", "from the files as it rewrote them"):
        agent.start()
        after = agent.status()
        for kind in ("jobs", "reservations"):
            assert len(after[kind]) == len(before[kind])
            for old, new in zip(before[kind], after[kind]):
                assert abs(old.get("ends", 0) - new.get("ends", 0)) <= 1
                assert all(new.get(key) == old[key] for key in old.keys() - {"ends"}), (old, new)
        assert after["free"] == before["free"] and "damaged" not in agent.log()
        agent.stop(signal.SIGKILL)
    agent.start()


def test_a_confined_job_lives_through_an_upgrade(release, sandbox):
    needs_cpus(2)
    agent = sandbox.agent(enforce="cgroup", start=False)
    start_as_released(agent, release)
    job = agent.job("-job", "live", "-bunit", "T")
    upgrade(agent)

    assert agent.jobs()["live"]["enforcement"] == "cgroup"
    os.sched_setaffinity(job.pid, os.sched_getaffinity(0))
    assert os.sched_getaffinity(job.pid) == job.cpus
    assert finish(job) == 0
    wait_until(lambda: job.cpus <= agent.free())


def test_every_kind_of_binding_lives_through_an_upgrade(release, sandbox):
    agent = sandbox.agent(topology="NSXCCCCXCCCCNSXCCCCXCCCC", start=False,
                          config={"defaults": {"bstrategy": "tight"}})
    start_as_released(agent, release)
    agent.call("Reserve", job="now", bamount=2, users=[7], **{"from": "now", "until": "+2h"})
    agent.call("Reserve", job="later", bamount=2, **{"from": "+3h", "until": "+4h"})
    agent.call("Acquire", job="guest", parent="now", uid=7)
    request = dict(job="42", source="pbs", uid=7, attempt=2, slots=2, bmem="interleave",
                   counted=2, walltime="1h", ttl=7200)
    first = agent.call("Acquire", **request)
    agent.call("Acquire", job="step", parent="42", pid=os.getpid())
    agent.call("Acquire", job="chosen", cpus="15", overlap=True)
    agent.call("Acquire", job="unbound", implicit=True, counted=99)
    agent.call("Acquire", job="parent", bamount=2)
    agent.call("Acquire", job="child", parent="parent")
    agent.call("Suspend", job="parent")
    lingering = agent.job("-job", "lingering")
    agent.call("Release", job="lingering")
    upgrade(agent)

    assert agent.call("Acquire", **request)["grant"] == first["grant"]
    agent.call("Resume", job="parent")
    assert agent.jobs()["child"]["state"] == "held"
    assert finish(lingering) == 0
    wait_until(lambda: "lingering" not in agent.jobs())
