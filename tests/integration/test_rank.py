"""`bindctl rank`, with this process as the launcher. tests/system/slurm has the real ones."""

import os
import signal
import sys

import pytest

from support.gpu_host import write_gpu_host
from support.harness import PATIENCE, cpu_set, finish, needs_cpus, read_line, wait_until

LAUNCHERS = {
    "ompi": lambda rank, ranks, launch: {
        "OMPI_COMM_WORLD_LOCAL_RANK": rank, "OMPI_COMM_WORLD_LOCAL_SIZE": ranks,
        "PMIX_NAMESPACE": launch},
    "hydra": lambda rank, ranks, launch: {
        "MPI_LOCALRANKID": rank, "MPI_LOCALNRANKS": ranks, "PMI_KVSNAME": launch},
    "srun": lambda rank, ranks, launch: {
        "SLURM_LOCALID": rank, "SLURM_STEP_TASKS_PER_NODE": f"9(x2),{ranks}(x3),1",
        "SLURM_NODEID": 3, "SLURM_JOB_ID": 5, "SLURM_STEP_ID": launch},
    "pals": lambda rank, ranks, launch: {
        "PALS_LOCAL_RANKID": rank, "PALS_LOCAL_SIZE": ranks, "PALS_APID": launch},
    "torchrun": lambda rank, ranks, launch: {
        "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": ranks, "MASTER_PORT": launch},
    "deepspeed": lambda rank, ranks, launch: {
        "LOCAL_RANK": rank, "LOCAL_SIZE": ranks, "MASTER_PORT": launch, "CROSS_RANK": 0},
    "cray_shasta": lambda rank, ranks, launch: LAUNCHERS["srun"](rank, ranks, launch) | {
        "PALS_LOCAL_RANKID": rank, "PALS_APID": f"5.{launch}"},
    "flux": lambda rank, ranks, launch: {
        "FLUX_TASK_LOCAL_ID": rank, "FLUX_JOB_SIZE": ranks, "FLUX_JOB_NNODES": 1,
        "FLUX_JOB_ID": launch},
    "mvapich": lambda rank, ranks, launch: {
        "MV2_COMM_WORLD_LOCAL_RANK": rank, "MV2_COMM_WORLD_LOCAL_SIZE": ranks, "MPIRUN_ID": launch},
}
REPORT = ["--", "sh", "-c", "echo $BINDD_CPUS $BINDD_MEMS $BINDD_GPUS $OMP_NUM_THREADS; exec cat"]
VISIBLE = ["--", "printenv", "CUDA_VISIBLE_DEVICES"]


@pytest.fixture
def agent(sandbox):
    """CPUs 0-3 with gpu:0-1, and CPUs 4-7 with gpu:2-3."""
    return sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml", gpus=2))


def ompi(rank, ranks, launch=1):
    return LAUNCHERS["ompi"](rank, ranks, launch)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_ranks_come_in_any_order_and_may_end_before_the_next_starts(agent, launcher):
    expected = ["0-1 0 gpu:0 2", "2-3 0 gpu:1 2", "4-5 1 gpu:2 2", "6-7 1 gpu:3 2"]
    for rank in (2, 0, 3, 1):
        assert len(agent.jobs()) == (rank != 2)
        done = agent.ctl("rank", *REPORT, env=LAUNCHERS[launcher](rank, 4, 1))
        assert done.stdout.strip() == expected[rank]
    wait_until(lambda: not agent.jobs())


def test_what_an_early_rank_leaves_running_keeps_the_binding(agent):
    first = agent.spawn("rank", "--", "sh", "-c", "exec 3<&0; cat <&3 & echo $!", env=ompi(0, 2))
    orphan = int(read_line(first))
    first.wait(PATIENCE)
    agent.ctl("rank", "true", env=ompi(1, 2))
    wait_until(lambda: [job.get("pids") for job in agent.jobs().values()] == [[orphan]])
    finish(first)
    wait_until(lambda: not agent.jobs())


def test_a_rank_is_told_of_its_own_cores_and_memory_unless_it_asks_for_more(sandbox):
    agent = sandbox.agent(topology="NSCTTCTTNSCTTCTT")
    report = ["--", "sh", "-c", "echo $BINDD_MEMS $BINDD_CORES $OMP_PLACES"]
    assert agent.ctl("rank", "-omp", *report, env=ompi(1, 2)).stdout == "1 2 {4,5},{6,7}\n"
    whole = agent.json("rank", "true", env=ompi(0, 2))
    assert (whole["mems"], len(whole["cores"]), len(whole["layout"])) == ("0-1", 4, 2)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_two_launches_at_once_stay_apart(agent, launcher):
    lines = [read_line(agent.spawn("rank", "-cores", 2, "-bgpus", 1, *REPORT,
                                   env=LAUNCHERS[launcher](rank, 2, launch)))
             for launch, rank in ((1, 1), (2, 0), (2, 1), (1, 0))]
    assert lines == ["2-3 0 gpu:1 2", "4-5 1 gpu:2 2", "6-7 1 gpu:3 2", "0-1 0 gpu:0 2"]


def test_a_restart_between_two_ranks_changes_nothing(agent):
    agent.ctl("rank", *REPORT, env=ompi(1, 2))
    before = agent.jobs()
    agent.stop(signal.SIGKILL)
    agent.start()
    last = agent.json("rank", "true", env=ompi(0, 2))
    assert last["grant"] == before[last["job"]]["grant"]
    wait_until(lambda: not agent.jobs())


def test_a_launch_whose_ranks_never_all_come_ends_with_its_launcher(agent, sandbox):
    script = "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 sh -c 'bindctl rank true; echo ran'; cat"
    launcher = sandbox.launch(["sh", "-c", script], env=agent.variables)
    assert read_line(launcher) == "ran" and agent.jobs()
    finish(launcher)
    wait_until(lambda: not agent.jobs())


def test_outside_a_launcher_it_is_one_rank(agent):
    for env in ({}, {"SLURM_LOCALID": 0, "SLURM_JOB_ID": 5}):
        assert agent.ctl("rank", *REPORT, env=env).stdout == "0-7 0-1 gpu:0,gpu:1,gpu:2,gpu:3 8\n"


def test_inside_a_job_the_ranks_divide_the_job(agent):
    rank = "MPI_LOCALNRANKS=2 MPI_LOCALRANKID={} bindctl rank printenv {}"
    script = "; ".join(rank.format(n, "CUDA_VISIBLE_DEVICES OMP_PLACES") for n in (0, 1)) + "; true"
    done = agent.ctl("run", "-omp", "-gpus", "gpu:2-3", "-bnear", "auto", "-cores", 4, "--",
                     "sh", "-c", script, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert done.stdout.split() == ["0", "{4},{5}", "1", "{6},{7}"]


def test_under_torchrun_device_k_is_that_of_rank_k(agent):
    outer = LAUNCHERS["srun"](0, 1, 1)
    for rank in (0, 1):
        env = outer | LAUNCHERS["torchrun"](rank, 2, 1)
        assert agent.ctl("rank", *VISIBLE, env=env).stdout == "0,1\n"
    assert agent.ctl("rank", "-all_gpus", *VISIBLE, env=ompi(0, 2)).stdout == "0,2,1,3\n"
    assert agent.ctl("rank", *VISIBLE, env=ompi(1, 2)).stdout == "2,3\n"


def test_under_torchrun_a_ranks_device_is_one_beside_its_cores(agent):
    agent.ctl("acquire", "-job", "other", "-cores", 4)
    done = agent.ctl("rank", "-cores", 1, "-bgpus", "all", *VISIBLE,
                     env=LAUNCHERS["torchrun"](0, 1, 1))
    assert (done.stdout, done.stderr) == ("2,0,1,3\n", "")


def test_under_torchrun_more_ranks_than_gpus_get_advice_that_works(agent):
    assert "-all_gpus=false" in agent.ctl("rank", "true", env=LAUNCHERS["torchrun"](0, 8, 1)).stderr
    done = agent.ctl("rank", "-all_gpus=false", *VISIBLE, env=LAUNCHERS["torchrun"](5, 8, 1))
    assert done.stdout == "2\n"


def test_a_rank_that_holds_no_gpu_is_told_of_none(agent):
    agent.ctl("acquire", "-job", "other", "-bgpus", 4, "-cores", 1)
    assert agent.ctl("rank", "-bgpus", 0, "--", "sh", "-c", "echo $BINDD_GPUS").stdout == "\n"


def launch(agent, environments, *flags):
    """What each rank reports, while all of them live."""
    return [read_line(agent.spawn("rank", *flags, *REPORT, env=env)) for env in environments]


@pytest.mark.parametrize("launcher", ["torchrun", "deepspeed"])
def test_pytorch_ranks_take_one_gpu_each_and_leave_the_rest_their_cores(agent, launcher):
    for number, expected in enumerate([["0-1 0 gpu:0 2", "2-3 0 gpu:1 2"],
                                       ["4-5 1 gpu:2 2", "6-7 1 gpu:3 2"]]):
        assert launch(agent, [LAUNCHERS[launcher](rank, 2, number) for rank in (0, 1)]) == expected


@pytest.mark.parametrize("launcher", ["ompi", "torchrun"])
def test_a_launch_waits_until_each_rank_can_have_a_gpu(agent, launcher):
    agent.ctl("acquire", "-job", "other", "-bgpus", 2)
    env = LAUNCHERS[launcher](3, 4, 1)
    assert "4 free GPUs needed, 2 found" in agent.ctl("rank", "true", env=env, expect=75).stderr
    waiting = agent.spawn("rank", "-wait", *REPORT, env=env)
    wait_until(lambda: agent.status().get("waiters"))
    agent.ctl("release", "-job", "other")
    assert read_line(waiting) == "6-7 1 gpu:3 2"


def test_an_inherited_variable_limits_the_pool(agent):
    own = {"CUDA_VISIBLE_DEVICES": "3,2"}
    assert launch(agent, [ompi(0, 2) | own, ompi(1, 2) | own]) == ["4-5 1 gpu:2 2", "6-7 1 gpu:3 2"]
    agent.ctl("run", "-bgpus", 1, "true", env=own, expect=75)
    agent.ctl("run", "-bgpus", 3, "true", env=own, expect=65)
    assert agent.ctl("rank", *VISIBLE, env={"CUDA_VISIBLE_DEVICES": ""}).stdout == "\n"


def test_a_rank_is_never_given_a_gpu_that_its_own_variable_hides(agent):
    agent.ctl("rank", "true", env=ompi(0, 2) | {"CUDA_VISIBLE_DEVICES": 0})
    done = agent.ctl("rank", *VISIBLE, env=ompi(1, 2) | {"CUDA_VISIBLE_DEVICES": 1})
    assert done.stdout == "1\n" and "different lists" in done.stderr


def task_with_gpu(rank, ranks, gpu, step_gpus):
    """As srun --gpus-per-task starts it: SLURM_STEP_GPUS too lists only the task's own."""
    return LAUNCHERS["srun"](rank, ranks, 1) | {
        "CUDA_VISIBLE_DEVICES": gpu, "SLURM_STEP_GPUS": gpu, "SLURM_GPUS_ON_NODE": step_gpus}


@pytest.mark.parametrize("given, cpus", [
    ([2, 0, 3, 1], ["4-5", "0-1", "6-7", "2-3"]), ([3, 2], ["4-5", "6-7"]),
    ([0, 2, 0, 2], ["0-1", "4-5", "2-3", "6-7"])])
def test_a_task_keeps_the_gpu_that_slurm_gave_it(agent, given, cpus):
    report = ["--", "sh", "-c", "echo $BINDD_CPUS $BINDD_GPUS $CUDA_VISIBLE_DEVICES; exec cat"]
    for rank, gpu in enumerate(given):
        env = task_with_gpu(rank, len(given), gpu, len(set(given)))
        assert read_line(agent.spawn("rank", *report, env=env)) == f"{cpus[rank]} gpu:{gpu} {gpu}"


@pytest.mark.parametrize("more", [{}, {"SLURM_CPUS_PER_TASK": 2}])
def test_tasks_whose_step_has_no_core_beside_a_gpu_still_divide_the_step(agent, more):
    agent.ctl("acquire", "-job", "step", "-cpus", "0-3", "-gpus", "gpu:0,gpu:2")
    tasks = [task_with_gpu(rank, 2, gpu, 2) | more for rank, gpu in enumerate([0, 2])]
    assert launch(agent, tasks, "-parent", "step") == ["0-1 0 gpu:0 2", "2-3 0 gpu:2 2"]


def test_under_a_users_agent_a_task_keeps_its_gpu(sandbox):
    needs_cpus(2)
    host = write_gpu_host(sandbox.directory / "host.xml", sockets=1,
                          cores=max(os.sched_getaffinity(0)) + 1)
    for rank, gpu in enumerate([3, 1]):
        env = task_with_gpu(rank, 2, gpu, 2) | {"HWLOC_XMLFILE": host}
        task = sandbox.spawn("-user", "rank", "--", "sh", "-c",
                             "echo $CUDA_VISIBLE_DEVICES $BINDD_GPUS; exec cat", env=env)
        assert read_line(task) == f"{gpu} gpu:{gpu}"


def test_where_flux_gives_no_count_the_user_does(agent):
    env = LAUNCHERS["flux"](1, 8, 1) | {"FLUX_JOB_NNODES": 2}
    error = agent.ctl("rank", "true", env=env, expect=64).stderr
    assert "Flux" in error and "-slots" in error
    assert agent.ctl("rank", "-slots", 4, *REPORT, env=env).stdout == "2-3 0 gpu:1 2\n"


def test_a_verifier_is_shown_the_most_that_a_launch_may_take(sandbox):
    verifier = sandbox.directory / "verifier"
    verifier.write_text(f"""#!{sys.executable}
import json, sys
for line in sys.stdin:
    request = json.loads(line)["request"]
    assert (request["cores"], request["bgpus"]) == ("all", "all")
    print(json.dumps({{"action": "change", "request": request}}), flush=True)
""")
    verifier.chmod(0o755)
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml", gpus=2),
                          config={"verifier": {"program": str(verifier), "timeout": PATIENCE}})
    assert launch(agent, [LAUNCHERS["torchrun"](1, 2, 1)]) == ["2-3 0 gpu:1 2"]


def test_a_grants_gpus_do_not_look_like_its_slots(agent):
    lines = agent.ctl("acquire", "-job", "a", "-slots", 2, "-bgpus", 2).stdout.splitlines()
    assert ["gpus", "gpu:0,gpu:1,gpu:2,gpu:3"] in [line.split() for line in lines]


@pytest.mark.parametrize("size", [{}, {"LOCAL_WORLD_SIZE": 2}], ids=["rank", "rank-and-size"])
def test_sruns_numbers_in_torchruns_variables_are_still_sruns(agent, size):
    for rank, cpus in enumerate(["0-3", "4-7"]):
        env = LAUNCHERS["srun"](rank, 2, 1) | size | {"LOCAL_RANK": rank}
        done = agent.json("rank", "true", env=env)
        assert (done["job"][:5], done["slots"][rank]) == ("srun-", cpus)
    assert agent.ctl("rank", *VISIBLE, env=env).stdout == "0,2,1,3\n"


def test_a_rank_is_told_if_its_request_differs_from_the_first(agent):
    assert agent.ctl("rank", "-cores", 1, "true", env=ompi(0, 3)).stderr == ""
    assert agent.ctl("rank", "-cores", 1, "true", env=ompi(1, 3)).stderr == ""
    assert "cores=2 is ignored" in agent.ctl("rank", "-cores", 2, "true", env=ompi(2, 3)).stderr


def test_a_job_in_a_reservation_holds_its_schedulers_gpu(agent):
    agent.ctl("reserve", "-job", "course", "-from", "now", "-until", "+1h", "-cores", 2)
    held = agent.json("acquire", "-job", 1, "-source", "slurm", "-reservation", "course",
                      "-gpus", "gpu:0")
    assert (held["parent"], held["gpus"]) == ("course", ["gpu:0"])
    other = agent.json("acquire", "-job", "other", "-bgpus", 1, "-bnear", "gpu:0")
    assert other["gpus"] == ["gpu:1"]


def test_the_users_own_openmp_settings_stay(agent):
    show = ["--", "printenv", "OMP_NUM_THREADS", "OMP_PLACES"]
    assert agent.ctl("run", "-cores", 2, *show, expect=1).stdout == ""
    assert agent.ctl("run", "-cores", 2, "-omp", *show).stdout == "2\n{0},{1}\n"
    own = {"OMP_NUM_THREADS": 3, "OMP_PLACES": "threads"}
    assert agent.ctl("rank", *show, env=own).stdout == "3\nthreads\n"


@pytest.mark.parametrize("binds, places", [("", ""), ("false", ""), ("Spread", "{0},{1}")])
def test_a_rank_has_places_only_if_its_user_binds_threads(agent, binds, places):
    done = agent.ctl("rank", "-cores", 2, "--", "sh", "-c", "echo $OMP_NUM_THREADS $OMP_PLACES",
                     env={"OMP_PROC_BIND": binds} if binds else {})
    assert done.stdout.strip() == f"2 {places}".strip()


def test_the_first_rank_explains_the_layout(agent):
    assert agent.ctl("rank", "-explain", "true", env=ompi(1, 2)).stderr == ""
    assert agent.ctl("rank", "-explain", "true", env=ompi(0, 2)).stderr == (
        "RANK  CPUS  MEMORY  GPUS         NETWORK\n"
        "0     0-3   0       gpu:0,gpu:1  mlx5_0\n"
        "1     4-7   1       gpu:2,gpu:3  mlx5_1\n")


@pytest.mark.parametrize("env, named", [
    (ompi("x", 2), "OMPI_COMM_WORLD_LOCAL_RANK"), (ompi(2, 2), "OMPI_COMM_WORLD_LOCAL_RANK"),
    (ompi(-1, 2), "OMPI_COMM_WORLD_LOCAL_RANK"), (ompi(0, 0), "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ({"LOCAL_RANK": 0}, "LOCAL_WORLD_SIZE"), ({"PALS_LOCAL_RANKID": 0}, "-slots"),
    (LAUNCHERS["srun"](0, "2(x", 1), "SLURM_STEP_TASKS_PER_NODE"),
    (LAUNCHERS["srun"](0, 2, 1) | {"SLURM_NODEID": 6}, "SLURM_NODEID")])
def test_a_variable_that_makes_no_sense_is_named(sandbox, env, named):
    assert named in sandbox.ctl("rank", "true", env=env, expect=64).stderr


def test_with_a_users_agent_ranks_that_were_bound_to_one_cpu_get_the_launchers(sandbox):
    needs_cpus(2)
    mine = os.sched_getaffinity(0)
    mask = ["--", "sh", "-c", "sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status; exec cat"]
    first, second = [
        cpu_set(read_line(sandbox.launch(
            ["taskset", "-c", min(mine), "bindctl", "-user", "rank", "-bunit", "T", "-bgpus", 0,
             *mask], env=ompi(rank, 2))))
        for rank in (0, 1)]
    assert first and second and not first & second and first | second <= mine


def test_with_a_users_agent_an_inherited_variable_limits_the_gpus(sandbox):
    host = write_gpu_host(sandbox.directory / "host.xml", sockets=1,
                          cores=max(os.sched_getaffinity(0)) + 1)
    env = {"HWLOC_XMLFILE": host, "CUDA_VISIBLE_DEVICES": "3,1"}
    assert sandbox.ctl("-user", "rank", *VISIBLE, env=env).stdout == "1,3\n"
    sandbox.ctl("-user", "run", "-bgpus", 3, "true", env=env, expect=65)


def test_a_ranks_arrival_does_not_cost_a_line_about_every_slot(sandbox):
    agent = sandbox.agent(topology="S" + "C" * 2000)
    journal = agent.state_dir / "journal"
    ranks = [agent.spawn("rank", *REPORT, env=ompi(0, 2000))]
    read_line(ranks[0])
    before = journal.stat().st_size
    for rank in range(1, 41):
        ranks.append(agent.spawn("rank", *REPORT, env=ompi(rank, 2000)))
        assert read_line(ranks[-1]) == f"{rank} 0 1"
    finish(ranks.pop(5))
    pids = sorted(rank.pid for rank in ranks)
    wait_until(lambda: [job["pids"] for job in agent.jobs().values()] == [pids])
    assert before < journal.stat().st_size < before + 41 * 200
    agent.stop(signal.SIGKILL)
    agent.start()
    assert [job["pids"] for job in agent.jobs().values()] == [pids]
    slots = agent.ctl("rank", "--", "printenv", "BINDD_SLOTS", env=ompi(41, 2000)).stdout
    assert slots.strip() == ";".join(map(str, range(2000)))


def test_a_crowded_launch_ends_with_its_last_rank(sandbox):
    agent = sandbox.agent(topology="S" + "C" * 40)
    ranks = [agent.spawn("rank", *REPORT, env=ompi(rank, 40)) for rank in range(40)]
    assert [read_line(rank) for rank in ranks] == [f"{rank} 0 1" for rank in range(40)]
    for rank in reversed(ranks[1:]):
        finish(rank)
    agent.ctl("place", expect=75)
    finish(ranks[0])
    assert agent.json("acquire", "-job", "next", "-cores", 40)["cpus"] == "0-39"
