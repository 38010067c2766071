"""Keeps a cluster up to 85% full of one-node jobs, which come eight at once.

Run times are exponential, in a time of their own: the next job to end is cancelled when room is
needed.
"""

import heapq
import random
import time

from jobs import Splits, draw_size
from slurm_cluster import Cluster, Setup, Shape, run

FULL = 0.85
AT_ONCE = 8


class Workload:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster = cluster
        self.random = random.Random(seed)
        self.running: list[tuple[float, str, int]] = []  # end, id and cores
        self.now = 0.0

    def measure(self, jobs: int) -> Splits:
        splits = Splits()
        for _ in range(jobs // AT_ONCE):
            self.start_burst(splits)
        return splits

    def start_burst(self, splits: Splits) -> None:
        sizes = [draw_size(self.random) for _ in range(AT_ONCE)]
        # While the partition is down the jobs gather, so that one scheduling pass starts them all.
        run("scontrol", "update", "PartitionName=main", "State=DOWN")
        jobs = [self.cluster.allocate(f"-c{cores}") for cores in sizes]
        self.make_room(sum(sizes))
        run("scontrol", "update", "PartitionName=main", "State=UP")
        for job, cores in zip(jobs, sizes):
            cpus = self.wait_for_cpus(job)
            if len(cpus) != cores:
                raise RuntimeError(f"job {job} asked for {cores} cores, and has {sorted(cpus)}")
            heapq.heappush(self.running, (self.now + self.random.expovariate(1), job, cores))
            splits.count(self.cluster.shape, cpus)

    def wait_for_cpus(self, job: str) -> set[int]:
        while True:
            look_at = time.monotonic() + 5
            self.cluster.wait_until(lambda: self.cluster.cpus(job) or time.monotonic() > look_at,
                                    f"job {job}")
            for cpus in self.cluster.cpus(job).values():
                return cpus
            # In a cluster that is not full, no one node may have enough free cores.
            if self.cluster.job(job)["Reason"] == "Resources":
                self.end([heapq.heappop(self.running)])

    def make_room(self, cores: int) -> None:
        shape = self.cluster.shape
        excess = sum(job[2] for job in self.running) + cores - FULL * shape.nodes * shape.node_cores
        ending = []
        while excess > 0 and self.running:
            ending.append(heapq.heappop(self.running))
            excess -= ending[-1][2]
        if ending:
            self.end(ending)

    def end(self, ending: list[tuple[float, str, int]]) -> None:
        self.now = ending[-1][0]
        run("scancel", *(job for _, job, _ in ending))
        self.cluster.wait_until(lambda: not run("squeue", "-h", "-tcompleting"), "the epilogs")


def measure(setup: Setup, seed: int, shape: Shape = Shape(), jobs: int = 1800) -> Splits:
    """The first third of the jobs fill the cluster, and are not counted."""
    with Cluster(shape, setup) as cluster:
        workload = Workload(cluster, seed)
        workload.measure(jobs // 3)
        return workload.measure(jobs - jobs // 3)
