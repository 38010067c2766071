"""The commands of docs/first-steps.md work as they are written, for a user who is not root."""

import os
import re

from support.harness import NOBODY, ROOT, cpu_set

PAGE = (ROOT / "docs/first-steps.md").read_text()
USER = NOBODY if os.geteuid() == 0 else None


def blocks(language, having):
    return [block for block in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)
            if having in block]


def typed(sandbox, having):
    script, = blocks("sh", having)
    return sandbox.run(["bash", "-ec", script], uid=USER).stdout


def test_the_map_and_then_the_history_show_the_job(sandbox):
    status, history = typed(sandbox, "history").split("Largest request")
    assert "nap" in status and "sleep 5" in history


def test_four_cores_are_placed_in_the_first_idle_cache(sandbox):
    assert re.search(r"^cpus +8-11$", typed(sandbox, "-explain"), re.M)


def test_a_program_under_a_users_agent_can_call_it(sandbox):
    (sandbox.directory / "ask.py").write_text(*blocks("python", "import"))
    said = typed(sandbox, "ask.py").removeprefix("This job has CPUs ")
    assert set() < cpu_set(said.strip()) <= os.sched_getaffinity(0)
