"""What Slurm's Prolog and TaskProlog decide, with a real agent and stand-ins for Slurm's commands.

tests/system/slurm runs them under Slurm itself.
"""

import json

import pytest

from support.adapters import write_script
from support.harness import ROOT

SCONTROL = """case $* in
  'show config') [ ! -e down ] && echo 'TaskPlugin = task/none' ;;
  'show hostnames'*) echo node1 ;;
  *) echo "$*" >>told ;;
esac"""
JOB = {"SLURM_JOB_ID": 100, "SLURM_JOB_UID": 0, "SLURMD_NODENAME": "node1",
       "SLURM_NODELIST": "node1", "SLURM_JOB_CPUS_PER_NODE": 2, "SLURM_LOCALID": 0}


class Node:
    def __init__(self, sandbox, **config):
        self.agent = sandbox.agent(topology="SCCCC", config=config)
        self.home = sandbox.directory
        (self.home / "cgroup").write_text("0::/job_100/step_batch/user\n")
        (self.home / "bindctl").symlink_to(sandbox.program("bindctl"))
        write_script(self.home / "scontrol", SCONTROL)
        write_script(self.home / "sinfo", "echo 4 1 4")
        write_script(self.home / "squeue", "case $* in *%l) echo 100 1-00:00:00 ;; "
                                           "*) echo 100 bindd:bunit=C ;; esac")
        for name in ("slurm-prolog", "slurm-task-prolog"):
            text = (ROOT / "plugins/slurm/scripts" / name).read_text()
            for path, own in (("@bindir@", ""), ("/run/bindd-slurm", "records"),
                              ("/proc/self/cgroup", "cgroup")):
                text = text.replace(path, str(self.home / own))
            (self.home / name).write_text(text)

    def run(self, name, expect=0, **variables):
        environment = JOB | self.agent.variables | variables
        return self.agent.sandbox.run(["sh", name], env=environment, expect=expect).stdout

    def prolog(self, request, **variables):
        """What it told Slurm to do."""
        self.run("slurm-prolog", SLURM_JOB_COMMENT=f"bindd:{request}", **variables)
        told = self.home / "told"
        return told.read_text().splitlines() if told.exists() else []


def test_a_refused_task_of_an_array_is_requeued_alone(sandbox):
    note, requeue = Node(sandbox).prolog("bunit=E", SLURM_ARRAY_JOB_ID=100, SLURM_ARRAY_TASK_ID=9)
    assert note.startswith("update JobId=100_9 ") and requeue == "requeue 100_9"


@pytest.mark.parametrize("request_word", ["", "walltime=60", "bamount=2,walltime=60"])
def test_slurms_time_limit_is_the_walltime(sandbox, request_word):
    node = Node(sandbox)
    assert node.prolog(request_word) == []
    grant = node.agent.jobs()["100"]
    assert grant["ends"] - grant["since"] == 24 * 3600


def test_an_observing_site_lets_a_malformed_request_run(sandbox):
    node = Node(sandbox, observe=True)
    assert node.prolog("bunit=Q") == []
    assert "INSTANCE=NONE" in node.run("slurm-task-prolog")


def test_a_request_is_not_dropped_if_slurm_does_not_answer(sandbox):
    (sandbox.directory / "down").touch()
    assert Node(sandbox).prolog("bunit=C")[1] == "requeue 100"


def test_a_request_is_not_dropped_if_slurm_skips_the_prolog(sandbox):
    assert "no Prolog" in Node(sandbox).run("slurm-task-prolog", expect=1)


@pytest.mark.parametrize("policy, request_word, status", [
    ("by_request", "bunit=C", 1), ("by_request", "", 0), ("run", "bunit=C", 0), ("fail", "", 1)])
def test_the_site_decides_about_a_task_without_the_agent(sandbox, policy, request_word, status):
    node = Node(sandbox)
    node.prolog(request_word)
    node.agent.stop()
    node.agent.config.write_text(json.dumps({"adapters": {"when_unreachable": policy}}))
    node.run("slurm-task-prolog", expect=status)
