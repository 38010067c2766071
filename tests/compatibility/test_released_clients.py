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
LATER_SUITES = ["fit", "gpus", "gridengine", "history", "hook", "rank", "repeats", "resize",
                "slurm_plugin"]

# Released tests that today's agent need not pass, with the reason.
OUTDATED = {
    "test_a_bad_flag_of_the_daemon_exits_64": "it expects the words of the release's own daemon",
    "test_a_user_who_passes_the_limit_of_memory_leaves_no_waiter_behind":
        "it does not wait for the agent to read, and today's test of that name does",
    "test_it_survives_kills_damage_and_later_versions": "it writes into the agent's own file",
    "test_a_history_that_cannot_be_written_stops_no_job": "it blocks the release's file name",
    # CHANGELOG.md has these changes.
    "test_others_commands_are_shown_only_where_proc_shows_them": "ended commands are private",
    "test_a_suspended_job_lends_its_gpus_and_resumes_on_no_others": "GPUs bring a share of cores",
    "test_each_vendor_has_its_variable": "an inherited variable limits the pool",
    "test_inside_a_job_the_ranks_divide_the_job": "an inherited variable limits the pool",
    "test_a_launch_is_told_if_it_gets_gpus_that_its_variable_hid":
        "an inherited variable limits the pool",
}


def run_released_suite(release, suite):
    (release / "build/bindd").unlink()
    shutil.copy(BUILD / "bindd", release / "build")
    if (BUILD / "promtool").exists():
        shutil.copy(BUILD / "promtool", release / "build")
    # Not as a child of Python: the PBS prologue takes two processes of one name for pbs_mom's.
    done = subprocess.run(
        ["timeout", "900", sys.executable, "-m", "pytest", "-q", "-m", "not full",
         "-k", f"not ({' or '.join(OUTDATED)})", f"tests/integration/test_{suite}.py"],
        cwd=release, env=os.environ | {"BINDD_BUILD": "build"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("suite", SUITES)
def test_released_clients_work_with_todays_agent(release, suite):
    run_released_suite(release, suite)


@pytest.mark.since("978f9a3")
@pytest.mark.parametrize("suite", LATER_SUITES)
def test_the_later_features_of_released_clients_work_too(release, suite):
    run_released_suite(release, suite)
