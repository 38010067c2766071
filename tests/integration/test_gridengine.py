"""The Grid Engine adapter under stand-ins for the releases that tests/system/gridengine lacks."""

import os
import signal
from pathlib import Path

import pytest

from support.gpu_host import write_gpu_host
from support.harness import cpu_set, finish, read_line
from support.shepherd import RELEASES, Shepherd

HOST = "NS" + "C" * 72


def running(shepherd):
    """The job, with the CPUs that it reports, and its binding if it has one."""
    job = shepherd.launch()
    job.cpus = cpu_set(read_line(job))
    assert job.cpus, job.stderr.read()
    return job, shepherd.agent.jobs().get("7.1") if shepherd.agent.process else None


@pytest.mark.parametrize("release", RELEASES)
def test_a_job_that_its_scheduler_does_not_bind_gets_its_request_and_time_limit(sandbox, release):
    shepherd = Shepherd(sandbox.agent(config={"scheduler_cpu": "thread"}), release)
    shepherd.write_spool({"BINDD_REQUEST": "bunit=T"})
    job, grant = running(shepherd)
    assert job.cpus == cpu_set(grant["cpus"]) and len(job.cpus) == 1
    assert grant["ends"] - grant["since"] == 1200


@pytest.mark.parametrize("mask, cpus", [
    ("0x0000000c", "2-3"), ("0x00000001,0x0", "32"), ("0x00000001,,0x00000003", "0-1,64")])
def test_the_cpus_that_9_1_chose_are_recorded_whatever_the_slots(sandbox, mask, cpus):
    shepherd = Shepherd(sandbox.agent(topology=HOST), "9.1")
    shepherd.write_spool({}, binding_instance="set", binding_cpuset=mask)
    _, grant = running(shepherd)
    assert grant["cpus"] == shepherd.variables()["BINDD_CPUS"] == cpus
    assert shepherd.variables()["SGE_BINDING_INSTANCE"] == "set"


def test_a_binding_that_9_1_leaves_to_the_job_is_not_enforced(sandbox):
    shepherd = Shepherd(sandbox.agent(), "9.1")
    cpu = max(os.sched_getaffinity(0))
    words = ",".join([f"{1 << cpu % 32:#010x}"] + ["0x0"] * (cpu // 32))
    shepherd.write_spool({}, binding_instance="env", binding_cpuset=words)
    job, grant = running(shepherd)
    assert (job.cpus, grant["cpus"]) == (os.sched_getaffinity(0), str(cpu))
    assert shepherd.variables()["SGE_BINDING_INSTANCE"] == "env"


def test_without_the_agent_a_job_keeps_what_9_1_told_it(sandbox):
    shepherd = Shepherd(sandbox.agent(start=False), "9.1")
    shepherd.write_spool({"SGE_BINDING_CPUSET": "0x00000003", "BINDD_CPUS": "9"},
                         binding_instance="set", binding_cpuset="0x00000003")
    running(shepherd)
    assert shepherd.variables()["SGE_BINDING_CPUSET"] == "0x00000003"
    assert "BINDD_CPUS" not in shepherd.variables()


@pytest.mark.parametrize("is_stopped, state, cpus", [
    (False, "held", "1"), (True, "suspended", "0")])
def test_a_job_gets_lent_cpus_only_while_their_owner_is_stopped(sandbox, is_stopped, state, cpus):
    agent = sandbox.agent(topology=HOST)
    shepherd = Shepherd(agent)
    shepherd.write_spool({})
    for event in ("start", "suspend"):
        agent.ctl("hook", event, "-source", "gridengine", "-job", "6.1", "-counted", 1)
    owner = sandbox.launch(["cat"])
    (shepherd.spool.parent / "6.1").mkdir()
    (shepherd.spool.parent / "6.1/job_pid").write_text(f"{owner.pid}\n")
    if is_stopped:
        owner.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, owner.pid, os.WSTOPPED)
    assert running(shepherd)[1]["cpus"] == cpus
    assert agent.jobs()["6.1"]["state"] == state


def test_a_shepherd_that_9_1_tracks_by_systemd_stays_in_its_cgroup(sandbox):
    shepherd = Shepherd(sandbox.agent(enforce="cgroup", config={"scheduler_cpu": "thread"}), "9.1")
    shepherd.write_spool({}, enable_systemd=1)
    job, grant = running(shepherd)
    assert job.cpus == cpu_set(grant["cpus"])
    assert Path(f"/proc/{job.pid}/cgroup").read_text() == Path("/proc/self/cgroup").read_text()


@pytest.mark.parametrize("variables", [
    {"SGE_HGR_gpu": "gpu5 gpu6"}, {"CUDA_VISIBLE_DEVICES": "5,6"},
    {"SGE_HGR_NVIDIA_GPUS": "5 6", "SGE_HGR_gpu_memory": "1.000000", "CUDA_VISIBLE_DEVICES": "0"}])
def test_a_job_holds_the_gpus_that_it_was_given(sandbox, variables):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"))
    shepherd = Shepherd(agent, "9.0")
    shepherd.write_spool(variables)
    assert running(shepherd)[1]["gpus"] == ["gpu:5", "gpu:6"]
    assert variables.items() <= shepherd.variables().items()
    agent.ctl("acquire", "-job", "other", "-bgpus", 7, expect=75)


@pytest.mark.parametrize("release, forged", [
    ("8.1.9", "binding_cpuset=0xff\nbinding_instance=set"), ("9.1", "binding_cpuset=0xff"),
    ("9.1", "binding=linear:8"), ("9.0", "host_slots=8")])
def test_a_jobs_arguments_cannot_forge_its_share(sandbox, release, forged):
    shepherd = Shepherd(sandbox.agent(topology=HOST), release)
    shepherd.write_spool({"BINDD_REQUEST": "bunit=C"}, arguments=f"x\n{forged}")
    job = shepherd.launch()
    assert (read_line(job), finish(job)) == ("", 99)
    assert "the job's spool has" in job.stderr.read()
