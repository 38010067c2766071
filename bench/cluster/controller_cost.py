"""The controller's own time on a cluster that is 85% full. No slurmd runs."""

import random
import re
import statistics
import subprocess
from dataclasses import replace
from pathlib import Path

from jobs import draw_size
from slurm_cluster import SLURMS_PLUGINS, WORK, Cluster, Setup, Shape, run

ALLOCATIONS = 40
WAITING_JOBS = 30
CYCLES = 3


def allocate(*options: object) -> None:
    run("salloc", "--no-shell", "--immediate", *options)


def fill(cluster: Cluster, chance: random.Random) -> None:
    """Each node becomes 70% to 100% full, of jobs that have up to a day left."""
    jobs = []
    for node in cluster.nodes:
        left = round(chance.uniform(0.7, 1) * node.shape.node_cores)
        while left > 0:
            cores = min(draw_size(chance), left)
            jobs.append(f"{node.name} {cores} {chance.randint(60, 1400)}\n")
            left -= cores
    # cred/none needs more than the public library has.
    run("g++", "-o", WORK / "fill", Path(__file__).with_name("fill.cc"),
        SLURMS_PLUGINS / "libslurmfull.so", f"-Wl,-rpath,{SLURMS_PLUGINS}")
    subprocess.run([WORK / "fill"], input="".join(jobs), text=True, check=True)


def diagnosis(pattern: str) -> int:
    found = re.search(pattern, run("sdiag"), re.S)
    return int(found[1]) if found else 0


def differences(totals: list[int]) -> list[int]:
    return [after - before for before, after in zip(totals, totals[1:])]


def allocation_times(jobs: list[list[str]]) -> list[int]:
    total = r"REQUEST_RESOURCE_ALLOCATION .*?total_time:(\d+)"
    totals = [diagnosis(total)]
    for options in jobs:
        allocate(*options)
        totals.append(diagnosis(total))
    return differences(totals)


def backfill_times(cluster: Cluster, options: list[str]) -> list[int]:
    """No node has room for one of these jobs, so backfill makes a reservation for each."""
    (thread,) = (task for task in Path(f"/proc/{cluster.controller.pid}/task").iterdir()
                 if (task / "comm").read_text() == "bckfl\n")
    waiting = [cluster.submit("--hold", "--time=60", *options) for _ in range(WAITING_JOBS)]
    run("scontrol", "release", ",".join(waiting))
    cycles = r"Backfilling stats.*?Total cycles: (\d+)"
    totals = []
    for turn in range(CYCLES + 1):
        before = diagnosis(cycles)
        # Backfill rests while nothing changes.
        run("scontrol", "update", f"JobId={waiting[-1]}", f"Comment={turn}")
        cluster.wait_until(lambda: diagnosis(cycles) > before, "a backfill cycle")
        # sdiag's time for a cycle includes the pauses in which backfill gives up its locks.
        totals.append(int((thread / "schedstat").read_text().split()[0]) // 1000)
    if "N/A" in run("squeue", "-h", "--start", "-o%S"):
        raise RuntimeError("backfill has not planned every job")
    run("scancel", *waiting)
    return differences(totals)


def measure(setup: Setup, nodes: int, seed: int) -> str:
    chance = random.Random(seed)
    shape = Shape(nodes=nodes, sockets=2, caches=4, cores=8)
    # Slurm without bindd gets jobs of the same size in place of those with a request.
    cache, socket = (["--bunit=X"], ["--bunit=S"]) if setup.selects else (["-c8"], ["-c32"])
    # Each cycle must get to the end of the queue, however slow this machine is.
    conf = ("SchedulerParameters=bf_interval=5,bf_max_time=600,bf_window=2880,bf_continue,"
            "bf_yield_sleep=1000\n")
    with Cluster(shape, replace(setup, has_slurmd=False, more_conf=conf)) as cluster:
        fill(cluster, chance)
        sizes = [[f"-c{min(draw_size(chance), 8)}"] for _ in range(ALLOCATIONS)]
        times = {"allocation": allocation_times(sizes),
                 "with a request": allocation_times([cache] * (ALLOCATIONS // 4)),
                 "backfill cycle": backfill_times(cluster, ["-c32"]),
                 "with requests": backfill_times(cluster, socket)}
    return ", ".join(
        f"{name} {statistics.median(each) / 1000:.2f} ms (least {min(each) / 1000:.2f})"
        for name, each in times.items())
