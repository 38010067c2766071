"""A node's life with the RPMs. Debian's rpm installs them, and knows of no other package."""

from node import agent_pid, job, run, status, systemctl
from support.harness import BUILD, wait_until


def package(name):
    packages = list((BUILD / "packages").glob(f"{name}-[0-9]*.rpm"))
    assert len(packages) == 1, "run scripts/package rpm first"
    return packages[0]


def test_a_job_stays_bound_through_upgrade_and_removal():
    run("rpm", "--install", "--nodeps", package("bindd"))
    systemctl("enable --now bindd")
    running = job("-job long -allowed 2-3")
    grant, first_agent = status(job="long"), agent_pid()
    assert grant["enforcement"] == "cgroup"

    run("rpm", "--reinstall", "--nodeps", package("bindd"))
    assert status(job="long") == grant
    assert agent_pid() != first_agent

    run("rpm", "--erase", "bindd")
    assert agent_pid() == 0
    assert running.answers() and running.reach() == {2, 3}

    run("rpm", "--install", "--nodeps", package("bindd"))
    systemctl("enable --now bindd")
    assert status(job="long") == grant
    running.end()
    wait_until(lambda: not status()["jobs"])
    run("rpm", "--erase", "bindd")


def test_the_slurm_plugin_requires_the_release_that_it_was_built_for():
    year, month = run("dpkg-query", "--show", "slurmd").split()[1].split(".")[:2]
    assert (f"(slurm >= {year}.{month} with slurm < {year}.{int(month) + 1:02})"
            in run("rpm", "--query", "--requires", package("bindd-slurm")).splitlines())
