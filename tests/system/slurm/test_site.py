"""A site adds bindd to its cluster as docs/slurm.md says, and loses nothing."""

import os
import re
from pathlib import Path

import pytest

import cluster
from cluster import Job, as_alice, bindings, masks, queue, wait_until
from node import run, systemctl

PAGE = Path(os.environ["BINDD_SOURCE"], "docs/slurm.md")

# Each runs `report` in the end.
JOBS = [
    "sbatch -c3",
    "sbatch -n2 --hint=nomultithread --mem=300",
    "srun -n4 -c2 -m block:cyclic",
    "srun -p both -N2 -n5",
    "salloc -n2 -c2 srun",
]
STEPS = [
    "srun",
    "srun -n4 -c2 -m block:block",
    "srun -n2 -c2 -m block:fcyclic",
    "srun -n4 --hint=nomultithread",
    "srun -n2 --cpu-bind=sockets",
    "srun -n3 --cpu-bind=map_cpu:6,1,3",
    "srun -n1 -c2 --overlap",
    "srun -n3",
]


def masks_of_common_lines():
    found = {}
    for line in JOBS:
        command, options = line.split(" ", 1)
        if command == "sbatch":
            output = Job(options, "report it").finished()
        else:
            done = as_alice(f"{line} report it")
            output = done.stdout + done.stderr
            wait_until(lambda: not queue())
        assert "bindd" not in output
        found[line] = masks(output, "it")
    script = "".join(f"{line} report {number};" for number, line in enumerate(STEPS))
    output = Job("--exclusive", script).finished()
    assert "bindd" not in output
    found |= {line: masks(output, str(number)) for number, line in enumerate(STEPS)}
    assert all(found.values()), found
    return found


def shown_config():
    settings = dict(re.findall(r"(?m)^(\S+) *= (.*)", run("scontrol", "show", "config")))
    return {key: value for key, value in settings.items()
            if key not in ("BOOT_TIME", "NEXT_JOB_ID", "HASH_VAL")}


def follow_the_page():
    """Gives the output of its last command, and what doctor said to set."""
    section = PAGE.read_text().split("## Adding bindd to a cluster")[1].split("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    advice = {}
    for line in (line.strip() for block in blocks for line in block.strip().splitlines()):
        line = line.replace("/usr/share", "/usr/local/share")  # as it says, for a build from source
        if line.startswith("srun"):
            cluster.wait_for_nodes()
            output = as_alice(line).stdout
        elif line.startswith("bindctl doctor"):
            said = run("sh", "-c", line, code=None)
            advice |= dict(re.findall(r"\b(PrologFlags|ProctrackType)=(\S+)$", said, re.MULTILINE))
            cluster.set_in_slurm_conf(**advice)
        else:
            run("sh", "-c", line)
            if "restart slurmd" in line:
                systemctl("restart slurmd-node2")
    return output, advice


@pytest.mark.modes("before-bindd")
def test_following_the_page_changes_one_setting_and_no_jobs_mask(mode, running, gate):
    config, common_masks = shown_config(), masks_of_common_lines()
    assert config["SelectTypeParameters"] == "CR_CORE_MEMORY"
    running.clear()

    output, advice = follow_the_page()
    try:
        assert sorted(re.findall(r"Cpus_allowed_list:\s*(\S+)", output)) == ["0-1", "4-5"]
        assert advice == {"PrologFlags": "Alloc,Contain"}
        assert shown_config() == config | advice
        assert systemctl("is-active bindd-slurm-reconcile.timer") == "active"
    finally:
        systemctl("disable --now bindd-slurm-reconcile.timer")
    wait_until(lambda: not queue())
    assert masks_of_common_lines() == common_masks

    job = Job("-c2", f"report job {gate}")
    assert job.report("job")["job"] == job.id and job.id in bindings()
