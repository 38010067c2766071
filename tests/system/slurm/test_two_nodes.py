"""Jobs on both nodes, of which node1 has four cores and node2 two."""

import re

import pytest

from cluster import BOTH, Job, as_alice, bindings, ctl_on_node2, disjoint, masks, queue, wait_until
from test_jobs import request


@pytest.fixture
def node2_is_taken():
    ctl_on_node2("acquire -job outside -cpus 0-3")
    yield
    ctl_on_node2("release -job outside")


@pytest.mark.modes(*BOTH, oldest=["agent-chooses"])
def test_each_node_has_a_slot_for_each_of_its_tasks(mode):
    for distribution, counts in ("block", [3, 3]), ("plane=5", [5, 1]):
        done = as_alice(f"srun -p both -N2 -n6 --exclusive -m {distribution} --bunit T report it")
        assert done.returncode == 0, done.stderr
        for node, count in zip(("node1", "node2"), counts):
            found = masks(done.stdout, "it", node)
            assert disjoint(found) and [len(mask) for mask in found] == [1] * count


@pytest.mark.modes("no-plugin")
def test_the_scripts_count_each_nodes_tasks_as_slurm_does(mode):
    job = Job(f"-p both -N2 -n6 --exclusive {request(mode, 'bunit=T')}", "srun report it")
    output = job.finished()
    for node in ("node1", "node2"):
        assert masks(output, "it", node) == [{0}, {1}, {2}]


@pytest.mark.modes(*BOTH, oldest=["agent-chooses"])
def test_each_part_of_a_heterogeneous_job_has_its_own_request(mode):
    output = Job("-w node1 -c4 --bunit T --bamount 3 : -p both -w node2 -c4", """
        srun -c4 report inherited : -c4 report inherited
        srun -c4 --bamount 1 report own : -c4 --bunit C report own""").finished()
    assert [len(mask) for mask in masks(output, "inherited")] == [3, 4], output
    assert [len(mask) for mask in masks(output, "own")] == [1, 2], output


@pytest.mark.modes("agent-chooses", "no-plugin", oldest=["agent-chooses"])
def test_a_job_that_one_node_refuses_runs_on_no_other(mode, gate, node2_is_taken):
    wish = request(mode, "bunit=C")
    script = f"report job {gate}"
    once = Job(f"-p both -N2 --no-requeue {wish}", script)
    assert once.end_state() == ("CANCELLED" if mode == "no-plugin" else "FAILED")
    assert "bindd: node2: busy: " in once.note()

    again = Job(f"-w node1 {wish} : -p both -w node2 {wish}", script)
    again.wait_for_requeue(1)
    wait_until(lambda: not queue("running,completing"))
    assert "bindd: node2: busy: " in again.record() and bindings() == {}


@pytest.mark.modes("agent-chooses")
def test_srun_says_which_node_refused_its_job(mode, gate, node2_is_taken):
    done = as_alice(f"srun -p both -N2 --bunit C report it {gate}")
    assert done.returncode != 0 and not masks(done.stdout, "it")
    assert "bindd: node2: busy: " in done.stderr


@pytest.mark.modes("slurm-chooses", oldest=["slurm-chooses"])
def test_a_step_that_one_node_refuses_ends_on_all_and_its_job_goes_on(mode, gate):
    output = Job("-p both -N2 --exclusive",
                 f"srun -N2 --bunit C --bamount 3 report it {gate} || report after").finished()
    assert re.search("bindd: node2: never: ", output) and masks(output, "after")
