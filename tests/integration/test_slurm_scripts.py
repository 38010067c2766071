"""What Slurm's Prolog and TaskProlog decide, with a real agent and stand-ins for Slurm's commands.

tests/system/slurm runs them under Slurm itself.
"""

import json

import pytest

from support.gpu_host import write_gpu_host
from support.slurm_node import Node


def node_of(sandbox, **config):
    return Node(sandbox.agent(topology="SCCCC", config=config))


def test_a_refused_task_of_an_array_is_requeued_alone(sandbox):
    note, requeue = node_of(sandbox).prolog(
        "bunit=E", SLURM_ARRAY_JOB_ID=100, SLURM_ARRAY_TASK_ID=9)
    assert note.startswith("update JobId=100_9 ") and requeue == "requeue 100_9"


@pytest.mark.parametrize("request_word", ["", "walltime=60", "bamount=2,walltime=60"])
def test_slurms_time_limit_is_the_walltime(sandbox, request_word):
    node = node_of(sandbox)
    assert node.prolog(request_word) == []
    grant = node.agent.jobs()["100"]
    assert grant["ends"] - grant["since"] == 24 * 3600


def test_an_observing_site_lets_a_malformed_request_run(sandbox):
    node = node_of(sandbox, observe=True)
    assert node.prolog("bunit=Q") == []
    assert "INSTANCE=NONE" in node.task()


def test_a_request_is_not_dropped_if_slurm_does_not_answer(sandbox):
    (sandbox.directory / "down").touch()
    assert node_of(sandbox).prolog("bunit=C")[1] == "requeue 100"


def test_a_request_is_not_dropped_if_slurm_skips_the_prolog(sandbox):
    assert "no Prolog" in node_of(sandbox).task(expect=1)


@pytest.mark.parametrize("policy, request_word, status", [
    ("by_request", "bunit=C", 1), ("by_request", "", 0), ("run", "bunit=C", 0), ("fail", "", 1)])
def test_the_site_decides_about_a_task_without_the_agent(sandbox, policy, request_word, status):
    node = node_of(sandbox)
    node.prolog(request_word)
    node.agent.stop()
    node.agent.config.write_text(json.dumps({"adapters": {"when_unreachable": policy}}))
    node.task(expect=status)


@pytest.mark.parametrize("comment", [
    r"bnear=x\nparent\0757", r"bunit=C\c", "bunit=C\nexport LD_PRELOAD=x", "$(touch made)", "-e *"])
def test_a_users_comment_stays_text(sandbox, comment):
    node = node_of(sandbox)
    node.agent.ctl("acquire", "-job", 7, "-source", "slurm", "-bamount", 2)
    note = node.prolog(comment)[0]
    assert note.startswith("update JobId=100 AdminComment=bindd: node1: ")
    [line] = node.task(expect=1).splitlines()
    assert line.startswith("print bindd: node1: ")
    assert list(node.agent.jobs()) == ["7"] and not (sandbox.directory / "made").exists()


@pytest.mark.parametrize("request_word", ["", "bunit=C,slots=2"])
def test_a_step_gets_a_slot_for_each_task_or_else_shares_its_job(sandbox, request_word):
    node = node_of(sandbox)
    node.prolog(request_word)
    step = {"SLURM_GTIDS": "0,1", "SLURM_CPUS_ON_NODE": 2, "SLURM_LOCALID": 1}
    assert "export BINDD_CPUS=1\n" in node.task(step=0, **step)
    shared = node.task(step=1, **step)
    assert "export BINDD_CPUS=0-1\n" in shared and "export BINDD_JOB=100\n" in shared
    node.run("slurm-epilog")
    assert not node.agent.jobs()


def test_a_job_gets_the_cpus_of_one_that_slurm_suspended_and_gives_them_back(sandbox):
    node = node_of(sandbox)
    node.agent.ctl("acquire", "-job", 99, "-source", "slurm", "-bamount", 4)
    (node.files / "jobs").write_text("99 SUSPENDED\n100 RUNNING\n")
    assert node.prolog("bamount=2") == []
    (node.files / "jobs").write_text("99 RUNNING\n")
    assert node.run("slurm-reconcile", "-grace", 0) == "released 100\nresumed 99\n"
    assert node.agent.free() == set()


def test_a_user_is_told_that_a_request_is_ignored_where_slurm_chooses(sandbox):
    node = node_of(sandbox)
    (node.files / "slurm.conf").write_text("TaskPlugin = task/affinity\n")
    assert node.prolog("bunit=C") == [] and not node.agent.jobs()
    assert "print bindd: node1: Slurm chooses" in node.task()


@pytest.mark.parametrize("task_plugin", ["none", "affinity"])
def test_a_job_holds_its_gpus_whoever_chooses_its_cpus(sandbox, task_plugin):
    node = Node(sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml")))
    (node.files / "slurm.conf").write_text(f"TaskPlugin = task/{task_plugin}\n")
    assert node.prolog("", SLURM_JOB_GPUS="1") == []
    assert node.agent.jobs()["100"]["gpus"] == ["gpu:1"]
    node.run("slurm-epilog")
    assert not node.agent.jobs()


@pytest.mark.parametrize("cpus, tasks, slots", [("4,2", 5, 3), ("2,4", 5, 2), ("4(x2)", 6, 3)])
def test_a_request_counts_for_the_tasks_that_slurm_deals_to_this_node(sandbox, cpus, tasks, slots):
    node = node_of(sandbox)
    assert node.prolog("bunit=C", SLURM_JOB_CPUS_PER_NODE=cpus, SLURM_JOB_NTASKS=tasks) == []
    assert len(node.agent.jobs()["100"]["slots"]) == slots
