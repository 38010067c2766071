"""The SPANK plugin in a stand-in for Slurm. test_adapters.py has its cases, and the guest's slurm
suite runs it under the real thing."""

import json
import os
import re
import subprocess

import pytest

from support.gpu_host import write_gpu_host
from support.harness import cpu_set, require
from support.slurm_stepd import PLUGIN, StepDaemon

CONFIG = {"scheduler_cpu": "thread"}


def test_the_plugin_exports_only_spank_symbols():
    require(PLUGIN.exists(), "built without Slurm's headers")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", PLUGIN], text=True)
    others = {name for name in listing.split() if not name.startswith("slurm_spank_")}
    assert others == {"plugin_name", "plugin_type", "plugin_version", "spank_plugin_version"}
    assert "slurm_spank_init" in listing.split()


def test_the_file_says_which_release_of_slurm_it_suits():
    require(PLUGIN.exists(), "built without Slurm's headers")
    assert re.search(rb"spank_bindd is built for Slurm 2\d\.(02|05|11)\0", PLUGIN.read_bytes())


@pytest.mark.parametrize("roles", [("prolog", "extern"), ("extern", "prolog")], ids="-".join)
def test_the_prolog_and_the_extern_step_may_come_in_either_order(sandbox, roles):
    agent = sandbox.agent(config=CONFIG)
    daemon = StepDaemon(agent, "bunit=T")
    assert daemon.start_job(roles) == []
    assert cpu_set(daemon.script().stdout) == cpu_set(agent.jobs()["100"]["cpus"])
    daemon.run("epilog")
    assert not agent.jobs() and not list(daemon.records.iterdir())


def test_without_a_prolog_the_first_step_binds_the_job(sandbox):
    agent = sandbox.agent(config=CONFIG)
    daemon = StepDaemon(agent)
    daemon.variables["SLURM_SPANK_BINDD_REQUEST"] = "bunit=T,bstrategy=spread"
    daemon.start_job(["extern"])
    assert cpu_set(daemon.script().stdout) == cpu_set(agent.jobs()["100"]["cpus"])
    assert "bstrategy=spread" in agent.jobs()["100"]["binding"]


def test_a_job_without_an_extern_step_names_the_setting(sandbox):
    daemon = StepDaemon(sandbox.agent(config=CONFIG))
    daemon.start_job(["prolog"])
    assert "PrologFlags=Contain; the job runs unbound" in daemon.script().stderr
    daemon.variables["SLURM_SPANK_BINDD_REQUEST"] = "bunit=T"
    assert "PrologFlags=Contain" in daemon.script(expect=1).stderr


def test_a_job_that_runs_unbound_is_on_show_until_it_ends(sandbox):
    daemon = StepDaemon(sandbox.agent(config=CONFIG, start=False))
    daemon.start_job()
    shown = daemon.records / "100.unbound"
    assert "the job runs unbound" in shown.read_text() and shown.stat().st_mode & 0o777 == 0o644
    daemon.run("epilog")
    assert not shown.exists()


@pytest.mark.parametrize("chooser", [1, "1", 2, "2"], ids=repr)
def test_a_job_that_a_released_plugin_started_goes_on_after_an_upgrade(sandbox, chooser):
    """The first release stored a number, and the second a digit in quotes."""
    agent = sandbox.agent(config=CONFIG)
    agent_chose = int(chooser) == 1
    grant = agent.call("Acquire", job="100", source="slurm", bunit="T",
                       binstance="set" if agent_chose else "env")
    daemon = StepDaemon(agent)
    daemon.records.mkdir()
    (daemon.records / "100.json").write_text(json.dumps({
        "request": "", "cpus_per_node": "1", "gpus": "", "reservation": "", "tasks": 1,
        "restarts": 0, "decided": True, "chooser": chooser, "refusal": ""}))
    told = daemon.run("batch", "printenv", "BINDD_CPUS", "SGE_BINDING_INSTANCE").stdout
    assert told.split() == [grant["cpus"], "set"]
    # Where Slurm chose, a job without a request keeps Slurm's mask.
    expected = cpu_set(grant["cpus"]) if agent_chose else os.sched_getaffinity(0)
    assert cpu_set(daemon.script().stdout) == expected


def test_a_job_that_slurm_resumed_while_the_agent_was_down_keeps_its_cpus(sandbox):
    agent = sandbox.agent(topology="SCC", config=CONFIG)
    daemon = StepDaemon(agent)
    daemon.start_job()
    first = agent.jobs()["100"]["cpus"]
    agent.call("Release", job="100", source="slurm")
    agent.call("Acquire", job="99", source="slurm", cpus=first)
    agent.call("Suspend", job="99", source="slurm")
    (daemon.records / "100.json").rename(daemon.records / "99.json")
    daemon.start_job()
    jobs = agent.jobs()
    assert (jobs["99"]["state"], jobs["99"]["cpus"]) == ("held", first)
    assert jobs["100"]["cpus"] not in ("", first)


@pytest.mark.parametrize("cause", ["no free CPU", "a fault in the job's facts"])
def test_a_job_that_runs_unbound_holds_its_gpus_and_its_steps_can_have_them(sandbox, cause):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"), config=CONFIG)
    agent.call("Acquire", job="outside", bunit="T", bamount="all")
    daemon = StepDaemon(agent)
    daemon.variables["SLURM_JOB_GPUS"] = "1"
    if cause != "no free CPU":
        daemon.variables["SLURM_JOB_CPUS_PER_NODE"] = ""
    daemon.start_job()
    assert "the job runs unbound" in daemon.script().stderr
    assert agent.jobs()["100"]["gpus"] == ["gpu:1"]
    agent.call("Release", job="outside")
    step = agent.call("Acquire", job="100.0", source="slurm-step", gpus="gpu:1", bgpus="all")
    assert step["gpus"] == ["gpu:1"]
    daemon.run("epilog")
    assert list(agent.jobs()) == ["100.0"]


def test_a_job_that_slurm_gave_no_gpu_can_take_none(sandbox):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"), config=CONFIG)
    note, action = StepDaemon(agent, "bunit=T,bgpus=1").start_job()
    assert "never" in note and "GPU" in note and action == "requeue"
