"""Today's agent opens what a release stored, whole."""

import os
import signal

import pytest

from support.gpu_host import write_gpu_host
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


def whole_history(agent):
    ended, start = [], {}
    while page := agent.call("History", **start)["jobs"]:
        ended += page
        start = {"before": page[-1]["grant"]}
    return ended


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


@pytest.mark.since("978f9a3")
def test_held_gpus_live_through_an_upgrade(release, sandbox):
    host = write_gpu_host(sandbox.directory / "host.xml", gpus=3)
    agent = sandbox.agent(topology=host, start=False)
    start_as_released(agent, release)
    agent.call("Acquire", job="given", source="slurm", gpus="gpu:5", implicit=True, counted=1)
    agent.call("Acquire", job="train", slots=2, bgpus=1)
    agent.call("Acquire", job="step", parent="train", bgpus=1)
    agent.call("Reserve", job="course", bgpus=1, **{"from": "now", "until": "+2h"})
    lingering = agent.job("-job", "lingering", "-bgpus", 1)
    agent.call("Release", job="lingering")
    held = {gpu for kind in ("jobs", "reservations") for grant in agent.status()[kind]
            for gpu in grant["gpus"]}
    assert len(held) == 5
    upgrade(agent)

    [last] = agent.call("Acquire", job="last", bgpus=1, bamount=1, bsoft=True)["gpus"]
    assert last not in held
    agent.ctl("acquire", "-job", "more", "-bgpus", 1, "-bamount", 1, "-bsoft", expect=75)
    freed = agent.jobs()["lingering"]["gpus"]
    assert finish(lingering) == 0
    assert agent.call("Acquire", job="more", bgpus=1, bamount=1, bsoft=True)["gpus"] == freed


@pytest.mark.since("978f9a3")
def test_a_resized_job_lives_through_an_upgrade(release, sandbox):
    agent = sandbox.agent(topology="SCCCC", start=False)
    start_as_released(agent, release)
    agent.call("Acquire", job="grown")
    agent.call("Resize", job="grown", bamount=3)
    upgrade(agent)
    assert agent.call("Resize", job="grown", bamount=2)["cpus"] == "0-1"


@pytest.mark.since("978f9a3")
def test_the_history_lives_through_an_upgrade(release, sandbox):
    host = write_gpu_host(sandbox.directory / "host.xml")
    agent = sandbox.agent(topology=host, start=False)
    start_as_released(agent, release)
    assert finish(agent.job("-job", "trained", "-slots", 2, "-bgpus", 1)) == 0
    # So many long ids fill the first file, which the agent then renames.
    for number in range(1500):
        job = f"{number:0>250}"
        agent.call("Acquire", job=job, source="pbs", uid=1000 + number % 3)
        agent.call("Release", job=job, source="pbs")
    before = whole_history(agent)
    assert len(before) == 1501 and before[-1]["command"] and len(before[-1]["gpus"]) == 2
    assert (agent.state_dir / "history.old").exists()
    upgrade(agent)

    assert finish(agent.job("-job", "after")) == 0
    newest, *after = whole_history(agent)
    assert newest["job"] == "after" and len(after) == len(before)
    for old, new in zip(before, after):
        assert {key: new.get(key) for key in old} == old
