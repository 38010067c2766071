"""An agent that systemd does not run, below a cgroup that it is given, as in a container."""

import os
import shutil
from pathlib import Path

import pytest

from node import ALL_CPUS, UNIFIED, cpuset_path
from support.harness import Agent, Sandbox


@pytest.fixture
def sandbox():
    with Sandbox() as sandbox:
        sandbox.programs = sandbox.directory
        for name in ("bindd", "bindctl"):
            (sandbox.directory / name).symlink_to(Path(shutil.which(name)))
        yield sandbox


def agent_below(sandbox, root, enforce):
    return Agent(sandbox, enforce, ["-enforce", enforce, "-cgroup_root", root], {})


def test_jobs_are_confined_below_the_given_root(sandbox):
    agent = sandbox.agent(enforce="cgroup")
    running = agent.job("-job", "contained", "-allowed", "4-5")
    assert cpuset_path(running.pid).startswith(f"/{sandbox.cgroups[0].name}/")
    agent.stop()
    agent.start()
    os.sched_setaffinity(running.pid, ALL_CPUS)
    assert os.sched_getaffinity(running.pid) == {4, 5}
    assert agent.jobs()["contained"]["enforcement"] == "cgroup"


def test_a_root_that_lacks_granted_cpus_is_never_reported_as_cgroup(sandbox):
    agent = sandbox.agent(enforce="auto")
    (sandbox.cgroups[0] / "cpuset.cpus").write_text("0-3")
    running = agent.job("-job", "outside", "-allowed", "4-5")
    grant = agent.jobs()["outside"]
    assert (grant["enforcement"], running.cpus) == ("affinity", {4, 5})
    assert "cpuset.cpus" in " ".join(grant["warnings"])


def test_a_root_without_cpuset_is_never_reported_as_cgroup(sandbox):
    if UNIFIED:
        root = sandbox.cpuset("parent") / "bare"
    else:
        root = Path("/sys/fs/cgroup/pids/bare")
        sandbox.cgroups.append(root)
    root.mkdir()

    strict = agent_below(sandbox, root, "cgroup")
    with pytest.raises(AssertionError, match="the agent exited"):
        strict.start()
    assert ("cgroup.subtree_control" if UNIFIED else "cpuset") in strict.log()

    lenient = agent_below(sandbox, root, "auto")
    lenient.start()
    assert lenient.job("-job", "weak").cpus == {0, 1}
    assert lenient.jobs()["weak"]["enforcement"] == "affinity"
    assert "cpuset" in " ".join(lenient.status()["warnings"])
