"""Steering as docs/steering.md sets it up, with its units under systemd and real CPUs."""

import os
import re
import textwrap
from pathlib import Path

import pytest

import cluster
from cluster import Job, wait_until
from node import ctl, run, systemctl

PAGE = Path(os.environ["BINDD_SOURCE"], "docs/steering.md").read_text()
SURVEY = Path("/var/lib/bindd-slurm/survey")


def block_of_page(language):
    block = re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]
    return textwrap.dedent(block).replace("/usr/share", "/usr/local/share")


def published_sockets():
    found = re.search(r'"bindd_S":(\d+)', run("scontrol", "show", "node", "node1"))
    return found and found[1]


@pytest.fixture
def steered(mode, running):
    running.clear()
    (cluster.ETC / "job_submit.lua").write_text(block_of_page("lua"))
    old = re.search(r"SchedulerParameters=(.*)", (cluster.ETC / "slurm.conf").read_text())[1]
    cluster.set_in_slurm_conf(
        JobSubmitPlugins="lua",
        SchedulerParameters=f"{old},extra_constraints,ignore_prefer_validation")
    systemctl("restart slurmctld")
    cluster.wait_for_nodes()
    run("sh", "-ec", block_of_page("sh"))
    yield
    systemctl("disable --now bindd-slurm-publisher.service bindd-slurm-survey.timer")
    (cluster.RECORDS / "publisher.sock").unlink()


@pytest.mark.modes("steered")
def test_a_job_waits_for_its_socket_without_a_refusal_and_a_stopped_publisher_withdraws(steered):
    ctl("acquire -job outside -cpus 0,4")
    wait_until(lambda: published_sockets() == "0")
    systemctl("restart bindd-slurm-survey.service")
    assert "S=2x4" in SURVEY.read_text()

    job = Job("--bunit S", "report job")
    wait_until(lambda: job.field("Reason") == "Constraints")
    ctl("release -job outside")
    assert job.report("job")["mask"] == {0, 1, 2, 3}
    assert (job.field("NumCPUs"), job.field("Restarts")) == ("4", "0")
    job.finished()

    wait_until(lambda: published_sockets() == "2")
    systemctl("stop bindd-slurm-publisher.service")
    assert published_sockets() is None
