"""Real Open MPI, MPICH and OpenMP report the CPUs that they were given."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from cluster import BOTH, HOME, Gate, Job, ctl_on_node2, disjoint, wait_until
from node import ctl, run
from support.harness import cpu_set, require

PROGRAMS = f"{os.environ['BINDD_BUILD']}/tests/system/slurm"
OPEN_MPI, MPICH, OPENMP = (f"{PROGRAMS}/{name}_report" for name in ("openmpi", "mpich", "openmp"))
# None of this concerns binding: it lets root launch, and skips the probing for fast networks.
QUICK = ("export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 "
         "OMPI_MCA_btl=self,sm,tcp OMPI_MCA_osc=sm "
         "UCX_TLS=self,sm HWLOC_COMPONENTS=-linuxio,-pci;")

PLAIN_OPEN_MPI = f"mpirun.openmpi -n 2 {OPEN_MPI}"
RANKFILE = ("bindctl env -job $BINDD_JOB -format rankfile >ranks.$$ && "
            f"mpirun.openmpi -n 2 --map-by rankfile:file=ranks.$$ --bind-to core {OPEN_MPI}")
PLAIN_MPICH = f"mpirun.mpich -n 2 {MPICH}"
HYDRA = f'eval "$(bindctl env -job $BINDD_JOB -format hydra)" && {PLAIN_MPICH}'
PLACES = ('eval "$(bindctl env -job $BINDD_JOB -format omp)" && '
          f"OMP_PROC_BIND=true OMP_NUM_THREADS=2 {OPENMP}")

# Two slots on cores that are neither the first nor neighbours.
REQUEST = "-slots 2 -allowed 2-3,6-7"
SLOTS = [{2, 3}, {6, 7}]
GRANT = {2, 3, 6, 7}


def masks(output):
    ranks = re.findall(r"^rank (\d+) on ([\d ]+)$", output, re.MULTILINE)
    return [set(map(int, mask.split())) for _, mask in sorted(ranks)]


@pytest.fixture(scope="module", params=["cgroup", "affinity"])
def launch(request, tmp_path_factory):
    """Runs a script under `bindctl run`, against an agent that enforces in the given way."""
    folder = tmp_path_factory.mktemp("agent")
    socket = folder / "socket"
    agent = subprocess.Popen(["bindd", "-socket", socket, "-state_dir", folder,
                              "-enforce", request.param])
    wait_until(socket.exists)

    def under_run(script):
        return masks(run("env", "-C", folder, f"BINDD_SOCKET={socket}", "bindctl", "run",
                         *REQUEST.split(), "-wait", "--", "sh", "-c", QUICK + script))

    yield under_run
    agent.terminate()
    agent.wait()


@pytest.mark.parametrize("script", [PLAIN_OPEN_MPI, PLAIN_MPICH], ids=["openmpi", "mpich"])
def test_an_unmodified_mpirun_stays_inside_its_grant(launch, script):
    first, second = launch(script)
    assert first | second == GRANT


@pytest.mark.parametrize("script", [RANKFILE, HYDRA, PLACES], ids=["rankfile", "hydra", "omp"])
def test_each_rank_gets_its_slot(launch, script):
    assert launch(script) == SLOTS


@pytest.mark.modes("slurm-chooses")
def test_launchers_stay_in_a_child_inside_slurms_cpuset(mode, gate):
    first_core = Job("-c2", f"report job {gate}")
    assert first_core.report("job")["mask"] == {0, 1}
    scripts = [PLAIN_OPEN_MPI, RANKFILE, PLAIN_MPICH, HYDRA, PLACES]
    job = Job("-n3 -c2", QUICK + "".join(
        f"bindctl run {REQUEST} -wait -- sh -c '{script}'; echo ==;" for script in scripts))
    for done in range(len(scripts)):
        wait_until(lambda: job.output().count("==\n") > done)
    found = [masks(part) for part in job.output().split("==\n")[:-1]]
    assert found == [[GRANT] * 2, SLOTS, [GRANT] * 2, SLOTS, SLOTS], job.output()


@pytest.mark.modes(*BOTH)
def test_ranks_on_two_nodes_communicate_and_each_has_its_own_cpus(mode, gate):
    """Another job has node1's first core, so the two nodes give this one different CPUs."""
    require(any(Path("/usr/lib").glob("*/slurm-wlm/mpi_pmix*.so")), "this Slurm has no PMIx plugin")
    assert Job("-c2", f"report job {gate}").report("job")["mask"] == {0, 1}
    # As bindd-rank(7) says: Slurm's own cpuset would give mpirun's daemon the CPUs of one task.
    unset = "env -u SLURM_CPUS_PER_TASK -u SLURM_TRES_PER_TASK" if mode == "slurm-chooses" else ""
    job = Job("-p both -N2 -n4 -c2 --ntasks-per-node 2 --bunit C", QUICK + f"""
        srun --mpi=pmix {OPEN_MPI}; echo ==
        {unset} mpirun.openmpi {OPEN_MPI}; echo ==
        report done {gate}""")
    for done in range(2):
        wait_until(lambda: job.output().count("==\n") > done)
    held = [cpu_set(on_node(f"status -job {job.id}")["cpus"]) for on_node in (ctl, ctl_on_node2)]
    assert held[0] != held[1]
    for output in job.output().split("==\n")[:2]:
        ranks = masks(output)
        assert [len(mask) for mask in ranks] == [2] * 4, job.output()
        assert [ranks[0] | ranks[1], ranks[2] | ranks[3]] == held, job.output()


@pytest.mark.modes("agent-chooses")
def test_three_mpiruns_share_a_scattered_allocation_that_fits_two(mode):
    allocation = {1, 2, 5, 7}
    gates = [Gate(HOME / f"mpirun-{number}") for number in range(3)]
    job = Job("-c8 --binding=bunit=T,bamount=4,allowed=1-2,5,7", QUICK + "".join(
        f"bindctl run -job mpirun{number} -bunit T -bamount 2 -wait -- mpirun.openmpi -n 1 "
        f"report mpirun{number} {gate} &" for number, gate in enumerate(gates)) + "wait")

    def started():
        return [int(number) for number in re.findall(r'"label":"mpirun(\d)"', job.output())]

    wait_until(lambda: len(started()) == 2 and ctl("status").get("waiters"))
    first, second = (job.report(f"mpirun{number}")["mask"] for number in started())
    assert disjoint([first, second]) and first | second == allocation
    gates[started()[0]].open()
    wait_until(lambda: len(started()) == 3)
    assert job.report(f"mpirun{started()[2]}")["mask"] == first
    for gate in gates:
        gate.open()
    assert job.end_state() == "COMPLETED"
