"""Measures bindd beside Slurm alone, in the way that docs/cluster-benchmark.md describes."""

import argparse
import os
from dataclasses import replace
from typing import Callable

import burst
import controller_cost
import full_queue
import latency
from plugin_build import build_plugins
from slurm_cluster import Setup

SETUPS = {
    "slurm": Setup(binds=False, selects=False),
    "contain": Setup(binds=False, selects=False, more_conf="PrologFlags=Contain\n"),
    "tuned": Setup(binds=False, selects=False, cache_as_socket=True),
    "bindd": Setup(),
    "wait": Setup(slurm={"unsplit_wait": 3}),
}

# Each measurement, and the setups that it compares by default.
MEASUREMENTS: dict[str, tuple[Callable[[Setup, int], object], list[str]]] = {
    "queue": (full_queue.measure, ["slurm", "tuned", "bindd", "wait"]),
    "burst": (burst.measure, ["slurm", "tuned", "bindd"]),
    "srun": (lambda setup, _: latency.measure(setup), ["slurm", "contain", "bindd"]),
    "cost100": (lambda setup, seed: controller_cost.measure(setup, 100, seed), ["slurm", "bindd"]),
    "cost1000": (lambda setup, seed: controller_cost.measure(setup, 1000, seed),
                 ["slurm", "bindd"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="*", choices=[*MEASUREMENTS], help="by default all")
    parser.add_argument("--setup", action="append", choices=SETUPS, help="may be repeated")
    parser.add_argument("--seed", action="append", type=int, help="may be repeated; 1 by default")
    options = parser.parse_args()
    plugins = build_plugins("optimised", "-Doptimization=2")
    for name in options.measurements or MEASUREMENTS:
        measure, setups = MEASUREMENTS[name]
        for setup in options.setup or setups:
            for seed in options.seed or [1]:
                figures = measure(replace(SETUPS[setup], plugins=plugins), seed)
                print(f"{name:8} {setup:7} seed {seed}: {figures} (load {os.getloadavg()[1]:.1f})",
                      flush=True)


if __name__ == "__main__":
    main()
