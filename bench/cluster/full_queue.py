"""A queue that never empties, in real time: the share of split jobs, and of cores in use."""

import random
import re
import time
from dataclasses import dataclass
from datetime import datetime

from jobs import Splits, draw_size
from slurm_cluster import Cluster, Setup, Shape, allocated_cpus, run

SHAPE = Shape(nodes=4, sockets=2, caches=4, cores=8)
JOBS = 520
WARM_UP = 30  # seconds that are not counted
LENGTH = 180


@dataclass
class Figures:
    splits: Splits
    in_use: float

    def __str__(self) -> str:
        return f"{self.splits}, cores in use {self.in_use:.1%}"


def measure(setup: Setup, seed: int) -> Figures:
    chance = random.Random(seed)
    with Cluster(SHAPE, setup) as cluster:
        run("scontrol", "update", "PartitionName=main", "State=DOWN")
        for _ in range(JOBS):
            cluster.submit(f"-c{draw_size(chance)}", "--time=1",
                           script=f"sleep {chance.uniform(5, 30):.1f}")
        run("scontrol", "update", "PartitionName=main", "State=UP")
        began = int(time.time())
        cluster.wait_until(lambda: time.time() > began + LENGTH + 1, "the end")
        if not run("squeue", "-h", "-tpending"):
            raise RuntimeError("the queue has run empty")
        records = run("scontrol", "--details", "--oneliner", "show", "job").splitlines()
    return count(records, began + WARM_UP, began + LENGTH)


def count(records: list[str], first: int, last: int) -> Figures:
    splits, core_seconds = Splits(), 0.0
    for record in records:
        fields = dict(re.findall(r"(\w+)=(\S*)", record))
        if fields["JobState"] == "PENDING":
            continue
        if fields["JobState"] not in ("RUNNING", "COMPLETING", "COMPLETED"):
            raise RuntimeError(record)
        (cpus,) = allocated_cpus(record).values()
        start, end = (datetime.fromisoformat(fields[key]).timestamp()
                      for key in ("StartTime", "EndTime"))
        core_seconds += len(cpus) * max(0, min(end, last) - max(start, first))
        if first <= start < last:
            splits.count(SHAPE, cpus)
    return Figures(splits, core_seconds / (last - first) / (SHAPE.nodes * SHAPE.node_cores))
