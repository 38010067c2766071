import subprocess

import pytest

from cluster import USER, Cluster, sh, wait_for


@pytest.fixture(scope="session")
def running_cluster():
    cluster = Cluster()
    cluster.start()
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(running_cluster):
    """After every test, whatever became of its jobs, nothing is held and no queue is in error."""
    yield running_cluster
    subprocess.run(["qdel", "-u", USER], capture_output=True)
    wait_for(lambda: not sh(f"qstat -u {USER}"), "the jobs to end")
    for host in ("node1", "node2"):
        wait_for(lambda: not running_cluster.bindings(host), f"the bindings on {host} to end")
    assert subprocess.run(["qselect", "-qs", "E"], capture_output=True).stdout == b""
