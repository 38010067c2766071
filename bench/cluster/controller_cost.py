"""The controller's own time, as sdiag has it, on a cluster that is 85% full. No slurmd runs."""

import random
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from jobs import draw_size
from slurm_cluster import Cluster, Setup, Shape, run

ALLOCATIONS = 40
WAITING_JOBS = 100
CYCLES = 5


def allocate(*options: object) -> None:
    run("salloc", "--no-shell", "--immediate", *options)


def fill(cluster: Cluster, chance: random.Random) -> None:
    """Each node becomes 70% to 100% full, of jobs that have up to a day left."""
    jobs = []
    for node in cluster.nodes:
        left = round(chance.uniform(0.7, 1) * node.shape.node_cores)
        while left > 0:
            cores = min(draw_size(chance), left)
            jobs.append((f"-w{node.name}", f"-c{cores}", f"--time={chance.randint(60, 1400)}"))
            left -= cores
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda options: allocate(*options), jobs))


def diagnosis(pattern: str) -> int:
    found = re.search(pattern, run("sdiag"), re.S)
    return int(found[1]) if found else 0


def allocation_times(jobs: list[list[str]]) -> list[int]:
    total = r"REQUEST_RESOURCE_ALLOCATION .*?total_time:(\d+)"
    totals = [diagnosis(total)]
    for options in jobs:
        allocate(*options)
        totals.append(diagnosis(total))
    return [after - before for before, after in zip(totals, totals[1:])]


def backfill_times(cluster: Cluster, options: list[str]) -> list[int]:
    """No node has room for one of these jobs, so backfill makes a reservation for each."""
    waiting = [cluster.submit("--time=60", *options) for _ in range(WAITING_JOBS)]
    cycles = r"Backfilling stats.*?Total cycles: (\d+)"
    times = []
    for turn in range(CYCLES + 1):
        before = diagnosis(cycles)
        # Backfill rests while nothing changes.
        run("scontrol", "update", f"JobId={waiting[-1]}", f"Comment={turn}")
        cluster.wait_until(lambda: diagnosis(cycles) > before, "a backfill cycle")
        times.append(diagnosis(r"Backfilling stats.*?Last cycle: (\d+)"))
    if "N/A" in run("squeue", "-h", "--start", "-o%S"):
        raise RuntimeError("backfill has not planned every job")
    run("scancel", *waiting)
    return times[1:]


def measure(setup: Setup, nodes: int, seed: int) -> str:
    chance = random.Random(seed)
    shape = Shape(nodes=nodes, sockets=2, caches=4, cores=8)
    # Slurm without bindd gets jobs of the same size in place of those with a request.
    cache, socket = (["--bunit=X"], ["--bunit=S"]) if setup.selects else (["-c8"], ["-c32"])
    conf = "SchedulerParameters=bf_interval=3,bf_max_time=60,bf_window=2880\n"
    with Cluster(shape, replace(setup, has_slurmd=False, more_conf=conf)) as cluster:
        fill(cluster, chance)
        sizes = [[f"-c{min(draw_size(chance), 8)}"] for _ in range(ALLOCATIONS)]
        times = {"backfill cycle": backfill_times(cluster, ["-c32"]),
                 "with requests": backfill_times(cluster, socket),
                 "allocation": allocation_times(sizes),
                 "with a request": allocation_times([cache] * (ALLOCATIONS // 4))}
    return ", ".join(f"{name} {statistics.median(each) / 1000:.2f} ms"
                     for name, each in times.items())
