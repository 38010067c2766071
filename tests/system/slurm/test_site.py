"""A site adds bindd to its cluster as docs/slurm.md says, and loses nothing."""

import os
import re
from pathlib import Path

import pytest

import cluster
from cluster import Job, as_alice, bindings, masks, queue, wait_until
from node import CONFIG, run, systemctl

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


def blocks_of(heading):
    """For a build from source, and with the cluster's first partition for the trial."""
    section = PAGE.read_text().split(f"## {heading}")[1].split("\n## ")[0]
    section = re.sub(r"/usr/(share|lib/[^/]+)/bindd", r"/usr/local/\1/bindd", section)
    return re.findall(r"```(\w+)\n(.*?)```", section.replace("trial", "one"), re.DOTALL)


def follow_the_page(heading):
    """Gives the masks that its last command prints, and the lines that it adds to slurm.conf."""
    added = {}
    for language, block in blocks_of(heading):
        for line in map(str.strip, block.strip().splitlines()):
            if language == "json":
                CONFIG.write_text(line)
            elif language == "ini":
                added |= dict([line.split("=", 1)])
            elif line.startswith("srun"):
                cluster.wait_for_nodes()
                output = as_alice(line).stdout
            elif line.startswith("bindctl doctor"):
                said = run("sh", "-c", line, code=None)
                added |= dict(re.findall(r"(?m)\b(PrologFlags|ProctrackType)=(\S+)$", said))
            else:
                run("sh", "-c", f'ssh() {{ shift; "$@"; }}; {line}')
                if "restart slurmd" in line:
                    systemctl("restart slurmd-node2")
        cluster.set_in_slurm_conf(**added)
    return sorted(re.findall(r"Cpus_allowed_list:\s*(\S+)", output)), added


@pytest.mark.modes("before-bindd")
def test_following_the_page_changes_no_jobs_mask_before_a_trial_and_goes_back(mode, running, gate):
    config, common_masks = shown_config(), masks_of_common_lines()
    assert config["SelectTypeParameters"] == "CR_CORE_MEMORY"
    running.clear()

    shown, advice = follow_the_page("Preparing the nodes")
    try:
        assert shown == ["0-1", "4-5"]
        assert advice == {"PrologFlags": "Alloc,Contain"}
        assert shown_config() == config | advice
        assert systemctl("is-active bindd-slurm-reconcile.timer") == "active"
    finally:
        systemctl("disable --now bindd-slurm-reconcile.timer")
    wait_until(lambda: not queue())
    assert masks_of_common_lines() == common_masks

    prepared = (cluster.ETC / "slurm.conf").read_text()
    shown, _ = follow_the_page("Trying one partition")
    assert shown in (["0-3"], ["4-7"])
    job = Job("--bunit l3", f"report job {gate}; srun report after")
    cache = job.report("job")["mask"]
    assert len(cache) == 4 and job.id in bindings()
    assert Job("-p both --hold --bunit l3", "true").field("NumCPUs") == "1"

    (cluster.ETC / "slurm.conf").write_text(prepared)
    run("scontrol", "reconfigure")
    assert Job("--hold --bunit l3", "true").field("NumCPUs") == "1"
    gate.open()
    assert masks(job.finished(), "after") == [cache]
