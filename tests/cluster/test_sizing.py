"""Sizing and the nodes' descriptions under a real Slurm, with two threads a core.

n1, n2 and n3 have sockets of 8 cores. n4 has sockets of 24, each larger than one of those nodes.
"""

import json
import os
import re
import subprocess
from dataclasses import replace

import pytest

from slurm_cluster import ETC, PLUGINS, SHARE, WORK, Cluster, Setup, Shape, run

SMALL = Shape(nodes=4, sockets=2, caches=2, cores=4, threads=2)
LARGE = Shape(sockets=2, caches=3, cores=8, threads=2)
SETUP = Setup(slurm={"partitions": ["main", "gpu"]}, more_conf="""\
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,extra_constraints
EpilogMsgTime=0
GresTypes=gpu,disk
ScronParameters=enable
PartitionName=gpu Nodes=n[1-2] DefCpuPerGPU=12
PartitionName=plain Nodes=n[1-4]
""")
# Any devices will do, as nothing opens them.
GRES_CONF = """\
NodeName=n[1-3] Name=gpu Type=a100 File=/dev/zero
NodeName=n[1-3] Name=gpu Type=a100 File=/dev/full
NodeName=n4 Name=gpu Type=a10 File=/dev/zero
"""
SITES_SCRIPT = """\
function slurm_job_submit(job)
  job.partition = job.partition or "gpu"
  job.comment = job.comment or "seen"
  return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""


class MixedCluster(Cluster):
    def start(self):
        self.nodes[3].shape = LARGE
        for node in self.nodes:
            node.options = "Features=small,site Gres=gpu:a100:2,disk:1"
        self.nodes[3].options = "Features=site Gres=gpu:a10:1,disk:2 TmpDisk=1"
        (ETC / "gres.conf").write_text(GRES_CONF)
        super().start()


@pytest.fixture(scope="module")
def started():
    with MixedCluster(SMALL, SETUP) as cluster:
        for name, row in ("n1", 2), ("n4", 10):
            run("scontrol", "update", f"NodeName={name}", "Extra=" + json.dumps({"row": row}))
        yield cluster
    for name in "gres.conf", "job_submit.lua":
        (ETC / name).unlink(missing_ok=True)


@pytest.fixture
def cluster(started):
    yield started
    run("scancel", "--me")
    started.wait_until(lambda: not run("squeue", "-h") and not started.grants(), "the jobs to end")


@pytest.fixture
def descriptions(cluster):
    """The controller's file, for a test that changes it or the rest of the controller's set-up."""
    yield WORK / "slurm-nodes.jsonl"
    (WORK / "slurm-nodes.jsonl").unlink()
    cluster.describe()
    cluster.reconfigure(SETUP)


def outcome(cluster, options):
    """The CPUs counted for each task, and the cores that Slurm gives the job on each node."""
    job = cluster.submit(*options.split(), f"-o{WORK}/%j.out",
                         script="srun true; echo status $?; exec sleep 1d")
    output = WORK / f"{job}.out"

    def has_run_a_step():
        record = cluster.job(job)
        assert record["Restarts"] == "0", record["AdminComment"]
        return output.exists() and "status" in output.read_text()

    cluster.wait_until(has_run_a_step, f"job {job}")
    assert "status 0" in output.read_text(), output.read_text()
    cores = {name: len(cpus) // 2 for name, cpus in cluster.cpus(job).items()}
    return int(cluster.job(job)["CPUs/Task"]), cores


def counted(cluster, options):
    return int(cluster.job(cluster.submit("--hold", *options.split()))["CPUs/Task"])


def rejection(*command):
    with pytest.raises(RuntimeError) as failure:
        run(*command)
    return str(failure.value).partition("): ")[2]


def doctor(host):
    done = subprocess.run(["bindctl", "doctor", "-json", "-host", host], stdout=subprocess.PIPE)
    return [(check["status"], check["detail"]) for check in json.loads(done.stdout)["checks"]
            if re.search("description|controller|job_submit", check["detail"])]


@pytest.mark.parametrize("options", [
    "-wn4", "-xn[1-2,3]", "--gres=gpu:a10:1", "--gpus=a10:1", "--gres=disk:2", "--extra=row>9",
    "--mincpus=40", "--tmp=1", "--cores-per-socket=9"])
def test_a_job_that_can_get_only_the_large_node_is_sized_for_it(cluster, options):
    assert outcome(cluster, f"--bunit=S {options}") == (48, {"n4": 24})


@pytest.mark.parametrize("options", [
    "", "-wn1", "-xn4", "-Csmall", "-Csite", "--extra=row<9", "--gres=gpu:1", "--gres=gpu:a100:1"])
def test_a_job_is_sized_for_most_of_the_nodes_that_it_can_get(cluster, options):
    cpus, held = outcome(cluster, f"--bunit=S {options}")
    assert (cpus, list(held.values())) == (16, [8])


def test_a_job_waits_for_a_small_node_while_the_large_one_would_refuse_it(cluster):
    full = cluster.allocate("-N3", "-Csmall", "--exclusive")
    cluster.wait_until(lambda: full in cluster.grants(), "the small nodes to be full")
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
    ("--bunit=S -N4", 1, {"n1": 16, "n2": 16, "n3": 16, "n4": 48}),
    ("--bunit=S -wn1,n4", 1, {"n1": 16, "n4": 48}),
    ("--bunit=S --bamount=2 --btype=host -wn1 -N1 -n5", 1, {"n1": 16}),
    ("--bunit=S --btype=host -N2 -n16 --ntasks-per-node=8 -xn[3-4]", 2, {"n1": 8, "n2": 8}),
    ("--bunit=S --bamount=2 --hint=nomultithread -wn1", 16, {"n1": 16}),
    ("--bunit=X -c2 -wn1", 8, {"n1": 4}),
    ("--bunit=X -c12 -wn1", 12, {"n1": 6}),
    ("--bunit=X --bamount=all -wn1", 1, {"n1": 16}),
    ("--bunit=X --bamount=all -n2 -wn1 -N1", 8, {"n1": 16}),
    ("--binding=cores=all -wn4", 1, {"n4": 48}),
    ("--binding=bamount=all,bwithin=X -wn1", 1, {"n1": 16}),
    ("--binding=bamount=all,bwithin=X -c8 -wn1", 8, {"n1": 4})])
def test_a_job_runs_at_its_first_try(cluster, options, cpus, held):
    assert outcome(cluster, options) == (cpus, held)


@pytest.mark.parametrize("options, cores", [
    ("--gres=gpu:1 --bunit=X", 6), ("--gres=gpu:2 --bunit=X", 12), ("--gres=gpu:1 --bunit=S", 8),
    ("--gpus=2 -n2 --bunit=X", 12), ("--gpus-per-task=1 -n1 --bunit=S", 8),
    ("--gres=gpu:2 -n2 --bunit=S", 16), ("--gres=gpu:1 --cpus-per-gpu=10 --bunit=X", 5)])
def test_a_job_keeps_the_cpus_that_come_with_its_gpus(cluster, options, cores):
    assert outcome(cluster, f"-pgpu {options} -wn1")[1] == {"n1": cores}


def test_a_job_whose_nodes_get_different_numbers_of_tasks_keeps_its_total_of_cpus(cluster):
    # Its GPUs bring 48 CPUs, but only 12 for each of two tasks on one node.
    cpus, held = outcome(cluster, "-pgpu --gres=gpu:2 -N2 -n3 --bamount=7")
    assert (cpus, sum(held.values())) == (16, 24)


def test_a_step_runs_in_a_job_that_got_its_node_whole(cluster):
    request = "--binding=bunit=X,bamount=all", "-wn1"
    for command in ["srun", *request], ["salloc", *request, "srun"]:
        assert run(*command, "printenv", "BINDD_CPUS") == "0-31\n"


@pytest.mark.parametrize("command, reason", [
    ("sbatch --bunit=E --wrap", "efficiency core"),
    ("sbatch --bunit=X -N1 -n7 --wrap", "7 L3 caches"),
    ("sbatch --binding=bamount=9,bwithin=X --wrap", "L3 cache"),
    ("sbatch --binding=bnear=mlx5_9 --wrap", "mlx5_9"),
    ("sbatch --bfilter=ScC --wrap", "filter"),
    ("sbatch --bunit=X --bamount=5 -wn1,n4 --wrap", "--nodelist"),
    ("sbatch --bunit=X --bamount=5 -N2 --wrap", "needs 2 nodes, and only 1"),
    ("sbatch --bunit=X -pgpu --gres=gpu:1 --cpus-per-gpu=2 --wrap", "--cpus-per-gpu"),
    ("srun --bunit=X -c2 -wn1", "give -c8"),
    ("srun --bunit=S --bamount=3", "3 sockets")])
def test_a_request_that_could_never_be_met_is_rejected_with_the_reason(cluster, command, reason):
    said = rejection(*command.split(), "true")
    assert re.search(f"bindd: .*{re.escape(reason)}", said), said


def test_a_job_is_left_alone_outside_the_sites_partitions_and_without_a_request(cluster):
    assert [counted(cluster, options) for options in ("--bunit=X -pplain", "-n2")] == [1, 1]


def test_a_request_in_a_crontab_is_refused(cluster):
    (WORK / "crontab").write_text("#SCRON --bunit=X\n@yearly true\n")
    assert "cannot pass --bunit" in rejection("scrontab", WORK / "crontab")
    assert run("squeue", "-h") == ""


def test_a_node_that_is_out_of_service_still_counts(cluster):
    run("scontrol", "update", "NodeName=n4", "State=DRAIN", "Reason=test")
    try:
        assert counted(cluster, "--bunit=X --bamount=6") == 96
    finally:
        run("scontrol", "update", "NodeName=n4", "State=RESUME")


def test_unknown_and_stale_nodes_are_left_to_slurm_and_the_doctor_names_them(cluster, descriptions):
    assert doctor("login") == []
    descriptions.write_text(
        run("bindctl", "describe", "-topology", SMALL.topology, "n[1-2],n4") + '{"nodes":"n3",\n')
    cluster.reconfigure(SETUP)
    assert [counted(cluster, f"--bunit=X -wn{node}") for node in (1, 3, 4)] == [8, 1, 1]
    assert counted(cluster, "--bunit=X -xn[1-2]") == counted(cluster, "--bunit=E") == 1
    assert outcome(cluster, "-c4 -wn4") == (4, {"n4": 2})
    bad_line, unknown, stale = doctor("login")
    assert bad_line[0] == "fault" and "slurm-nodes.jsonl:2 is ignored" in bad_line[1]
    assert unknown[0] == "warning" and "no description of n3," in unknown[1]
    assert stale[0] == "warning" and re.search("of n4 is stale.* 2:48:96 .* 2:16:32", stale[1])


def test_a_file_that_is_a_pipe_does_not_stop_the_controller(cluster, descriptions):
    descriptions.unlink()
    os.mkfifo(descriptions)
    cluster.reconfigure(SETUP)
    assert counted(cluster, "--bunit=X") == 1
    assert "is not a plain file" in doctor("login")[0][1]


def test_beside_another_slurm_no_job_is_sized(cluster, descriptions, tmp_path):
    for name in "select_cons_tres.so", "job_submit_bindd.so":
        code = (PLUGINS / name).read_bytes()
        (tmp_path / name).write_bytes(re.sub(rb"(built for Slurm )\d\d", rb"\g<1>99", code))
    cluster.reconfigure(replace(SETUP, plugins=tmp_path))
    assert counted(cluster, "--bunit=X") == counted(cluster, "--bunit=E") == 1
    assert cluster.log().count("so no job is sized") == 1
    assert "job_submit_bindd did not answer" in doctor("login")[0][1]


def test_the_doctor_on_a_node_compares_the_controllers_description_with_the_host(cluster):
    [(status, detail)] = doctor("n1")  # which is not the described host
    assert status == "fault" and "n1 is stale: this host has other" in detail


@pytest.mark.parametrize("script", [
    SITES_SCRIPT + "return slurm.SUCCESS\n",
    SITES_SCRIPT + f'local bindd = dofile("{SHARE}/bindd.lua")\nbindd.steer({{prefer = true}})\n'],
    ids=["ends in return", "still steers"])
def test_a_job_is_sized_after_the_sites_own_script(cluster, descriptions, script):
    (ETC / "job_submit.lua").write_text(script)
    cluster.reconfigure(replace(SETUP, more_conf=SETUP.more_conf + "JobSubmitPlugins=lua,bindd\n"))
    job = cluster.job(cluster.submit("--hold", "--bunit=X"))
    # The script chose a partition of small nodes. With n4, the count would be 16.
    assert (job["Comment"], job["Partition"], job["CPUs/Task"]) == ("seen", "gpu", "8")
    assert doctor("login") == []
