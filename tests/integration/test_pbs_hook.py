"""The PBS hook, under a stand-in for PBS, with a real agent."""

import ast
import contextlib
import json
import os
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from support.gpu_host import write_gpu_host
from support.harness import NOBODY, ROOT, cpu_set, finish, needs_root, wait_until
from support.pbs_mom import Mom, pbs_job

HOST = "NSXCCCCXCCCC"


@pytest.fixture
def mom(sandbox):
    return Mom(sandbox.agent(topology=HOST))


@pytest.fixture
def real_mom(sandbox):
    return Mom(sandbox.agent(config={"scheduler_cpu": "thread", "default_unit": "T"}))


def grant_of(mom, job):
    fate, did = mom.begin(job)
    assert fate == "running" and not did["log"], did
    return mom.agent.jobs()[job["id"]]


def test_the_hook_and_its_modules_parse_as_python_3_6():
    for path in ("pbs/hook.py", "pbs/steer.py", "pbs/bindd_pbs.py", "common/bindd_adapter.py",
                 "common/bindd_fit.py"):
        assert ast.parse((ROOT / "plugins" / path).read_text(), feature_version=(3, 6)).body


@pytest.mark.parametrize("ending", ["execjob_end", "execjob_abort"])
def test_a_job_is_bound_from_launch_to_its_end(real_mom, ending):
    job = pbs_job(1, "bunit=T")
    granted = cpu_set(grant_of(real_mom, job)["cpus"])
    task = real_mom.launch(job)
    assert task.cpus == granted == cpu_set(task.did["env"]["BINDD_CPUS"])
    assert len(granted) == 1

    stranger = real_mom.agent.sandbox.launch(["cat"])
    assert real_mom.fire("execjob_attach", job=job, pid=stranger.pid)["accepted"]
    assert os.sched_getaffinity(stranger.pid) == granted

    assert finish(task) == finish(stranger) == 0
    real_mom.fire(ending, job=job)
    wait_until(lambda: not real_mom.agent.jobs())


def test_a_task_gets_its_memory_policy(real_mom):
    job = pbs_job(1, "bmem=interleave")
    grant_of(real_mom, job)
    task = real_mom.launch(job)
    # The file is empty while the task execs.
    assert " interleave:" in wait_until(Path(f"/proc/{task.pid}/numa_maps").read_text)


def test_a_scripts_shell_is_still_a_login_shell_under_a_memory_policy(real_mom):
    job = pbs_job(1, "bmem=interleave")
    granted = cpu_set(grant_of(real_mom, job)["cpus"])
    task = real_mom.launch(job, script="echo $BINDD_CPUS")
    assert task.cpus == granted
    assert Path(f"/proc/{task.pid}/cmdline").read_text() == "-sh\0"
    assert " interleave:" in Path(f"/proc/{task.pid}/numa_maps").read_text()


def test_a_later_task_that_cannot_be_bound_leaves_its_job_running(mom):
    job = pbs_job(1, "bunit=C")
    grant_of(mom, job)
    mom.agent.stop()
    for did in (mom.launch(job, first=False).did, mom.launch(job, PBS_NODENUM="1").did):
        assert not did["accepted"] and not {"rerun", "delete"} & set(did)


def test_the_reason_for_a_refusal_reaches_the_jobs_record(mom):
    _, did = mom.begin(pbs_job(1, "bamount=99", ncpus=99))
    assert "node1: never: 99 cores needed, " in did["variables"]["BINDD_LAST_REFUSAL"]


def test_each_host_resolves_its_own_share_and_replaces_stale_variables(sandbox):
    job = pbs_job(
        "7[2]", "bamount=1",
        exec_host2="node1.example.org:15002/0*2+node10.example.org:15002/0*3+node1:15002/1",
        exec_vnode="(node1[0]:ncpus=1:mem=1gb+node1[1]:ncpus=1)+(node10:ncpus=3)"
                   "+(node1[1]:ncpus=1)",
        schedselect="1:ncpus=2:mpiprocs=2+1:ncpus=3:mpiprocs=2+1:ncpus=1:ompthreads=1")
    for host, held, cpus in (("node1", "1", "0,2-3"), ("node10", "0-3,5", "4,6")):
        mom = Mom(sandbox.agent(topology=HOST), host)
        mom.agent.ctl("acquire", "-job", "other", "-cpus", held)
        _, did = mom.begin(job)
        assert json.loads(did["used"]["bindd"])[host].endswith(f"CPUs {cpus}")
        env = mom.launch(job, BINDD_CPUS="7", BINDD_SLOT="5", SGE_BINDING_CPUSET="0x80").did["env"]
        assert env["BINDD_CPUS"] == cpus
        assert int(env["SGE_BINDING_CPUSET"], 16) == sum(1 << cpu for cpu in cpu_set(cpus))
        assert "BINDD_SLOT" not in env


def test_fifty_jobs_that_cannot_fit_are_held_and_the_host_serves_on(sandbox):
    mom = Mom(sandbox.agent(topology=HOST, config={"adapters": {"max_requeues": 0}}))
    mom.agent.ctl("acquire", "-job", "other", "-cpus", "0,4")
    outcomes = Counter()
    for number in range(50):
        fate, did = mom.begin(pbs_job(number, ("bunit=X", "bunit=E")[number % 2], ncpus=4))
        outcomes[fate, did["hold"], did["message"].split(": ")[2]] += 1
    assert outcomes == {("held", "u", "busy"): 25, ("held", "u", "never"): 25}
    assert grant_of(mom, pbs_job(50, "bunit=C"))["cpus"] == "1"


def test_a_refused_job_is_requeued_max_requeues_times(mom):
    job = pbs_job(1, "bamount=9", ncpus=9)
    fate, did = mom.begin(job)
    assert (fate, job["run_count"], did["hold"]) == ("held", 4, "u")


@pytest.mark.parametrize("binding, named", [
    ("bsort=Q", "'Q' is not one of"), ("parent=7", "the scheduler decides"),
    ("uid=0", "'uid' is not a request option"),
    ("bunit=C -cpus=0-7", "'cpus' is not a request option"), ("bunit=\x1b[2J", "-bunit")])
def test_a_malformed_request_deletes_the_job_at_once(mom, binding, named):
    job = pbs_job(1, binding)
    fate, did = mom.begin(job)
    assert (fate, job["run_count"]) == ("deleted", 1)
    assert named in did["message"] and did["message"].isprintable()


def test_a_job_cannot_draw_from_another_users_binding(mom):
    needs_root()
    mom.agent.ctl("acquire", "-job", "theirs", "-uid", NOBODY - 1, "-bamount", 4)
    assert mom.begin(pbs_job(1, "parent=theirs", euser="nobody"))[0] == "deleted"


@pytest.mark.parametrize("allowed, fate", [(False, "held"), (True, "running")])
def test_a_job_holds_more_than_its_ncpus_only_if_the_site_allows(sandbox, allowed, fate):
    adapters = {"allow_oversize": allowed, "max_requeues": 0}
    mom = Mom(sandbox.agent(topology=HOST, config={"adapters": adapters}))
    assert mom.begin(pbs_job(1, "bunit=X", ncpus=2))[0] == fate


def test_a_job_without_a_request_gets_its_ncpus_or_runs_unbound(mom):
    assert grant_of(mom, pbs_job(1, ncpus=6))["cpus"] == "0-5"
    assert "does not fit" in grant_of(mom, pbs_job(2, ncpus=6))["unbound"]
    assert grant_of(mom, pbs_job(3, ncpus=0))["cpus"] == ""


@pytest.mark.parametrize("binding", [
    "bunit=x;btype=HOST;bsort=S;bstart=X;bstop=x", " 'bamount=2, bstrategy=tight,bwithin=X'\r",
    "bamount=2;bstrategy=spread;bmem=local", "bamount=2;bprefer=5,7;bsoft;bfilter=first_core",
    "bpolicy=cache;binstance=env;allowed=2-6"])
def test_a_request_means_what_it_means_to_bindctl(mom, binding):
    expected = mom.agent.call("Place", binding=binding)
    grant = grant_of(mom, pbs_job(1, binding, ncpus=4))
    assert (grant["cpus"], grant["binding"]) == (expected["cpus"], expected["binding"])


def test_the_time_limit_and_the_reservation_are_passed_on(mom):
    mom.agent.ctl("reserve", "-job", "R5", "-from", "now", "-until", "+9h", "-bunit", "X",
                  "-allowed", "4-7")
    grant = grant_of(mom, pbs_job(1, "bunit=C;walltime=1", queue="R5", walltime=7200))
    assert (grant["parent"], grant["cpus"]) == ("R5", "4")
    assert 3600 < grant["ends"] - time.time() <= 7201


def test_the_gpus_are_passed_on(mom):
    (mom.home / "aux").mkdir()
    (mom.home / "aux/1.server.env").write_text("CUDA_VISIBLE_DEVICES=3\n")
    fate, did = mom.begin(pbs_job(1, "bnear=auto", run_count=9))
    assert fate == "held" and "gpu:3" in did["message"]  # this host has no GPU
    assert grant_of(mom, pbs_job(2, "bnear=auto"))["cpus"] == "0"


def test_a_job_holds_the_gpus_that_pbs_gave_it(sandbox):
    mom = Mom(sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml")))
    (mom.home / "aux").mkdir()
    (mom.home / "aux/1.server.env").write_text("CUDA_VISIBLE_DEVICES=5,6\n")
    job = pbs_job(1)
    assert grant_of(mom, job)["gpus"] == ["gpu:5", "gpu:6"]
    assert mom.launch(job, CUDA_VISIBLE_DEVICES="0").did["env"]["CUDA_VISIBLE_DEVICES"] == "0"
    mom.agent.ctl("acquire", "-job", "other", "-bgpus", 7, expect=75)


def test_a_rerun_replaces_what_another_hooks_rejection_left(mom):
    grant_of(mom, pbs_job(1, "bamount=2", ncpus=2))  # no end or abort event follows
    assert grant_of(mom, pbs_job(1, "bamount=1", run_count=2))["cpus"] == "0"
    assert len(mom.agent.jobs()) == 1


def test_where_pbs_chooses_its_sets_are_recorded_even_if_they_overlap(mom):
    first, second = pbs_job(1, "bunit=C", ncpus=2), pbs_job(2)
    mom.give_cpuset(first, "3,6")
    mom.give_cpuset(second, "6")
    assert grant_of(mom, first)["cpus"] == "3,6"
    assert grant_of(mom, second)["overlaps"] == [first["id"]]
    assert mom.launch(first).did["env"]["BINDD_CPUS"] == "3,6"


@pytest.mark.parametrize("number, cgroup", [("12", "12"), ("12", "12.1"), ("12[4]", "12.5")])
def test_a_jobs_cpuset_is_found_under_its_name_on_cgroup_v2(mom, number, cgroup):
    job = pbs_job(number)
    mom.give_cpuset(job, "5", cgroup)
    for other in ("1", "120", "12.2"):
        mom.give_cpuset(job, "6", other)
    assert grant_of(mom, job)["cpus"] == "5"


def test_an_unbound_script_is_told_so_and_still_has_a_login_shell(mom):
    mom.agent.ctl("acquire", "-job", "it's $(full)", "-bamount", 8)
    task = mom.launch(pbs_job(1), script="echo 0")
    assert Path(f"/proc/{task.pid}/cmdline").read_text() == "-sh\0"
    finish(task)
    told = task.stderr.readline()
    assert told.startswith("bindd: node1: ") and "it's $(full)" in told
    assert told.endswith("; the job runs unbound\n")


def test_where_pbs_chooses_a_task_stays_in_its_cgroup(sandbox):
    mom = Mom(sandbox.agent(enforce="cgroup"))
    job = pbs_job(1)
    cpu = max(os.sched_getaffinity(0))
    mom.give_cpuset(job, cpu)
    grant_of(mom, job)
    task = mom.launch(job)
    assert task.cpus == {cpu}
    assert Path(f"/proc/{task.pid}/cgroup").read_text() == Path("/proc/self/cgroup").read_text()


def test_a_suspended_job_lends_its_cores_and_waits_for_them(mom):
    first, second = pbs_job(1, "bamount=8", ncpus=8), pbs_job(2, "bunit=C")
    grant_of(mom, first)
    mom.fire("execjob_postsuspend", job=first)
    assert grant_of(mom, second)["cpus"] == "0"
    did = mom.fire("execjob_preresume", job=first)
    assert not did["accepted"] and "stays suspended" in did["message"] and "delete" not in did
    mom.fire("execjob_end", job=second)
    assert mom.fire("execjob_preresume", job=first)["accepted"]
    assert mom.agent.free() == set()


@contextlib.contextmanager
def agent_down(mom):
    mom.agent.stop()
    mom.agent.config.write_text(json.dumps({"adapters": {"timeout": 0.1}}))
    yield
    mom.agent.config.write_text("{}")
    mom.agent.start()


def test_a_job_stays_suspended_while_the_agent_is_down(mom):
    job = pbs_job(1, "bamount=8", ncpus=8)
    grant_of(mom, job)
    mom.fire("execjob_postsuspend", job=job)
    with agent_down(mom):
        did = mom.fire("execjob_preresume", job=job)
        assert not did["accepted"] and "stays suspended" in did["message"]
    mom.fire("exechost_periodic", jobs=[job | {"substate": 43}])
    assert mom.agent.jobs()[job["id"]]["state"] == "suspended"
    assert mom.fire("execjob_preresume", job=job)["accepted"]
    assert mom.agent.free() == set()


def test_the_periodic_event_corrects_which_jobs_are_suspended(mom):
    missed, running, resumed, idle = jobs = [pbs_job(number, "bunit=C") for number in range(4)]
    for job in jobs:
        grant_of(mom, job)
    for event in ("execjob_postsuspend", "execjob_preresume"):
        mom.fire(event, job=resumed)
    mom.agent.ctl("suspend", "-source", "pbs", "-job", running["id"])
    with agent_down(mom):
        mom.fire("execjob_postsuspend", job=missed)
    # PBS made its list before the third job resumed, and stopped the fourth for a local user.
    for job in (missed, resumed, idle):
        job["substate"] = 43
    mom.fire("exechost_periodic", jobs=jobs)
    assert [grant["state"] for grant in mom.agent.jobs().values()] == ["suspended"] + ["held"] * 3


def test_attaching_a_process_that_has_exited_leaves_the_job_its_cpus(mom):
    job = pbs_job(1, "bamount=8", ncpus=8)
    before = grant_of(mom, job)
    gone = mom.agent.sandbox.launch(["cat"])
    finish(gone)
    did = mom.fire("execjob_attach", job=job, pid=gone.pid)
    assert not did["accepted"] and not {"rerun", "delete"} & set(did)
    assert mom.agent.jobs() == {job["id"]: before}


@pytest.mark.parametrize("policy, asking, silent", [
    ("by_request", "held", "running"), ("run", "running", "running"), ("fail", "held", "held")])
def test_without_the_agent_the_site_decides(sandbox, policy, asking, silent):
    adapters = {"when_unreachable": policy, "max_requeues": 0, "timeout": 0.1}
    mom = Mom(sandbox.agent(topology=HOST, config={"adapters": adapters}, start=False))
    assert mom.begin(pbs_job(1, "bunit=C"))[0] == asking
    assert mom.begin(pbs_job(2))[0] == silent
    did = mom.launch(pbs_job(2), BINDD_CPUS="7").did
    assert did["accepted"] == (silent == "running") and "BINDD_CPUS" not in did["env"]
    assert mom.fire("execjob_end", job=pbs_job(2))["accepted"]


def test_an_agent_that_hangs_delays_a_job_only_until_the_deadline(sandbox):
    mom = Mom(sandbox.agent(topology=HOST, config={"adapters": {"timeout": 0.2}}))
    mom.agent.process.send_signal(signal.SIGSTOP)
    did = mom.launch(pbs_job(1, "bunit=C")).did
    assert not did["accepted"] and did["rerun"]  # without rerun(), PBS would delete the job


def test_a_host_without_bindd_runs_only_jobs_without_a_request(mom):
    (mom.home / "bindd_adapter.py").unlink()
    assert mom.fire("execjob_begin", job=pbs_job(1))["accepted"]
    assert "not installed" in mom.fire("execjob_begin", job=pbs_job(2, "bunit=C"))["message"]


def test_the_periodic_event_releases_lost_jobs_and_publishes_free_units(mom):
    bindctl = mom.home / "bindctl"  # as if the jobs had aged past the grace period
    bindctl.write_text(bindctl.read_text().replace(
        "\n", '\n[ "$2" = sync ] && set -- "$@" -grace=0\n', 1))
    live, lost = pbs_job(1, "bunit=C"), pbs_job(2, "bunit=X", ncpus=4)
    for job in (live, lost):
        grant_of(mom, job)
    at_startup = mom.fire("exechost_startup")["available"]
    assert (at_startup["bindd_free_c"], at_startup["bindd_free_x"]) == (3, 0)
    available = mom.fire("exechost_periodic", jobs=[live])["available"]
    assert list(mom.agent.jobs()) == [live["id"]]
    assert (available["bindd_free_c"], available["bindd_free_x"]) == (7, 1)
    assert set(available) == {name for name in mom.resources if name.startswith("bindd_")}


def test_the_periodic_event_adopts_or_flags_jobs_that_the_agent_missed(real_mom):
    fits, too_large = (pbs_job(f"{n}{os.getpid()}", request)
                       for n, request in enumerate(("bunit=T", "bamount=9999")))
    tasks = [real_mom.agent.sandbox.launch(["cat"], env={"PBS_JOBID": job["id"]})
             for job in (fits, too_large)]
    real_mom.fire("exechost_periodic", jobs=[fits, too_large])
    assert os.sched_getaffinity(tasks[0].pid) == cpu_set(real_mom.agent.jobs()[fits["id"]]["cpus"])
    assert real_mom.agent.status()["unknown"] == [f"pbs:{too_large['id']}"]
