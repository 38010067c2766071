"""Sizing under a real Slurm, with two threads a core.

n1, n2 and n3 have sockets of 8 cores. n4 has sockets of 24, each larger than one of those nodes.
"""

import json
import re

import pytest

from slurm_cluster import ETC, Cluster, Setup, Shape, run

SMALL = Shape(nodes=4, sockets=2, caches=2, cores=4, threads=2)
LARGE = Shape(sockets=2, caches=3, cores=8, threads=2)


class MixedCluster(Cluster):
    def configure(self):
        self.nodes[3].shape = LARGE
        super().configure()
        text = (ETC / "slurm.conf").read_text()
        text = re.sub(r"NodeName=n[1-3] .*", r"\g<0> Features=small,site", text)
        text = re.sub(r"NodeName=n4 .*", r"\g<0> Features=site RealMemory=100 Gres=disk:2", text)
        (ETC / "slurm.conf").write_text(text + "GresTypes=disk\n")


@pytest.fixture(scope="module")
def started():
    with MixedCluster(SMALL, Setup(publisher_options="--interval 0.1 --check 2")) as cluster:
        for name, row in ("n1", 2), ("n4", 10):
            extra = json.loads(re.search(r"Extra=(.*)", run("scontrol", "show", "node", name))[1])
            run("scontrol", "update", f"NodeName={name}",
                "Extra=" + json.dumps(extra | {"row": row, "rack": name}))
        cluster.survey()
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    run("scancel", "--me")
    started.wait_until(lambda: not run("squeue", "-h") and not started.grants(), "the jobs to end")
    started.settle()


def outcome(cluster, options):
    """The CPUs counted for each task, and the cores that the job holds on each of its nodes."""
    job = cluster.submit(*options.split())

    def holdings():
        record = cluster.job(job)
        assert record["Restarts"] == "0", record.get("AdminComment")
        cores = {node.name: node.shape.node_cores - node.available("C") for node in cluster.nodes}
        held = {name: count for name, count in cores.items() if count}
        return record["JobState"] == "RUNNING" and len(held) == int(record["NumNodes"]) and held

    held = cluster.wait_until(holdings, f"job {job}")
    return int(cluster.job(job)["CPUs/Task"]), held


@pytest.mark.parametrize("options", [
    "-wn4", "-xn[1-2,3]", "--mem=50", "--gres=disk:1", "--extra=row>9", "--extra=rack=n4|row=3"])
def test_a_job_that_can_get_only_the_large_node_is_sized_for_it(cluster, options):
    assert outcome(cluster, f"--bunit=S {options}") == (48, {"n4": 24})


@pytest.mark.parametrize("options", ["", "-wn1", "-xn4", "-Csmall", "-Csite", "--extra=row<9"])
def test_a_job_is_sized_for_most_of_the_nodes_that_it_can_get(cluster, options):
    cpus, held = outcome(cluster, f"--bunit=S {options}")
    assert (cpus, list(held.values())) == (16, [8])


def test_a_job_waits_for_a_small_node_while_the_large_one_would_refuse_it(cluster):
    full = cluster.allocate("-N3", "-Csmall", "--exclusive")
    cluster.wait_until(lambda: full in cluster.grants(), "the small nodes to be full")
    cluster.settle()
    job = cluster.submit("--bunit=S", "-Csite")
    cluster.wait_until(lambda: cluster.job(job)["Reason"] != "None", "Slurm's verdict")
    run("scancel", full)
    node, _ = cluster.wait_until(lambda: cluster.grants().get(job), "the job")
    assert (node.shape, cluster.job(job)["Restarts"]) == (SMALL, "0")


def test_a_job_is_sized_for_the_nodes_of_its_reservation(cluster):
    run("scontrol", "create", "reservation", "ReservationName=r", "Nodes=n4", "StartTime=now",
        "Duration=60", "Users=root")
    assert outcome(cluster, "--bunit=S --reservation=r") == (48, {"n4": 24})
    run("scancel", "--me")
    cluster.wait_until(lambda: not run("squeue", "-h"), "the job to end")
    run("scontrol", "delete", "ReservationName=r")


@pytest.mark.parametrize("options, cpus, held", [
    ("--bunit=S -N3", 16, {"n1": 8, "n2": 8, "n3": 8}),
    # No one count suits all of these nodes, so the job gets them whole.
    ("--bunit=S -N4", 16, {"n1": 8, "n2": 8, "n3": 8, "n4": 24}),
    ("--bunit=S -wn1,n4", 16, {"n1": 8, "n4": 24}),
    ("--bunit=S --bamount=2 --btype=host -wn1 -N1 -n5", 1, {"n1": 16}),
    ("--bunit=S --btype=host -N2 -n15 --ntasks-per-node=8 -xn[3-4]", 3, {"n1": 8, "n2": 8}),
    ("--bunit=S --bamount=2 --hint=nomultithread -wn1", 16, {"n1": 16}),
    ("--bstrategy=tight --hint=nomultithread -N1 -n16 -wn1", 1, {"n1": 16}),
    ("--bunit=X --bamount=all -wn1", 8, {"n1": 16}),
    ("--binding=cores=all -wn4", 2, {"n4": 48}),
    ("--binding=bamount=all,bwithin=X -wn1", 2, {"n1": 4})])
def test_a_job_runs_at_its_first_try(cluster, options, cpus, held):
    assert outcome(cluster, options) == (cpus, held)


def test_a_step_runs_in_a_job_that_got_its_node_whole(cluster):
    request = "--binding=bunit=X,bamount=all", "-wn1"
    for command in ["srun", *request], ["salloc", *request, "srun"]:
        assert run(*command, "printenv", "BINDD_CPUS") == "0-31\n"


def test_a_count_for_all_of_a_part_is_the_users(cluster):
    job = cluster.submit("--binding=bamount=all,bwithin=X", "-c8", "-wn1")
    cluster.wait_until(lambda: job in cluster.grants(), "the job")
    assert cluster.job(job)["NumCPUs"] == "8"


def test_a_preference_counts_the_threads_that_a_job_leaves_idle(cluster):
    job = cluster.submit("-c4", "--hint=nomultithread", "--hold")
    assert cluster.job(job)["Prefer"] == "bindd_fit8"
