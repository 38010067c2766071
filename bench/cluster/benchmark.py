"""Keeps a cluster up to 85% full of one-node jobs, and counts those that are split.

A job is split if it touches more L3 caches, or sockets, than its size needs. Run times are
exponential, in a time of their own: the next job to end is cancelled when room is needed.
"""

import argparse
import heapq
import os
import random
import re
import time
from dataclasses import dataclass, field

from slurm_cluster import PATIENCE, Cluster, Setup, Shape, cpu_set, run

SIZES = {1: 30, 2: 15, 4: 20, 8: 20, 16: 10, 32: 5}  # cores, and their weights
FULL = 0.85
# Days pass here in minutes, so the publishers' limit would merge updates that a site would see.
STEERED = Setup(publisher_options="--interval 0")


@dataclass(frozen=True)
class Row:
    title: str
    setup: Setup
    at_once: int = 1
    whole_caches: float = 0  # the share of jobs that ask for one


ROWS = {
    "slurm": Row("Slurm, by default", Setup(binds=False, steers=False)),
    "tuned": Row("Slurm, each L3 a socket", Setup(binds=False, steers=False, cache_as_socket=True)),
    "tight": Row("bindd, not steered", Setup(steers=False)),
    "steered": Row("bindd, steered", STEERED),
    "burst": Row("the same, 8 jobs at once", STEERED, at_once=8),
    "caches": Row("the same, 15% whole L3s", STEERED, whole_caches=0.15),
}


@dataclass
class Figures:
    jobs: int = 0
    multi_core: int = 0
    split: int = 0
    across_sockets: int = 0
    whole_caches: int = 0
    refused: int = 0
    updates: int = 0
    loads: list[float] = field(default_factory=list)


class Workload:
    def __init__(self, cluster: Cluster, row: Row, seed: int) -> None:
        self.cluster = cluster
        self.row = row
        self.random = random.Random(seed)
        self.running: list[tuple[float, str, int]] = []  # end, id and cores
        self.now = 0.0

    def measure(self, jobs: int) -> Figures:
        figures = Figures()
        updates = self.cluster.calls("REQUEST_UPDATE_NODE")
        while figures.jobs < jobs:
            self.start_next(figures)
            figures.loads.append(os.getloadavg()[0])
        figures.updates = self.cluster.calls("REQUEST_UPDATE_NODE") - updates
        return figures

    def start_next(self, figures: Figures) -> None:
        cluster, shape = self.cluster, self.cluster.shape
        wanted = [(shape.cores, True) if self.random.random() < self.row.whole_caches
                  else (self.random.choices(list(SIZES), list(SIZES.values()))[0], False)
                  for _ in range(self.row.at_once)]
        self.make_room(sum(cores for cores, _ in wanted))
        if len(wanted) > 1:  # so that one pass starts them all, on the same old answers
            run("scontrol", "update", "PartitionName=main", "State=DOWN")
        jobs = [cluster.submit("--bunit=X") if is_cache else cluster.allocate(f"-c{cores}")
                for cores, is_cache in wanted]
        if len(wanted) > 1:
            run("scontrol", "update", "PartitionName=main", "State=UP")
        if cluster.setup.steers and wanted != [(1, False)]:
            cluster.hasten()
        for job, (cores, is_cache) in zip(jobs, wanted):
            cpus = self.wait_for_cpus(job)
            if len(cpus) != cores:
                raise RuntimeError(f"job {job} asked for {cores} cores, and has {sorted(cpus)}")
            heapq.heappush(self.running, (self.now + self.random.expovariate(1), job, cores))
            figures.jobs += 1
            figures.multi_core += cores > 1
            figures.split += is_split(cpus, shape.cores)
            figures.across_sockets += is_split(cpus, shape.cores * shape.caches)
            figures.whole_caches += is_cache
            figures.refused += is_cache and cluster.job(job)["Restarts"] != "0"
        cluster.settle()

    def wait_for_cpus(self, job: str) -> set[int]:
        cluster = self.cluster
        for _ in range(PATIENCE // 3):
            # In a cluster that is not full, free cores may still lie too scattered for the job.
            look_at = time.monotonic() + 3

            def cpus() -> set[int]:
                if not cluster.setup.binds:
                    return cpu_set(cluster.job(job).get("CPU_IDs", ""))
                grant = cluster.grants().get(job)
                return grant[1] if grant else set()

            cluster.wait_until(lambda: cpus() or time.monotonic() > look_at, f"job {job}")
            if found := cpus():
                return found
            if cluster.job(job)["Reason"] in ("Resources", "Constraints", "Priority"):
                self.end([heapq.heappop(self.running)])
        raise TimeoutError(f"job {job} has no CPUs: {cluster.job(job)}")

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
        cluster = self.cluster
        self.now = ending[-1][0]
        jobs = {job for _, job, _ in ending}
        run("scancel", *jobs)
        cluster.wait_until(lambda: jobs.isdisjoint(cluster.grants()), "the epilogs")
        cluster.settle()
        cluster.wait_until(lambda: not run("sinfo", "-h", "-pmain", "-tcompleting", "-o%N").strip(),
                           "the nodes")


def is_split(cpus: set[int], domain: int) -> bool:
    return len({cpu // domain for cpu in cpus}) > -(-len(cpus) // domain)


def measure(row: Row, shape: Shape, jobs: int, seed: int) -> Figures:
    """The first third of the jobs fill the cluster, and are not counted."""
    with Cluster(shape, row.setup) as cluster:
        workload = Workload(cluster, row, seed)
        workload.measure(jobs // 3)
        return workload.measure(jobs - jobs // 3)


def run_array(cluster: Cluster, tasks: int) -> list[dict[str, str]]:
    """Each task wants a whole L3. Every node has two, and free cores for three more in scraps."""
    shape = cluster.shape
    scraps = range(2 * shape.cores, shape.node_cores)
    free = set(scraps[::max(2, len(scraps) // (3 * shape.cores))][:3 * shape.cores])
    held = ",".join(str(cpu) for cpu in scraps if cpu not in free)
    count = len(scraps) - len(free)
    fillers = {cluster.allocate(f"-w{node.name}", f"-c{count}",
                                f"--binding=bamount={count},allowed={held}")
               for node in cluster.nodes}
    cluster.wait_until(lambda: fillers <= cluster.grants().keys(), "the other jobs")
    cluster.settle()
    array = cluster.submit("--bunit=X", f"--array=1-{tasks}",
                           script='[ -n "$BINDD_CPUS" ] && sleep 2')
    while any("held" not in reason.lower()
              for reason in run("squeue", "-h", f"-j{array}", "-o%r").splitlines()):
        time.sleep(1)
    records = run("scontrol", "--oneliner", "show", "job", array).splitlines()
    return [dict(re.findall(r"(\w+)=(\S*)", record)) for record in records]


def report_array(shape: Shape, tasks: int) -> None:
    with Cluster(shape, Setup()) as cluster:
        began = time.monotonic()
        ends = run_array(cluster, tasks)
    print(f"An array of {tasks} whole-L3 tasks on a fragmented cluster: "
          f"{sum(task['JobState'] == 'COMPLETED' for task in ends)} ran, "
          f"{sum(task['JobState'] == 'PENDING' for task in ends)} held, "
          f"{sum(int(task['Restarts']) for task in ends)} races lost, "
          f"in {time.monotonic() - began:.0f} seconds", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=[*ROWS, "array"], help="by default all")
    parser.add_argument("--nodes", type=int, default=16)
    parser.add_argument("--jobs", type=int, default=1800)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    columns = "{:26} {:>16} {:>16} {:>14} {:>12} {:>8} {:>5}"
    print(columns.format("", "extra L3s", "across sockets", "refused", "updates/job", "seconds",
                         "load"), flush=True)
    for name in options.rows or [*ROWS, "array"]:
        if name == "array":
            report_array(Shape(options.nodes), 100)
            continue
        began = time.monotonic()
        found = measure(ROWS[name], Shape(options.nodes), options.jobs, options.seed)
        shares = [f"{part}/{whole} {part / whole:5.1%}" if whole else "" for part, whole in (
            (found.split, found.multi_core), (found.across_sockets, found.multi_core),
            (found.refused, found.whole_caches))]
        print(columns.format(ROWS[name].title, *shares, f"{found.updates / found.jobs:.2f}",
                             round(time.monotonic() - began),
                             f"{sum(found.loads) / len(found.loads):.1f}"), flush=True)


if __name__ == "__main__":
    main()
