#!/usr/bin/env python3
"""Writes a seeded job history in the Standard Workload Format, for `bindctl simulate`.

Jobs have 1, 2, 4, 8, 16 or 32 cores and exponential run times. Each is submitted as soon as the
jobs before it have left room for it below --load, so the mean load is a little less than that.
"""

import argparse
import heapq
import random
import sys
from collections.abc import Iterable, Iterator

SIZES = (1, 2, 4, 8, 16, 32)
WEIGHTS = (30, 15, 20, 20, 10, 5)
MEAN_RUN_TIME = 3600  # seconds

# Two sockets of 12 eight-core L3 caches.
HOST = ("NS" + ("X" + "CTT" * 8) * 12) * 2
HOST_CORES = 192


def mixed_sizes(jobs: int, generator: random.Random) -> list[int]:
    return generator.choices(SIZES, WEIGHTS, k=jobs)


def distinct_sizes(jobs: int, generator: random.Random) -> list[int]:
    """Every size from 1 to `jobs` once, so that no job's answer says anything about another's."""
    return generator.sample(range(1, jobs + 1), jobs)


def history(sizes: Iterable[int], busy_cores: float, generator: random.Random) -> Iterator[str]:
    running: list[tuple[int, int]] = []  # a heap of (end, cores)
    now = held = 0
    for number, cores in enumerate(sizes, 1):
        while running and (held + cores > busy_cores or running[0][0] <= now):
            now, freed = heapq.heappop(running)
            held -= freed
        run_time = 1 + int(generator.expovariate(1 / MEAN_RUN_TIME))
        heapq.heappush(running, (now + run_time, cores))
        held += cores
        yield f"{number} {now} -1 {run_time} {cores} -1 -1 {cores} -1 -1 1{' -1' * 7}\n"


def workload(jobs: int, hosts: int = 1, load: float = 0.85, seed: int = 1,
             distinct: bool = False, cores: int = HOST_CORES) -> Iterator[str]:
    generator = random.Random(seed)
    sizes = (distinct_sizes if distinct else mixed_sizes)(jobs, generator)
    return history(sizes, load * hosts * cores, generator)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20000)
    parser.add_argument("--hosts", type=int, default=1)
    parser.add_argument("--cores", type=int, default=HOST_CORES, help="of each host")
    parser.add_argument("--load", type=float, default=0.85, help="the most cores busy, as a share")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--distinct", action="store_true", help="give each job another size")
    sys.stdout.writelines(workload(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
