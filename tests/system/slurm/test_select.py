"""The select plugin, beside task/affinity and ConstrainCores=yes.

Each node has two L3 caches of two cores. The first core of node2 is specialised.
"""

import pytest

from cluster import CORES, Job, as_alice, ctl_on_node2, disjoint, masks, queue, wait_until
from node import ctl
from support.harness import cpu_set

pytestmark = pytest.mark.modes("selected")

CACHES = [{0, 1, 2, 3}, {4, 5, 6, 7}]
# What a specialised core leaves of its cache counts as a whole cache.
CACHES_OF_NODE2 = [{2, 3}, {4, 5, 6, 7}]


def recorded():
    """What each node's agent has of each job, without the steps."""
    held = {}
    for node, status in ("node1", ctl("status")), ("node2", ctl_on_node2("status")):
        for grant in status["jobs"]:
            if "parent" not in grant:
                held.setdefault(grant["job"], {})[node] = cpu_set(grant["cpus"])
    return held


def test_the_masks_slurm_and_the_agents_agree(mode, gate):
    caches = Job("-p both -n3 --bunit X", f"srun report rank {gate}")
    ranks = caches.reports("rank", 3)
    plain = Job("-p both -c2", f"srun report rank {gate}")
    *on_node1, on_node2 = sorted(ranks, key=lambda rank: (rank["node"], min(rank["mask"])))
    assert [rank["mask"] for rank in on_node1] == CACHES and on_node2["mask"] in CACHES_OF_NODE2
    own = plain.report("rank")["mask"]
    rest = set().union(*CACHES_OF_NODE2) - own
    assert own in CORES[1:] and on_node2["mask"] <= rest
    expected = {caches.id: {"node1": set(range(8)), "node2": rest}, plain.id: {"node2": own}}
    assert {job.id: job.cpu_ids() for job in (caches, plain)} == recorded() == expected

    waiting = Job("-p both --bunit X", "report job")
    wait_until(lambda: queue().get(waiting.id) == "PENDING Resources")
    gate.open()
    assert waiting.report("job")["mask"] in CACHES + CACHES_OF_NODE2
    assert waiting.field("Restarts") == "0"


def test_srun_gets_as_many_units_on_each_node_as_its_step_has_tasks_there(mode):
    """Slurm would allocate four cores and two, and srun would then lay out three and three."""
    done = as_alice("srun -p both -n6 --bunit C report it")
    assert done.returncode == 0 and len(masks(done.stdout, "it")) == 6, done.stderr
    for node, cores in ("node1", CORES), ("node2", CORES[1:]):
        found = masks(done.stdout, "it", node)
        assert disjoint(found) and all(mask in cores for mask in found)


def test_a_plain_job_is_not_split_and_the_steps_of_a_sized_job_inherit_its_size(mode, gate):
    plain = Job("-n2 -c2", f"report job {gate}")
    assert plain.report("job")["mask"] in CACHES
    sized = Job("-n2 --bunit C", f"""
        srun -n4 --bunit T report thread
        srun -n1 report core {gate} & srun -n1 report core {gate}; wait""")
    cores = [rank["mask"] for rank in sized.reports("core", 2)]
    threads = masks(sized.output(), "thread")
    assert disjoint([plain.report("job")["mask"], *cores]) and all(mask in CORES for mask in cores)
    assert disjoint(threads) and len(threads) == 4
    assert set().union(*threads) == set().union(*cores) == sized.cpu_ids()["node1"]
