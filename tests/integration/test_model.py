"""Every verb and hook at random, with real processes, kills, reloads, repeated calls and damaged
records, against a model of the agent.

BINDD_SEEDS (as in "3 4 5") and BINDD_STEPS choose other walks, or longer ones.
"""

import os

import pytest

from support.gpu_host import write_gpu_host
from support.harness import needs_cpus
from support.walk import Walk

SEEDS = map(int, os.environ.get("BINDD_SEEDS", "1 2").split())
STEPS = int(os.environ.get("BINDD_STEPS", 400))

pytestmark = pytest.mark.parametrize("seed", list(SEEDS))


def test_on_a_described_host(sandbox, seed):
    agent = sandbox.agent(topology="NSXCTTCTTXCTTCTTNSXCTTCTT")
    Walk(agent, seed, enforces=False).take(STEPS)


def test_with_gpus(sandbox, seed):
    host = write_gpu_host(sandbox.directory / "host.xml", cores=6, gpus=2)
    Walk(sandbox.agent(topology=host), seed, enforces=False).take(STEPS)


def test_with_a_verifier(sandbox, seed):
    program = sandbox.directory / "verifier"
    program.write_text("""#!/bin/sh\necho '{"action":"change","request":{"bsort":"S"}}'\n""")
    program.chmod(0o755)
    config = {"verifier": {"program": str(program), "timeout": 100}}
    agent = sandbox.agent(topology="NSXCTTCTTNSXCTTCTT", config=config)
    Walk(agent, seed, enforces=False).take(STEPS)


@pytest.mark.parametrize("enforce", ["affinity", "cgroup"])
def test_on_this_host(sandbox, enforce, seed):
    needs_cpus(2)
    Walk(sandbox.agent(enforce=enforce), seed, enforces=True).take(STEPS)
