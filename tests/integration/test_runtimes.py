"""Real runtimes under `bindctl rank`: each worker process may use all of its rank's CPUs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.harness import ROOT, cpu_list, cpu_set, needs_cpus, require

CPUS = set(sorted(os.sched_getaffinity(0))[:2])
RANK = ["bindctl", "rank", "-allowed", cpu_list(CPUS)]


@pytest.fixture
def agent(sandbox):
    """Each CPU is a core, so that a rank has two places even where the two are one core's."""
    needs_cpus(2)
    for name in [name for name in sandbox.environment if name.startswith("OMP_")]:
        del sandbox.environment[name]
    return sandbox.agent(topology="S" + "C" * (max(CPUS) + 1), enforce="affinity")


@pytest.fixture(scope="module")
def pytorch():
    """The folder of conda-forge's PyTorch, which is installed at first use."""
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bindd/pytorch"
    if not (home / "installed").exists():
        require(shutil.which("micromamba"), "needs micromamba, to install PyTorch")
        packages = ROOT / "scripts/packages/conda-pytorch.txt"
        subprocess.run(["micromamba", "create", "-qy", "-p", home, "--override-channels",
                        "-c", "conda-forge", "-f", packages], check=True)
        (home / "installed").touch()
    return home / "bin"


def workers(done):
    return [cpu_set(mask) for mask in re.findall(r"^worker (\S+)", done.stdout, re.MULTILINE)]


def test_the_workers_of_a_libgomp_program_have_the_whole_rank(sandbox, agent):
    program = sandbox.directory / "workers"
    sandbox.run(["g++", "-fopenmp", "-o", program, ROOT / "tests/integration/openmp_workers.cc"])
    assert workers(sandbox.run([*RANK, "--", program], env=agent.variables)) == [CPUS, CPUS]
    # Places are the user's choice because they leave the workers one core.
    pinned = sandbox.run([*RANK, "-wait", "-omp", "--", program], env=agent.variables)
    assert workers(pinned) == [{min(CPUS)}, {min(CPUS)}]


@pytest.mark.full
def test_a_dataloaders_workers_have_the_whole_rank_under_torchrun(sandbox, agent, pytorch):
    # PyTorch's own wheels have GCC's OpenMP. conda-forge's build has LLVM's, which hides the fault
    # by unbinding a forked child.
    libgomp = sandbox.run(["g++", "-print-file-name=libgomp.so.1"]).stdout.strip()

    def launch(ranks, *flags):
        done = sandbox.run(
            [pytorch / "torchrun", "--standalone", "--local-addr", "127.0.0.1",
             "--nproc-per-node", ranks, "--no-python", *RANK, "-wait", *flags, "--",
             "env", f"LD_PRELOAD={libgomp}", pytorch / "python",
             ROOT / "tests/support/torch_workers.py"], env=agent.variables)
        return sorted(workers(done), key=min)

    assert launch(1) == [CPUS, CPUS]
    assert launch(1, "-omp") == [{min(CPUS)}, {min(CPUS)}]
    assert launch(2) == [{cpu} for cpu in sorted(CPUS) for _ in range(2)]
