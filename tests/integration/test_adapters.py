"""Every adapter against the one table of cases, on this host's real CPUs.

Each function starts a job as its scheduler would, and gives the action that the scheduler saw, what
the user was told, and the CPUs that the job reports.
"""

import os
from pathlib import Path

import pytest

from support.adapter_cases import CASES, arranged, check
from support.adapters import install_adapters
from support.harness import REPORT_AND_STAY, cpu_set, finish, read_line, require
from support.pbs_mom import HERE, USER, Mom, MomPriv, pbs_job
from support.shepherd import Shepherd
from support.slurm_node import Node
from support.slurm_stepd import StepDaemon

OWN_CPUS = os.sched_getaffinity(0)
RESERVED = min(OWN_CPUS)
RESERVED_CORE = cpu_set(
    Path(f"/sys/devices/system/cpu/cpu{RESERVED}/topology/thread_siblings_list").read_text())


def outcome_of(process, actions):
    cpus = cpu_set(read_line(process))
    status = finish(process)
    return actions(status), process.stderr.read(), cpus


def slurm_plugin(agent, request, requeues):
    daemon = StepDaemon(agent, request, requeues)
    asked = daemon.start_job()
    if len(asked) == 2:
        return asked[1], asked[0], set()
    script = daemon.script(expect=None)
    return {0: "run", 1: "fail"}[script.returncode], script.stderr, cpu_set(script.stdout)


def slurm_scripts(agent, request, requeues):
    node = Node(agent)
    told = node.prolog(request, SLURM_JOB_CPUS_PER_NODE=1, SLURM_JOB_RESTART_COUNT=requeues)
    if len(told) == 2:
        return {"requeue 100": "requeue", "requeuehold 100": "hold"}[told[1]], told[0], set()
    lines = node.task(expect=1 if told else 0).splitlines()
    printed = "\n".join(line for line in lines if line.startswith("print "))
    return ("fail", printed, set()) if told else ("run", printed, cpu_set(lines[-1]))


def pbs_hook(agent, request, requeues):
    mom, job = Mom(agent), pbs_job(1, request or None, run_count=requeues + 1)
    did = mom.fire("execjob_begin", job=job)
    if did["accepted"]:
        task = mom.launch(job)
        assert finish(task) == 0 and task.did["accepted"]
        return "run", task.stderr.read(), task.cpus
    action = "fail" if did.get("delete") else "hold" if did["hold"] else "requeue"
    return action, did["message"], set()


def pbs_classic(agent, request, requeues):
    mom = MomPriv(agent)
    mom.describe({"exec_host": f"{HERE}/0", "Resource_List.binding": request,
                  "run_count": requeues + 1})
    script = f'({agent.directory}/prologue 1.server {USER} users && exec "$@"); exit'
    job = agent.sandbox.launch(["sh", "-c", script, "mom", *REPORT_AND_STAY])
    return outcome_of(job, {0: "run", 1: "fail", 2: "requeue"}.get)


def gridengine(agent, request, requeues):
    shepherd = Shepherd(agent)
    shepherd.write_spool({"BINDD_REQUEST": request})
    for _ in range(requeues):
        assert finish(shepherd.launch()) == 99
    return outcome_of(shepherd.launch(), {0: "run", 99: "requeue", 100: "fail"}.get)


def wrapper(agent, request, _):
    job = agent.sandbox.launch([install_adapters(agent) / "starter", *REPORT_AND_STAY],
                               env={"BINDD_REQUEST": request, "OMP_NUM_THREADS": 1})
    return outcome_of(job, lambda status: "fail" if status else "run")


# With the actions that stand in for those that the scheduler lacks.
ADAPTERS = {slurm_plugin: {}, slurm_scripts: {}, pbs_hook: {}, pbs_classic: {"hold": "fail"},
            gridengine: {"hold": "fail"}, wrapper: {"hold": "fail", "requeue": "fail"}}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_every_adapter_treats_a_case_alike(sandbox, adapter, case):
    require(OWN_CPUS - RESERVED_CORE, "needs 2 cores")
    config = case.config(scheduler_cpu="thread", reserved_cpus=str(RESERVED))
    agent = sandbox.agent(config=config, start=False)
    with arranged(case, agent):
        action, told, cpus = adapter(agent, case.request, case.requeues)
    check(case, action, told, ADAPTERS[adapter])
    if case.is_bound:
        assert len(cpus) == 1 and f"cpus={min(cpus)}" in agent.log()
    elif action == "run":
        assert cpus == (OWN_CPUS if case.may_use_reserved_cpus else OWN_CPUS - RESERVED_CORE)
    elif agent.process:
        assert set(agent.jobs()) <= {"other"}
