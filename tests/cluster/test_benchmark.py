"""The cluster benchmark in short. Its workload is seeded, and it waits for events, not for time."""

from benchmark import ROWS, measure, run_array
from slurm_cluster import Cluster, Setup, Shape

SHAPE = Shape(nodes=6, sockets=2, caches=6, cores=8)


def test_steering_splits_far_fewer_jobs_than_slurms_best_and_sends_few_updates():
    tuned = measure(ROWS["tuned"], SHAPE, jobs=210, seed=1)
    steered = measure(ROWS["steered"], SHAPE, jobs=210, seed=1)
    assert steered.multi_core == tuned.multi_core > 80
    assert steered.split < tuned.split / 3
    assert 0 < steered.updates < 2 * steered.jobs


def test_an_array_that_outruns_the_publishers_runs_whole_and_is_never_held():
    with Cluster(Shape(nodes=2, sockets=2, caches=4, cores=4), Setup()) as cluster:
        tasks = run_array(cluster, 12)
    assert [task["JobState"] for task in tasks] == ["COMPLETED"] * 12
    assert any(task["Restarts"] != "0" for task in tasks)
