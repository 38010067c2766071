"""For the tests of the select plugin. A node has two sockets, each with two L3s of four cores."""

from datetime import datetime

from slurm_cluster import Shape, cpu_set, run

SHAPE = Shape(nodes=3, sockets=2, caches=2, cores=4)
A_CORE_OF_EACH_CACHE = "0,4,8,12"
ALL = "0-15"


def start_of(cluster, job):
    """The job's CPUs on each node."""
    return cluster.wait_until(lambda: cluster.cpus(job), f"job {job}")


def start(cluster, *options):
    return start_of(cluster, cluster.allocate(*options))


def hold(cluster, node, cpus, *options):
    """Starts a job on just these CPUs."""
    count = len(cpu_set(cpus))
    job = cluster.allocate(f"-w{node}", f"-c{count}", f"--binding=bamount={count},allowed={cpus}",
                           *options)
    assert start_of(cluster, job) == {node: cpu_set(cpus)}
    return job


def hold_all(cluster, *cpus):
    return [hold(cluster, node.name, each) for node, each in zip(cluster.nodes, cpus) if each]


def is_whole_caches(cpus):
    return cpus == {cpu // 4 * 4 + core for cpu in cpus for core in range(4)}


def waits(cluster, job):
    """Whether the job is still pending after the scheduler has looked at it."""
    def verdict():
        record = cluster.job(job)
        return (record["JobState"] != "PENDING" or record["Reason"] == "Resources") and record

    return cluster.wait_until(verdict, f"the verdict on job {job}")["JobState"] == "PENDING"


def time_of(cluster, job, key):
    return datetime.fromisoformat(cluster.job(job)[key]).timestamp()


def plan_of(cluster, job):
    """The time and the nodes that backfill has reserved."""
    def planned():
        start, nodes = run("squeue", "-h", "--start", f"-j{job}", "-o%S %Y").split()
        return start != "N/A" and nodes != "(null)" and (
            datetime.fromisoformat(start).timestamp(), nodes)

    return cluster.wait_until(planned, f"a plan for job {job}")


def clear(cluster):
    run("scancel", "--me")
    cluster.wait_until(lambda: not run("squeue", "-h") and not cluster.grants(), "the jobs to end")
