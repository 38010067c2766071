"""Every verb at random, with real processes, kills and reloads, against a model of the agent.

BINDD_SEED and BINDD_STEPS choose another walk, or a longer one.
"""

import os

import pytest

from support.harness import needs_cpus
from support.model import Walk

SEED = int(os.environ.get("BINDD_SEED", 1))
STEPS = int(os.environ.get("BINDD_STEPS", 600))


def test_on_a_described_host(sandbox):
    agent = sandbox.agent(topology="NSXCTTCTTXCTTCTTNSXCTTCTT")
    Walk(agent, SEED, enforces=False).take(STEPS)


@pytest.mark.parametrize("enforce", ["affinity", "cgroup"])
def test_on_this_host(sandbox, enforce):
    needs_cpus(2)
    Walk(sandbox.agent(enforce=enforce), SEED, enforces=True).take(STEPS)
