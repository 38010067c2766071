"""The commands of the README and of the first pages work as written, for a user who is not root."""

import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.harness import NOBODY, ROOT, cpu_set

USER = NOBODY if os.geteuid() == 0 else None
CPUS = Path("/sys/devices/system/cpu")


def typed(sandbox, page, having):
    """The output of the page's one block of commands that has this text."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    script, = (block for block in blocks if having in block)
    return sandbox.run(["bash", "-ec", script], uid=USER).stdout


@pytest.mark.parametrize("page", ["README.md", "docs/first-steps.md"])
def test_each_of_twenty_commands_gets_a_core(sandbox, page):
    masks = re.findall(r"Cpus_allowed_list:\s(\S+)", typed(sandbox, page, "xargs"))
    cores = {path.read_text().strip() for path in CPUS.glob("cpu*/topology/thread_siblings_list")}
    assert len(masks) == 20
    assert all(any(cpu_set(mask) <= cpu_set(core) for core in cores) for mask in masks)


def test_the_map_and_then_the_history_show_the_job(sandbox):
    status, history = typed(sandbox, "docs/first-steps.md", "history").split("Largest request")
    assert "nap" in status and "sleep 5" in history


def test_four_cores_are_placed_in_the_first_idle_cache(sandbox):
    assert re.search(r"^cpus +8-11$", typed(sandbox, "docs/first-steps.md", "-explain"), re.M)


def test_a_job_finds_its_binding_in_its_variables(sandbox):
    said = typed(sandbox, "docs/first-steps.md", "BINDD_CORES")
    assert re.fullmatch(r"job \S+ has 1 core: CPU [-,\d]+\n", said)


@pytest.mark.full
def test_the_replay_draws_the_plot_that_the_page_shows(sandbox):
    (sandbox.directory / "bench").mkdir(mode=0o755)
    shutil.copy(ROOT / "bench/workload.py", sandbox.directory / "bench")
    typed(sandbox, "docs/clusters.md", "simulate")
    drawn, shown = (list(ElementTree.parse(path).getroot().itertext())
                    for path in (sandbox.directory / "plot.svg", ROOT / "docs/simulate.svg"))
    assert drawn == shown
