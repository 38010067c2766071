"""How long `srun -c4 true` takes on an idle cluster."""

import statistics
import time

from slurm_cluster import Cluster, Setup, Shape, run

RUNS = 31


def measure(setup: Setup) -> str:
    seconds = []
    with Cluster(Shape(nodes=4, sockets=2, caches=4, cores=8), setup) as cluster:
        for _ in range(RUNS):
            began = time.monotonic()
            run("srun", "-c4", "true")
            seconds.append(time.monotonic() - began)
            cluster.wait_until(lambda: not run("squeue", "-h"), "the epilog")
    return f"median {1000 * statistics.median(seconds):.0f} ms, least {1000 * min(seconds):.0f} ms"
