"""Real Slurm with ConstrainDevices decides on its jobs' GPUs, with bindd as without it."""

import socket
from pathlib import Path

from cards import ALICE, LOGIN, Shell, nodes_of
from node import configure, run, systemctl
from support.harness import PATIENCE, wait_until

ETC = Path("/etc/slurm")
SLURM_CONF = """ClusterName=gpus
SlurmctldHost=node1(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmctldPidFile=/var/lib/slurm/slurmctld/pid
SelectType=select/cons_tres
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
MpiDefault=none
MessageTimeout=100
GresTypes=gpu
NodeName=node1 NodeAddr=127.0.0.1 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 Gres=gpu:3
PartitionName=all Nodes=node1 Default=YES
"""


def start_slurm():
    (ETC / "slurm.conf").write_text(SLURM_CONF)
    (ETC / "cgroup.conf").write_text("ConstrainCores=yes\nConstrainDevices=yes\n")
    (ETC / "gres.conf").write_text("".join(
        f"Name=gpu MultipleFiles={','.join(nodes_of(gpu))}\n" for gpu in range(3)))
    systemctl("start munge")
    systemctl("start slurmctld slurmd")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 6818)) == 0

    wait_until(listens)


def test_a_slurm_jobs_restriction_is_unchanged():
    start_slurm()
    configure(allow_users=True, gpu_fence=True)
    try:
        task = Shell(*ALICE, "srun", "--gres=gpu:2", "--unbuffered", "--chdir=/")
        assert task.opens() == [0, 1]
        assert Shell(*LOGIN, *ALICE).opens() == []
        pid, cpus = task.says("echo $$"), task.says("taskset -cp $$").split()[-1]

        # A binding of the user's own stays in Slurm's cgroup.
        assert task.child_opens("-bgpus 1 -bunit T") == [0, 1]
        # So does a binding that root confines in place, with an adapter's source or without one.
        for source, told in ((["-source", "slurm", "-gpus", "gpu:0"], "scheduler"),
                             (["-bgpus", 1], "variable")):
            ctl = ["-job", "1", "-deadline", PATIENCE]
            run("bindctl", "acquire", *ctl, "-cpus", cpus, "-uid", 1001, *source)
            grant = run("bindctl", "attach", *ctl, "-pid", pid, "-in_place", "-json")
            assert '"enforcement":"cgroup"' in grant and f'"gpu_enforcement":"{told}"' in grant
            assert task.opens() == [0, 1]
            run("bindctl", "release", *ctl, "-force")
        assert task.opens() == [0, 1]
    finally:
        run("scancel", "--user=alice")
        # slurmd does not stop while it has a job's end to report to a controller that is gone.
        wait_until(lambda: not run("squeue", "--noheader").strip())
        systemctl("stop slurmd")
        systemctl("stop slurmctld")
