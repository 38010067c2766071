"""Real launchers start ranks that have their own cores, memory, GPU and OpenMP threads.

The guest has a NUMA node for each core. The agent is told of a GPU on each socket.
"""

import re
from pathlib import Path

import pytest

from cluster import Job
from node import run, status, systemctl
from support.harness import cpu_set, wait_until
from test_mpi import MPICH, OPEN_MPI, OPENMP, QUICK, masks

DESCRIPTION = Path("/etc/bindd/gpus.xml")
DROP_IN = Path("/run/systemd/system/bindd.service.d/gpus.conf")
REPORT = Path("/usr/local/bin/rank-report")
GPU = '<object type="PCIDev" pci_busid="0000:{}0:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00"/>'
# Mask, memory policy and GPU, for two ranks with -bmem interleave.
SOCKETS = [({0, 1, 2, 3}, "interleave:0-1", "0"), ({4, 5, 6, 7}, "interleave:2-3", "1")]


def restart_agent():
    systemctl("daemon-reload")
    systemctl("restart bindd.service")


@pytest.fixture
def gpus():
    xml = run("lstopo-no-graphics", "--no-io", "--of", "xml")
    DESCRIPTION.parent.mkdir(exist_ok=True)
    DESCRIPTION.write_text(re.sub(
        r'(?ms)^( *)<object type="Package" os_index="(\d)".*?(?=^\1</object>)',
        lambda socket: socket[0] + GPU.format(int(socket[2]) + 1) + "\n", xml))
    DROP_IN.parent.mkdir(exist_ok=True)
    DROP_IN.write_text(f"[Service]\nEnvironment=HWLOC_XMLFILE={DESCRIPTION} HWLOC_THISSYSTEM=1\n")
    REPORT.write_text("""#!/bin/sh
read -r _ policy _ </proc/self/numa_maps
echo "told $(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status) $policy $CUDA_VISIBLE_DEVICES"
echo "threads $OMP_NUM_THREADS"
exec "$@"
""")
    REPORT.chmod(0o755)
    restart_agent()
    yield
    DROP_IN.unlink()
    restart_agent()


def told(output):
    lines = sorted(re.findall(r"^told (\S+) (\S+) (\S+)$", output, re.MULTILINE))
    return [(cpu_set(mask), policy, gpu) for mask, policy, gpu in lines]


def test_mpirun_gives_each_rank_a_socket_whether_or_not_it_binds_them(gpus):
    for launcher, program in (("mpirun.openmpi --bind-to core", OPEN_MPI), ("mpirun.mpich", MPICH)):
        output = run("sh", "-c", f"{QUICK} {launcher} -n 2 bindctl rank -deadline 100 "
                     f"-bmem interleave -- {REPORT} {program}")
        assert told(output) == SOCKETS
        assert masks(output) == [mask for mask, *_ in SOCKETS]
        assert re.findall(r"^threads (.*)", output, re.MULTILINE) == ["2", "2"]
        wait_until(lambda: not status()["jobs"])


@pytest.mark.modes("slurm-chooses")
def test_srun_gives_the_same_layout_with_the_wrapper_and_without(mode, gpus):
    job = Job("-n2 -c4 --gres=gpu:2", f"""
        srun -c4 bindctl rank -deadline 100 -omp -bmem interleave -- {REPORT} {OPENMP}; echo ==
        srun -c4 --binding=cores=all,bgpus=all,bsoft,bmem=interleave {REPORT} true; echo ==
        srun -c4 --binding=cores=all,bgpus=all,bsoft,bmem=interleave --gpu-bind=map_gpu:1,0 \\
          {REPORT} sh -c 'echo rank $SLURM_PROCID has $CUDA_VISIBLE_DEVICES $BINDD_GPUS'
        """)
    wrapped, plain, swapped = job.finished().split("==\n")
    assert told(wrapped) == told(plain) == told(swapped) == SOCKETS, job.output()
    assert sorted(re.findall(r"(?m)^rank .*", swapped)) == [
        "rank 0 has 1 gpu:1", "rank 1 has 0 gpu:0"]
    assert "error" not in swapped
    assert sorted(masks(wrapped), key=min) == [{0, 1}, {2, 3}, {4, 5}, {6, 7}], "a thread a core"


@pytest.mark.modes("slurm-chooses")
def test_a_task_keeps_the_gpu_that_srun_gave_it_and_gets_the_cores_beside_it(mode, gpus):
    rank = f"bindctl rank -deadline 100 -wait -bmem interleave -- {REPORT} true"
    job = Job("-n2 -c4 --gres=gpu:2", f"""
        srun -c4 --gpus-per-task=1 {rank}; echo ==
        srun -c4 --gpu-bind=map_gpu:1,0 {rank}""")
    in_order, crossed = job.finished().split("==\n")
    assert told(in_order) == told(crossed) == SOCKETS, job.output()
