"""What a job finds when it asks the kernel. The guest is SXNYCTTNYCTT twice, CPUs 0-7 in order."""

import os
import re
from pathlib import Path

import pytest

from node import ALL_CPUS, NEVER, Process, cpuset_path, ctl, job, run, status
from support.harness import cpu_set, wait_until

THREE_THREADS = """
import os, sys, threading
os.sched_setaffinity(0, {0})
for _ in range(2):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(input(), flush=True)
sys.stdin.read()
"""


def seen_inside(request):
    """The mask that a job starts with, and the one that it gets by asking for every CPU."""
    show = "grep Cpus_allowed_list /proc/self/status"
    output = run("bindctl", "run", *request.split(), "--", "sh", "-c",
                 f"{show}; taskset -c 0-7 {show}")
    return [line.split()[1] for line in output.splitlines()]


def heap_of(request):
    """The memory policy of a job's heap, and the NUMA nodes that have its pages."""
    maps = run("bindctl", "run", *request.split(), "--", "sh", "-c",
               "filler=$(seq 30000); grep heap /proc/$$/numa_maps")
    heap = maps.splitlines()[-1]
    return heap.split()[1], {int(number) for number in re.findall(r" N(\d+)=", heap)}


@pytest.mark.parametrize("unit, expected", [
    ("T", "0"), ("C", "0-1"), ("Y", "0-1"), ("N", "0-1"), ("X", "0-3"), ("S", "0-3")])
def test_every_unit_confines_a_job(unit, expected):
    assert seen_inside(f"-bunit {unit}") == [expected, expected]


def test_efficiency_cores_are_never_granted_where_there_are_none():
    assert ctl("place -bunit E", code=NEVER)["refused"] == "never"


def test_sorted_and_windowed_requests():
    ctl("acquire -job neighbour -cpus 4-5")
    assert seen_inside("-bunit C -bsort s") == ["6-7"] * 2
    assert seen_inside("-bunit T -bamount 3 -bsort s -bstart S -bstop s") == ["0-2"] * 2


def test_a_binding_ends_with_its_last_process():
    running = job("-job short -bunit S")
    assert status(job="short")["enforcement"] == "cgroup"
    running.end()
    wait_until(lambda: status()["free"] == "0-7")


def test_a_released_job_lingers_until_it_is_forced_off():
    running = job("-job stubborn")
    assert ctl("release -job stubborn")["state"] == "lingering"
    assert status()["free"] == "2-7"
    ctl("acquire -job other -cpus 2-3")
    ctl("release -job stubborn -force")
    assert running.answers()
    assert not running.mask() & {0, 1}


def test_attach_binds_every_thread_of_a_pinned_process():
    process = Process("python3", "-S", "-c", THREE_THREADS)
    ctl("acquire -job threads -bunit S")
    ctl(f"attach -job threads -pid {process.pid}")
    threads = os.listdir(f"/proc/{process.pid}/task")
    assert [os.sched_getaffinity(int(thread)) for thread in threads] == [{0, 1, 2, 3}] * 3


def test_in_place_confines_a_schedulers_cgroup_and_restores_it(scheduler_job):
    task = scheduler_job()
    home = cpuset_path(task.pid)
    ctl("acquire -job placed -bunit C -bamount 2")
    assert ctl(f"attach -job placed -pid {task.pid} -in_place")["enforcement"] == "cgroup"
    assert cpuset_path(task.pid) == home
    assert task.reach() == {0, 1, 2, 3}
    task.end()
    ctl("release -job placed")
    assert scheduler_job().reach() == ALL_CPUS


def test_bmem_local_fences_memory():
    request = "-allowed 4-5 -bmem local"
    shown = run("bindctl", "run", *request.split(), "--", "cat", "/proc/self/status")
    assert re.search(r"Mems_allowed_list:\s+(\S+)", shown)[1] == "2"
    assert heap_of(request)[1] == {2}


def test_bmem_preferred_names_the_jobs_node():
    assert heap_of("-allowed 6-7 -bmem preferred") == ("prefer:3", {3})


def test_bmem_interleave_uses_each_of_the_jobs_nodes():
    assert heap_of("-allowed 4-7 -bunit S -bmem interleave") == ("interleave:2-3", {2, 3})


def test_memory_is_not_restricted_unasked():
    shown = Path(f"/proc/{job('-bunit C').pid}/status").read_text()
    assert cpu_set(re.search(r"Mems_allowed_list:\s+(\S+)", shown)[1]) == {0, 1, 2, 3}
