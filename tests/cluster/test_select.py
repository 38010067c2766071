"""Which nodes and cores jobs get, and when, under a real Slurm with the select plugin."""

import os
import re
import subprocess

import pytest

from slurm_cluster import ETC, WORK, Cluster, Setup, cpu_set, run
from small_cluster import (A_CORE_OF_EACH_CACHE, ALL, SHAPE, clear, hold, hold_all, is_whole_caches,
                           plan_of, start, start_of, time_of, waits)

CONF = """\
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
PartitionName=urgent Nodes=ALL PriorityTier=2
PartitionName=unlisted Nodes=ALL
PartitionName=shared Nodes=n1 OverSubscribe=FORCE:2
PartitionName=capped Nodes=ALL MaxCPUsPerNode=8
PartitionName=spread Nodes=ALL LLN=YES
"""
SCATTERED = A_CORE_OF_EACH_CACHE


class GpuCluster(Cluster):
    def configure(self):
        super().configure()
        for gpu in 0, 1:
            os.mknod(WORK / f"gpu{gpu}", 0o20600, os.makedev(1, 3))
        (ETC / "gres.conf").write_text(f"Name=gpu File={WORK}/gpu0 Cores=0-7\n"
                                       f"Name=gpu File={WORK}/gpu1 Cores=8-15\n")

    def __exit__(self, *_):
        (ETC / "gres.conf").unlink(missing_ok=True)
        super().__exit__()


@pytest.fixture(scope="module")
def started():
    setup = Setup(brisk=True, node_options="Gres=gpu:2", more_conf=CONF,
                  slurm={"partitions": ["main", "urgent", "shared", "capped", "spread"]})
    with GpuCluster(SHAPE, setup) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    clear(started)
    assert "error: bindd" not in started.log()


def states(cluster, jobs):
    return [cluster.job(job)["JobState"] for job in jobs]


# Jobs without a request

def test_a_plain_job_takes_the_one_free_cache_of_the_cluster(cluster):
    hold_all(cluster, SCATTERED, "0,4,12", SCATTERED)
    assert start(cluster, "-c4") == {"n2": cpu_set("8-11")}


def test_a_plain_job_fills_the_gap_that_suits_it_best(cluster):
    hold_all(cluster, "0", "", "4-5")
    assert start(cluster, "-c2") == {"n3": cpu_set("6-7")}


def test_a_plain_job_starts_split_rather_than_wait(cluster):
    hold_all(cluster, ALL, "0-1,4-6,8-9,12-14", ALL)
    assert start(cluster, "--immediate", "-c4") == {"n2": cpu_set("2-3,10-11")}


def test_srun_immediate_runs_on_an_idle_cluster(cluster):
    assert run("srun", "--immediate", "-c4", "echo", "ran") == "ran\n"


def test_a_node_with_free_cores_and_no_free_memory_delays_nobody(cluster):
    hold(cluster, "n1", "0-11", "--mem=1000")
    hold_all(cluster, "", SCATTERED, "0,4,8")
    assert start(cluster, "--immediate", "-c4") == {"n3": cpu_set("12-15")}
    assert list(start(cluster, "--immediate", "-c4")) != ["n1"]


def test_a_plain_job_on_several_nodes_is_unsplit_on_each(cluster):
    hold_all(cluster, SCATTERED, "0,4,12", "0,8,12")
    assert start(cluster, "-N2", "-n2", "-c4") == {"n2": cpu_set("8-11"), "n3": cpu_set("4-7")}


def test_a_partition_that_is_not_listed_is_left_to_slurm(cluster):
    hold_all(cluster, "0", ALL, ALL)
    assert start(cluster, "-punlisted", "-c4") == {"n1": cpu_set("1-4")}


@pytest.mark.parametrize("options, cpus", [
    ("-n4 -N1 --ntasks-per-socket=2", "2-3,14-15"),
    ("-n4 -N1 -mblock:cyclic", "2-3,14-15"),
    ("-n4 -N1 -mblock:block", "4-7")])
def test_a_jobs_own_layout_over_sockets_is_kept(cluster, options, cpus):
    hold_all(cluster, "0-1,8,12-13", ALL, ALL)
    assert start(cluster, *options.split()) == {"n1": cpu_set(cpus)}


def test_an_exclusive_job_gets_its_node_whole(cluster):
    hold_all(cluster, "0", "", "0")
    assert start(cluster, "--exclusive", "-c4") == {"n2": cpu_set(ALL)}


def test_a_job_stays_on_the_socket_of_its_gpu(cluster):
    hold_all(cluster, "", ALL, ALL)
    hold(cluster, "n1", "0-3", "--gpus=1")
    hold(cluster, "n1", "8")
    assert start(cluster, "--gpus=1", "-c4") == {"n1": cpu_set("12-15")}


def test_a_request_takes_the_gpu_beside_the_free_cache(cluster):
    hold_all(cluster, "0,4,8", ALL, ALL)
    job = cluster.allocate("--gpus=1", "--bunit=X")
    assert start_of(cluster, job) == {"n1": cpu_set("12-15")}
    assert "(IDX:1)" in run("scontrol", "--details", "show", "job", job)


def test_only_a_request_takes_a_heavier_node(cluster):
    hold_all(cluster, SCATTERED, SCATTERED)
    run("scontrol", "update", "NodeName=n3", "Weight=5")
    try:
        assert list(start(cluster, "-c4")) != ["n3"]
        assert list(start(cluster, "--bunit=X")) == ["n3"]
    finally:
        run("scontrol", "update", "NodeName=n3", "Weight=1")


def test_a_partition_of_least_loaded_nodes_stays_so(cluster):
    hold_all(cluster, "0-13", "0", "0-7")
    assert start(cluster, "-pspread", "-c2") == {"n2": cpu_set("1-2")}


def test_the_first_job_of_a_partition_with_a_cpu_limit_is_placed(cluster):
    hold_all(cluster, "0,4", ALL, ALL)
    assert start(cluster, "-pcapped", "--bunit=X") == {"n1": cpu_set("8-11")}
    assert start(cluster, "-pcapped", "--bunit=X") == {"n1": cpu_set("12-15")}
    assert waits(cluster, cluster.allocate("-pcapped", "-c1"))


def test_the_cores_of_anothers_reservation_are_not_taken(cluster):
    hold_all(cluster, "", ALL, ALL)
    run("scontrol", "create", "reservation", "ReservationName=other", "Users=nobody", "Nodes=n1",
        "StartTime=now", "Duration=60", "CoreCnt=1")
    try:
        reserved = cpu_set(re.search(r"CoreIDs=(\S+)", run("scontrol", "show", "reservation"))[1])
        for _ in range(3):
            cpus = start(cluster, "--bunit=X", "--time=5")["n1"]
            assert is_whole_caches(cpus) and not cpus & reserved
    finally:
        run("scontrol", "delete", "ReservationName=other")


# Jobs with a request

@pytest.mark.parametrize("tasks, held, dealt", [
    (6, [], [3, 3]), (5, ["0,4", "0", "0,4"], [3, 2]), (4, ["0", "0,4,8", "0,4,8"], [2, 1, 1])])
def test_sruns_tasks_each_get_a_cache_on_several_nodes(cluster, tasks, held, dealt):
    hold_all(cluster, *held)
    lines = run("srun", f"-n{tasks}", "--bunit=X", "sh", "-c",
                "echo $SLURMD_NODENAME $SLURM_JOB_CPUS_PER_NODE").splitlines()
    nodes = [line.split()[0] for line in lines]
    assert [nodes.count(node) for node in sorted(set(nodes))] == dealt


def test_a_batch_job_gathers_caches_from_several_nodes(cluster):
    hold_all(cluster, "0", "4", "8")
    job = cluster.submit("-n4", "--bunit=X")
    held = start_of(cluster, job).values()
    assert all(map(is_whole_caches, held)) and sum(map(len, held)) == 16
    cluster.wait_until(lambda: job in cluster.grants(), "the nodes to accept the job")


def test_three_sruns_for_one_free_cache_all_run(cluster):
    hold_all(cluster, SCATTERED, "0,4,12", SCATTERED)
    command = ["srun", "--quiet", "--bunit=X", "sh", "-c", "echo $SLURMD_NODENAME $BINDD_CPUS"]
    sruns = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [(srun.communicate()[0], srun.returncode) for srun in sruns] == [("n2 8-11\n", 0)] * 3


def test_an_array_that_may_not_be_requeued_runs_whole(cluster):
    hold_all(cluster, "0,4", "0,4,12", SCATTERED)
    array = cluster.submit("--bunit=X", "--array=1-20", "--no-requeue",
                           script='[ -n "$BINDD_CPUS" ]')
    cluster.wait_until(lambda: not run("squeue", "-h", f"-j{array}"), "the array")
    records = run("scontrol", "--oneliner", "show", "job", array)
    assert re.findall(r"JobState=(\w+)", records) == ["COMPLETED"] * 20


@pytest.mark.parametrize("request_, node, cpus", [
    ("bunit=X,bfilter=SccccccccSccccCCCC", "n2", "12-15"),
    ("bamount=2,bsort=sx", "n1", "13-14"),
    ("bamount=5,bwithin=S,bstart=S", "n2", "8-12")])
def test_filters_sorts_and_windows_choose_the_node_and_the_cores(cluster, request_, node, cpus):
    hold_all(cluster, "12,15,0" if node == "n2" else "12", "0" if node == "n2" else ALL, ALL)
    assert start(cluster, f"--binding={request_}") == {node: cpu_set(cpus)}


def test_cores_beyond_the_request_lie_beside_it(cluster):
    hold_all(cluster, "0,4-5,12", ALL, ALL)
    assert start(cluster, "--bunit=X", "-c6") == {"n1": cpu_set("8-11,13-14")}


def test_a_request_keeps_its_tasks_for_each_socket(cluster):
    hold_all(cluster, "0", ALL, ALL)
    cpus = start(cluster, "--bunit=X", "-N1", "-n2", "--ntasks-per-socket=1")["n1"]
    assert is_whole_caches(cpus) and {cpu // 8 for cpu in cpus} == {0, 1}


def test_a_request_starts_where_slurm_takes_fewer_cpus_than_mincpus(cluster):
    job = cluster.submit("--bunit=S", "-N2", "-n3", "-c8", "--mincpus=12")
    assert sorted(map(len, start_of(cluster, job).values())) == [8, 16]


def test_each_part_of_a_heterogeneous_job_gets_its_shape(cluster):
    hold_all(cluster, "0,4,12", "0", ALL)
    lines = run("srun", "--bunit=X", "printenv", "BINDD_CPUS", ":", "--bunit=S", "printenv",
                "BINDD_CPUS")
    assert sorted(lines.split()) == ["8-11", "8-15"]


def test_a_request_shares_a_whole_cache_where_jobs_may_share_cores(cluster):
    hold(cluster, "n1", "0-1,4-5,8-9,12-13", "-pshared")
    assert is_whole_caches(start(cluster, "-pshared", "--bunit=X")["n1"])


def test_squeue_has_the_time_at_which_the_shape_comes_free(cluster):
    hold_all(cluster, ALL, "", ALL)
    hold(cluster, "n2", "1,9", "--time=20")
    first = hold(cluster, "n2", "8", "--time=40")
    hold(cluster, "n2", "0", "--time=90")
    job = cluster.submit("--bunit=S", "--time=10")
    assert plan_of(cluster, job) == (time_of(cluster, first, "EndTime"), "n2")


def test_backfill_plans_a_request_on_several_nodes(cluster):
    ends = [hold(cluster, node, SCATTERED, f"--time={minutes}")
            for node, minutes in (("n1", 50), ("n2", 90), ("n3", 20))]
    job = cluster.submit("--bunit=X", "-n6", "--time=10")
    assert plan_of(cluster, job) == (time_of(cluster, ends[0], "EndTime"), "n[1,3]")


def test_a_job_that_wants_a_socket_keeps_its_place(cluster):
    hold_all(cluster, ALL, "", ALL)
    in_the_way = hold(cluster, "n2", "0", "--time=30")
    hold(cluster, "n2", "8", "--time=90")
    socket = cluster.submit("--bunit=S", "--time=10")
    long = cluster.submit("-c7", "--time=60")
    short = cluster.submit("-c7", "--time=5")
    start_of(cluster, short)
    assert states(cluster, [socket, long]) == ["PENDING", "PENDING"]
    run("scancel", in_the_way, short)
    assert start_of(cluster, socket) == {"n2": cpu_set("0-7")}
    assert cluster.job(socket)["Restarts"] == "0"


# Preemption

def test_an_urgent_plain_job_takes_scattered_cores_and_preempts_nothing(cluster):
    others = hold_all(cluster, ALL, SCATTERED, ALL)
    assert list(start(cluster, "-purgent", "-c4")) == ["n2"]
    assert states(cluster, others) == ["RUNNING"] * 3


def test_an_urgent_request_preempts_only_the_jobs_on_its_cache(cluster):
    hold(cluster, "n1", ALL, "-purgent")
    hold(cluster, "n3", ALL, "-purgent")
    hold(cluster, "n2", "0,4,12", "-purgent")
    jobs = [hold(cluster, "n2", cpus) for cpus in ("1", "8", "5-6", "9", "13")]
    assert start(cluster, "-purgent", "--bunit=X") == {"n2": cpu_set("8-11")}
    assert states(cluster, jobs) == ["RUNNING", "PREEMPTED", "RUNNING", "PREEMPTED", "RUNNING"]


def test_an_urgent_request_preempts_nothing_if_that_would_not_help(cluster):
    jobs = []
    for node in cluster.nodes:
        hold(cluster, node.name, SCATTERED, "-purgent")
        jobs.append(hold(cluster, node.name, "1-3,5-7,9-11,13-15"))
    assert waits(cluster, cluster.submit("-purgent", "--bunit=X"))
    assert states(cluster, jobs) == ["RUNNING"] * 3


def test_an_urgent_request_preempts_nothing_while_a_cache_is_free(cluster):
    jobs = hold_all(cluster, SCATTERED, ALL, "0,4,8")
    assert start(cluster, "-purgent", "--bunit=X") == {"n3": cpu_set("12-15")}
    assert states(cluster, jobs) == ["RUNNING"] * 3
