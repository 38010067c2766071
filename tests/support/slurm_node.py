"""A stand-in for slurmd and Slurm's commands, for the scripts that do without the plugin."""

from support.adapters import install_adapters, write_script
from support.harness import REPORT_AND_STAY

SCONTROL = """case $* in
  'show config') [ ! -e down ] && cat slurm.conf ;;
  'show hostnames'*) echo node1 ;;
  *) printf '%s\\n' "$*" >>told ;;
esac"""
SQUEUE = """case $* in
  *%l) echo 100 1-00:00:00 ;;
  *%T) cat jobs ;;
  *) echo 100 bindd:bunit=C ;;
esac"""
JOB = {"SLURM_JOB_ID": 100, "SLURM_JOB_UID": 0, "SLURMD_NODENAME": "node1",
       "SLURM_NODELIST": "node1", "SLURM_JOB_CPUS_PER_NODE": 2, "SLURM_LOCALID": 0}


class Node:
    """Its commands read the files `down`, `slurm.conf` and `jobs` in the sandbox."""

    def __init__(self, agent):
        self.agent = agent
        self.files = agent.sandbox.directory
        self.home = install_adapters(agent)
        (self.files / "slurm.conf").write_text("TaskPlugin = task/none\n")
        write_script(self.home / "scontrol", SCONTROL)
        write_script(self.home / "sinfo", "echo 4 1 4")
        write_script(self.home / "squeue", SQUEUE)

    def run(self, name, *arguments, expect=0, **variables):
        command = [self.home / name, *arguments]
        return self.agent.sandbox.run(command, env=JOB | variables, expect=expect).stdout

    def prolog(self, request, **variables):
        """What it told Slurm to do."""
        self.run("slurm-prolog", SLURM_JOB_COMMENT=f"bindd:{request}", **variables)
        told = self.files / "told"
        return told.read_text().splitlines() if told.exists() else []

    def task(self, step="batch", expect=0, **variables):
        """What the TaskProlog prints, and then a line with the task's CPUs."""
        (self.home / "cgroup").write_text(f"0::/job_100/step_{step}/user\n")
        command = ["sh", "-c", '"$0" && exec "$@"', self.home / "slurm-task-prolog"]
        return self.agent.sandbox.run(command + REPORT_AND_STAY, env=JOB | variables,
                                      expect=expect).stdout
