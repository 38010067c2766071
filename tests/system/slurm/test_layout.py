"""Slurm's own options for laying out tasks, beside a request and where the agent chooses."""

import pytest

from cluster import BOTH, CORES, Job, masks, release

SOCKETS = [{0, 1, 2, 3}, {4, 5, 6, 7}]


def run_steps(options, steps):
    """The masks of each step, and the job's output."""
    script = "".join(f"srun {step} report {number};" for number, step in enumerate(steps))
    output = Job(options, script).finished()
    return {step: masks(output, str(number)) for number, step in enumerate(steps)}, output


@pytest.mark.modes("agent-chooses", oldest=["agent-chooses"])
def test_slurms_options_are_followed_inside_the_grant(mode):
    expected = {
        "-n4 -c2 -m block:cyclic": [{0, 1}, {4, 5}, {2, 3}, {6, 7}],
        "-n2 -c2 -m block:cyclic": [{0, 1}, {4, 5}],
        "-n2 -c2 --hint=nomultithread": [{0, 2}, {4, 6}],
        "-n4 --cpu-bind=threads": [{0}, {2}, {4}, {6}],
        "-n8 --cpu-bind=cores": sorted(CORES * 2, key=min),
        "-n4 --cpu-bind=sockets": sorted(SOCKETS * 2, key=min),
        "-n2 --cpu-bind=mask_cpu:0x30,0x3": [{4, 5}, {0, 1}],
        "-n2 --cpu-bind=none": [set(range(8))] * 2,
    }
    found, output = run_steps("--exclusive", expected)
    assert found == expected and "bindd" not in output, output


@pytest.mark.modes("agent-chooses")
def test_the_user_is_told_of_an_option_that_is_not_followed(mode):
    found, output = run_steps("-n2 -c2", ["--cpu-bind=map_cpu:0,7", "-m block:fcyclic"])
    assert found["--cpu-bind=map_cpu:0,7"] == [SOCKETS[0]] * 2
    assert "--cpu-bind=map_cpu is not followed: the job has only CPUs 0-3 here" in output
    assert "--distribution=block:fcyclic is followed only in part" in output


@pytest.mark.modes(*BOTH)
def test_an_exclusive_job_without_a_task_count_has_a_slot_wherever_one_fits(mode):
    expected = {
        "-n4": CORES,
        "-n4 --hint=nomultithread -m block:cyclic": [{0}, {4}, {2}, {6}],
        "-n1 --overlap": [set(range(8))],
    }
    if release() >= (23, 11):
        expected["-n1 --external-launcher"] = [set(range(8))]
    script = "".join(f"srun {step} report {number};" for number, step in enumerate(expected))
    output = Job("--exclusive --bunit C", f"report script; {script}").finished()
    assert masks(output, "script") == [set(range(8))]
    assert {step: masks(output, str(number)) for number, step in enumerate(expected)} == expected
