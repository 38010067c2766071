"""The classic prologue and epilogue, and the starter as a job wrapper, with a real agent."""

import os
import time

import pytest

from support.adapters import install_adapters
from support.harness import NOBODY, REPORT_AND_STAY, cpu_set, finish, read_line, wait_until
from support.pbs_mom import HERE, USER, MomPriv

THREADS = {"scheduler_cpu": "thread", "default_unit": "T"}


@pytest.fixture
def mom(sandbox):
    return MomPriv(sandbox.agent(topology="NSXCCCCXCCCC"))


def test_a_pbs_job_holds_its_share_from_prologue_to_epilogue(mom):
    mom.describe({
        "exec_host": f"{HERE}/0*4+other/0*4+{HERE}/1*2", "Resource_List.walltime": "48:00:00",
        "Resource_List.select": "2:ncpus=4:mpiprocs=2+1:ncpus=2",
        "Resource_List.binding": '"bamount=2,bstrategy=pack"'})
    assert "NSxccccXccCC CPUs 0-5" in mom.run("prologue")
    grant = mom.agent.jobs()["1.server"]
    assert grant["slots"] == ["0-1", "2-3", "4-5"]
    assert grant["ends"] - time.time() > 47 * 3600
    mom.run("epilogue")
    assert not mom.agent.jobs()


def test_a_torque_job_has_a_slot_for_each_processor_and_names_its_gpus(mom):
    job = {"exec_host": f"other/0-7+{HERE}/0-1,5", "exec_gpus": f"other-gpu/0+{HERE}-gpu/2"}
    mom.describe(job | {"Variable_List": "PBS_O_HOME=/,BINDD_REQUEST=bnear=auto,A=b"})
    assert "gpu:2" in mom.run("prologue.parallel", expect=2)  # this host has no GPU
    mom.describe(job | {"Variable_List": "PBS_O_HOME=/,BINDD_REQUEST=bunit=C;allowed=4\\,6-7,A=b"})
    mom.run("prologue.parallel")
    assert mom.agent.jobs()["1.server"]["slots"] == ["4", "6", "7"]


@pytest.mark.parametrize("binding, runs, status, said", [
    ("bunit=E", 3, 2, "requeued"), ("bunit=E", 4, 1, "not requeued"), ("bunit=Q", 1, 1, "'Q'")])
def test_a_refusal_requeues_and_then_aborts(mom, binding, runs, status, said):
    mom.describe({"exec_host": f"{HERE}/0", "Resource_List.binding": binding, "run_count": runs})
    assert said in mom.run("prologue", expect=status)


def test_a_job_runs_unbound_if_the_server_does_not_answer(mom):
    assert "cannot ask the server" in mom.run("prologue")
    assert not mom.agent.jobs()


def test_requeues_end_even_if_the_server_does_not_answer(sandbox):
    adapters = {"when_unreachable": "fail", "max_requeues": 2}
    mom = MomPriv(sandbox.agent(topology="SCC", config={"adapters": adapters}))
    for status in (2, 2, 1):
        mom.run("prologue", expect=status)


def test_a_request_is_not_dropped_if_pbs_has_another_name_for_the_host(mom):
    mom.describe({"exec_host": "alias/0*2", "Resource_List.binding": "bamount=2"})
    assert "not in exec_host" in mom.run("prologue", expect=2)


def test_the_prologue_binds_the_copy_of_the_mom_that_becomes_the_job(sandbox):
    mom = MomPriv(sandbox.agent(config=THREADS))
    mom.describe({"exec_host": f"{HERE}/0"})
    job = sandbox.launch(["sh", "-c", f'({mom.agent.directory}/prologue 1.server {USER} users; '
                          'exec "$@"); true', "mom", *REPORT_AND_STAY])
    assert cpu_set(read_line(job)) == cpu_set(mom.agent.jobs()["1.server"]["cpus"])
    assert os.sched_getaffinity(job.pid) == os.sched_getaffinity(0)


def test_the_starter_joins_the_prologues_binding_under_torque(sandbox):
    mom = MomPriv(sandbox.agent(config=THREADS))
    mom.describe({"exec_host": f"{HERE}/0"})
    mom.run("prologue.parallel")
    cpus = mom.agent.jobs()["1.server"]["cpus"]
    task = sandbox.run([mom.home / "starter", "sh", "-c", 'echo $BINDD_CPUS; exec "$@"', "sh",
                        *REPORT_AND_STAY], env={"PBS_JOBID": "1.server", "BINDD_CPUS": "99"})
    assert task.stdout.split() == [cpus, cpus]


def test_the_starter_wraps_a_job_under_lsf(sandbox):
    agent = sandbox.agent(config=THREADS | {"allow_users": True})
    starter = install_adapters(agent) / "starter"
    lsf = {"LSB_MCPU_HOSTS": f"other 8 {HERE} 1"}
    job = sandbox.launch([starter, *REPORT_AND_STAY], env=lsf)
    assert cpu_set(read_line(job)) == cpu_set(agent.jobs()[f"wrapped-{job.pid}"]["cpus"])
    finish(job)
    wait_until(lambda: not agent.jobs())
    refused = sandbox.run([starter, "echo", "ran"], env=lsf | {"BINDD_REQUEST": "bamount=9999"},
                          expect=65)
    assert not refused.stdout and "never: " in refused.stderr


def test_a_wrapped_job_without_a_request_runs_untouched_where_it_cannot_be_bound(sandbox):
    starter = install_adapters(sandbox.agent(config=THREADS)) / "starter"
    done = sandbox.run([starter, "sh", "-c", 'printf "%s|" "$@" "$BINDD_CPUS"; exit 3', "sh",
                        "a  b", "*", ""], env={"BINDD_CPUS": "99"}, uid=NOBODY, expect=3)
    assert done.stdout == "a  b|*|||"
    assert "allow_users" in done.stderr


def test_gpus_are_found_by_index_and_by_uuid(sandbox, monkeypatch):
    monkeypatch.syspath_prepend(install_adapters(sandbox.agent(start=False)))
    from bindd_adapter import gpu_names
    gpu = sandbox.directory / "gpus/0000:3b:00.0"
    gpu.mkdir(parents=True)
    (gpu / "information").write_text("Model: \t\t Some GPU\nGPU UUID: \t GPU-12ab\n")
    assert gpu_names("GPU-12ab,1 gpu2,GPU-gone", str(gpu.parent)) == "0000:3b:00.0,gpu:1,gpu:2"
    assert gpu_names("NoDevFiles", str(gpu.parent)) is None
