"""The select plugin on sites that differ in their settings, and when something is wrong."""

import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from slurm_cluster import ETC, PLUGINS, WORK, Cluster, Setup, Shape, cpu_set, run
from small_cluster import (A_CORE_OF_EACH_CACHE, ALL, SHAPE, hold, hold_all, is_whole_caches,
                           plan_of, start, start_of, time_of, waits)

BRISK = Setup(brisk=True)
SCATTERED = A_CORE_OF_EACH_CACHE
SLURMS_CHOICE = {"n1": cpu_set("1-4")}  # for four cores, while only core 0 is in use


def choice_beside_core_0(cluster):
    assert start(cluster, "-wn1", "-c1") == {"n1": {0}}
    return start(cluster, "-wn1", "-c4")


def test_a_roll_back_leaves_running_and_waiting_jobs_alone():
    with Cluster(SHAPE, BRISK) as cluster:
        others = hold_all(cluster, "", ALL, ALL)
        running = cluster.submit("--bunit=X", "-n3",
                                 script=f"until [ -e {WORK}/end ]; do sleep 1; done")
        cpus = start_of(cluster, running)
        waiting = cluster.submit("-c16")
        cluster.reconfigure(replace(BRISK, selects=False))
        loaded = Path(f"/proc/{cluster.controller.pid}/maps").read_text()
        assert "select_cons_tres.so" in loaded and "bindd/select_cons_tres.so" not in loaded
        assert (cluster.cpus(running), waits(cluster, waiting)) == (cpus, True)
        run("scancel", others[0])
        assert list(start_of(cluster, waiting)) == ["n2"]
        (WORK / "end").touch()
        cluster.wait_until(lambda: cluster.job(running)["JobState"] == "COMPLETED", "the job's end")
        assert choice_beside_core_0(cluster) == SLURMS_CHOICE
        cluster.reconfigure(BRISK)
        assert start(cluster, "-wn1", "-c4") == {"n1": cpu_set("8-11")}


def test_beside_another_slurm_every_call_is_passed_on(tmp_path):
    for name in "select_cons_tres.so", "job_submit_bindd.so":
        code, count = re.subn(rb"(?<=built for Slurm )\d\d", b"99", (PLUGINS / name).read_bytes())
        assert count == 1
        (tmp_path / name).write_bytes(code)
    with Cluster(replace(SHAPE, nodes=1), replace(BRISK, plugins=tmp_path)) as cluster:
        assert choice_beside_core_0(cluster) == SLURMS_CHOICE
        said = re.findall(r"bindd: built for Slurm 99.*, but this is Slurm (\S+), so Slurm chooses",
                          cluster.log())
        assert said == [run("sinfo", "--version").split()[1]]


def test_a_fault_at_any_point_falls_back_on_slurms_own_answer(tmp_path):
    library = tmp_path / "failing_malloc.so"
    subprocess.run(["g++", "-shared", "-fPIC", "-o", library,
                    Path(__file__).with_name("failing_malloc.cc")], check=True)
    switch = tmp_path / "fail"
    variables = {"LD_PRELOAD": str(library), "FAIL_WHILE_EXISTS": str(switch)}
    with Cluster(SHAPE, replace(BRISK, controller_environment=variables)) as cluster:
        switch.touch()
        taken = set()
        for cores in [1, 2, 3] * 7:
            ((node, cpus),) = start(cluster, "--immediate", f"-c{cores}").items()
            assert len(cpus) == cores and not taken & {(node, cpu) for cpu in cpus}
            taken |= {(node, cpu) for cpu in cpus}
        assert cluster.log().count("bindd: std::bad_alloc, so Slurm chooses for job") == 10
        switch.unlink()
        run("scancel", "--me")
        cluster.wait_until(lambda: not run("squeue", "-h"), "the jobs to end")
        assert is_whole_caches(choice_beside_core_0(cluster)["n1"])


class PartlyDescribed(Cluster):
    def describe(self):
        (WORK / "slurm-nodes.jsonl").write_text(
            run("bindctl", "describe", "-topology", replace(SHAPE, cores=8).topology, "n1")
            + run("bindctl", "describe", "-topology", SHAPE.topology, "n3"))


def test_a_node_whose_description_is_stale_or_missing_is_left_to_slurm():
    with PartlyDescribed(SHAPE, BRISK) as cluster:
        for node, cpus in ("n1", "1-4"), ("n2", "1-4"), ("n3", "4-7"):
            start(cluster, f"-w{node}", "-c1")
            assert start(cluster, f"-w{node}", "-c4") == {node: cpu_set(cpus)}


def test_a_request_wakes_a_node_and_a_plain_job_does_not(tmp_path):
    resume = tmp_path / "resume"
    resume.write_text(f'#!/bin/sh\necho "$1" >>{WORK}/woken\n')
    resume.chmod(0o755)
    conf = (f"SuspendProgram=/bin/true\nResumeProgram={resume}\nSuspendTime=3600\n"
            "SuspendTimeout=1\nResumeTimeout=600\nSlurmctldParameters=power_save_interval=1\n")
    with Cluster(SHAPE, replace(BRISK, more_conf=conf)) as cluster:
        hold_all(cluster, SCATTERED, SCATTERED)
        cluster.nodes[2].slurmd.terminate()
        run("scontrol", "update", "NodeName=n3", "State=POWER_DOWN")
        cluster.wait_until(lambda: run("sinfo", "-h", "-nn3", "-o%t") == "idle~\n", "n3 to sleep")
        assert list(start(cluster, "-c4")) != ["n3"]
        assert list(start_of(cluster, cluster.submit("--bunit=X"))) == ["n3"]
        woken = WORK / "woken"
        cluster.wait_until(lambda: woken.exists() and woken.read_text() == "n3\n", "n3 to wake")


def test_a_job_on_several_nodes_stays_on_the_switch_that_slurm_chose(request):
    (ETC / "topology.conf").write_text("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\n"
                                       "SwitchName=top Switches=a,b\n")
    request.addfinalizer((ETC / "topology.conf").unlink)
    setup = replace(BRISK, more_conf="TopologyPlugin=topology/tree\n")
    with Cluster(replace(SHAPE, nodes=4), setup) as cluster:
        hold_all(cluster, SCATTERED, "0", "0", ALL)
        cpus = start(cluster, "-N2", "-n2", "-c4")
        assert list(cpus) == ["n1", "n2"] and cpus["n2"] == cpu_set("4-7")


def test_a_request_suspends_the_job_on_its_cache():
    conf = ("PreemptType=preempt/partition_prio\nPreemptMode=SUSPEND,GANG\n"
            "PartitionName=urgent Nodes=ALL PriorityTier=2\n")
    with Cluster(replace(SHAPE, nodes=1), replace(BRISK, more_conf=conf)) as cluster:
        hold(cluster, "n1", "0,4,12", "-purgent")
        aside, in_the_way = hold(cluster, "n1", "1"), hold(cluster, "n1", "8")
        assert start(cluster, "-purgent", "--bunit=X") == {"n1": cpu_set("8-11")}
        cluster.wait_until(lambda: cluster.job(in_the_way)["JobState"] == "SUSPENDED", "suspension")
        assert cluster.job(aside)["JobState"] == "RUNNING"


def test_slurms_threads_are_counted_in_whole_cores():
    with Cluster(Shape(nodes=1, sockets=2, caches=2, cores=4, threads=2), BRISK) as cluster:
        assert start(cluster, "-c1") == {"n1": {0, 1}}
        for options, cpus in [("-c8", "8-15"), ("--bunit=X", "16-23"), ("-c3", "2-5"),
                              ("-c4 --hint=nomultithread", "24-31")]:
            assert start(cluster, *options.split()) == {"n1": cpu_set(cpus)}


def test_a_job_waits_for_an_unsplit_place_and_keeps_its_node():
    with Cluster(SHAPE, replace(BRISK, slurm={"unsplit_wait": 1800})) as cluster:
        hold_all(cluster, ALL, "0,4,12", ALL)
        in_the_way = hold(cluster, "n2", "8")
        job = cluster.submit("-c4", "--time=10")
        assert plan_of(cluster, job)[1] == "n2"
        long, short = cluster.submit("-c1", "--time=60"), cluster.submit("-c1", "--time=5")
        start_of(cluster, short)
        assert not cluster.cpus(job) and not cluster.cpus(long)
        run("scancel", in_the_way, short)
        assert start_of(cluster, job) == {"n2": cpu_set("8-11")}
        assert list(start(cluster, "--immediate", "-c4")) == ["n2"]


def test_the_wait_counts_from_when_the_job_could_have_started_split():
    with Cluster(SHAPE, Setup(slurm={"unsplit_wait": 4})) as cluster:
        hold_all(cluster, ALL, SCATTERED, ALL)
        rest = hold(cluster, "n2", "1-3,5-7,9-11,13-15")
        job = cluster.submit("-c4")
        time.sleep(5)
        run("scancel", rest)
        assert list(start_of(cluster, job)) == ["n2"]
        assert time_of(cluster, job, "StartTime") >= time_of(cluster, rest, "EndTime") + 4
