"""A release's bindctl and adapters pass that release's own tests against today's agent."""

import os
import shutil
import subprocess
import sys

import pytest

from support.harness import BUILD

# Those that talk to an agent.
SUITES = ["audit", "bindings", "clients", "command_line", "environment", "pbs_classic", "pbs_hook",
          "place", "policies", "run", "site_control", "slurm_scripts", "stats", "status",
          "suspension", "user_agent", "verifier"]


@pytest.mark.parametrize("suite", SUITES)
def test_released_clients_work_with_todays_agent(release, suite):
    (release / "build/bindd").unlink()
    shutil.copy(BUILD / "bindd", release / "build")
    if (BUILD / "promtool").exists():
        shutil.copy(BUILD / "promtool", release / "build")
    # Not as a child of Python: the PBS prologue takes two processes of one name for pbs_mom's.
    done = subprocess.run(
        ["timeout", "900", sys.executable, "-m", "pytest", "-q", "-m", "not full",
         f"tests/integration/test_{suite}.py"],
        cwd=release, env=os.environ | {"BINDD_BUILD": "build"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
