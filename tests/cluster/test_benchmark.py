"""The cluster benchmark in short. Its workload is seeded, and it waits for events, not for time."""

from dataclasses import replace

import burst
import full_queue
from benchmark import SETUPS
from slurm_cluster import Shape

SHAPE = Shape(nodes=6, sockets=2, caches=6, cores=8)


def test_bindd_splits_far_fewer_jobs_than_slurms_best():
    setups = (replace(SETUPS[name], brisk=True, binds=False) for name in ("tuned", "bindd"))
    tuned, bindd = (burst.measure(setup, 1, SHAPE, jobs=168) for setup in setups)
    assert bindd.multi_core == tuned.multi_core > 60
    assert bindd.extra_caches < tuned.extra_caches / 5


def test_the_full_queue_counts_only_what_lies_in_its_period():
    def record(state, start, end, cpus):
        return (f"JobState={state} StartTime=1970-01-01T00:00:{start}+00:00 "
                f"EndTime=1970-01-01T00:00:{end}+00:00 Nodes=n1 CPU_IDs={cpus}")

    records = [record("COMPLETED", 10, 30, "4-35"), record("RUNNING", 30, 59, "4-35"),
               record("COMPLETED", 20, 40, "0-31"), "JobState=PENDING"]
    figures = full_queue.count(records, 20, 40)
    assert (figures.splits.multi_core, figures.splits.extra_caches, figures.in_use) == (2, 1, 0.25)
