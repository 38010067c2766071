"""-mem against the real kernel, and a lab's server as its guide sets it up."""

import re
import signal
from pathlib import Path

import pytest

from node import (
    ALL_CPUS, BUSY, CGROUPS, CONFIG, UNIFIED, Process, call, cpuset_path, ctl, job, run, status,
    systemctl)
from support.harness import PATIENCE, ROOT, wait_until

MEBIBYTE = 1 << 20
only_v2 = pytest.mark.skipif(not UNIFIED, reason="only cgroup v2 limits memory")


def limits_of(process):
    cgroup = CGROUPS / cpuset_path(process.pid).lstrip("/")
    return [(cgroup / name).read_text().strip() for name in ("memory.max", "memory.swap.max")]


def limited_to(mebibytes):
    return [str(mebibytes * MEBIBYTE), "0"]


def usage_of(name):
    return call("Usage", grants=[status(job=name)["grant"]])["jobs"][0]


@only_v2
def test_the_kernel_stops_a_job_that_outgrows_its_memory_and_spares_its_neighbours():
    unlimited = job("-job unlimited -bunit T")
    neighbour = job("-job neighbour -bunit T -mem 32M")
    masks = unlimited.mask(), neighbour.mask()
    # tail keeps all of a line that never ends.
    run("bindctl", "run", "-job", "hog", "-mem", "16M", "-deadline", PATIENCE, "--",
        "tail", "/dev/zero", code=-signal.SIGKILL)

    assert unlimited.answers() and neighbour.answers()
    assert (unlimited.mask(), neighbour.mask()) == masks
    assert limits_of(unlimited) == ["max", "max"] and limits_of(neighbour) == limited_to(32)
    assert "oom_kills" not in usage_of("neighbour") and not status(job="neighbour").get("warnings")
    [hog] = wait_until(lambda: call("History", job="hog", last=1)["jobs"])
    assert (hog["mem_bytes"], hog["oom_kills"]) == (16 * MEBIBYTE, 1)
    assert hog["peak_mem_bytes"] == pytest.approx(16 * MEBIBYTE, rel=0.1)
    assert re.search(r"1\dM of 16M, OOM", run("bindctl", "history", "-job", "hog"))


@only_v2
def test_the_limit_follows_resizes_and_children_and_never_kills():
    parent = Process("bindctl", "run", "-job", "a", "-cores", "2", "-mem", "64M", "--", "sh", "-c",
                     "head -c 24M /dev/zero >/dev/shm/ballast; exec cat")
    try:
        assert usage_of("a")["peak_mem_bytes"] >= 24 * MEBIBYTE
        assert "would not survive" in ctl("resize -job a -cores 1 -mem 16M", code=BUSY)["reason"]
        assert parent.answers() and parent.mask() == {0, 1, 2, 3}
        assert (status(job="a")["mem_bytes"], limits_of(parent)) == (64 * MEBIBYTE, limited_to(64))
    finally:
        Path("/dev/shm/ballast").unlink()

    heir, frugal = job("-parent a -bunit T"), job("-job frugal -parent a -bunit T -mem 8M")
    assert (limits_of(heir), limits_of(frugal)) == (limited_to(64), limited_to(8))
    nested = Process("bindctl", "run", "-job", "a", "-join", "--", "bindctl", "run",
                     "-job", "nested", "-bunit", "T", "-mem", "8M", "--", "cat")
    assert cpuset_path(nested.pid) == cpuset_path(parent.pid) and len(nested.mask()) == 1
    assert "held but not limited" in status(job="nested")["warnings"][-1]
    call("Resize", job="a", mem="20M")
    assert limits_of(parent) == limits_of(heir) == limited_to(20)

    systemctl("daemon-reload")
    systemctl("restart bindd.service")
    assert status(job="a")["mem_bytes"] == 20 * MEBIBYTE and limits_of(parent) == limited_to(20)
    call("Resize", job="frugal", mem="0")
    assert limits_of(frugal) == limited_to(20)
    nested.end()
    call("Resize", job="a", mem="0")
    assert limits_of(parent) == limits_of(heir) == ["max", "max"]


def test_after_the_guides_one_step_a_users_python_is_bound_by_the_systems_agent(configure):
    [step] = re.findall(r"^sudo mkdir.*", (ROOT / "docs/sharing.md").read_text(), re.M)
    CONFIG.unlink(missing_ok=True)
    run("sh", "-ec", step.replace("sudo ", ""))
    program = """if True:
        import bindd, os, subprocess
        def state():
            return os.sched_getaffinity(0), open("/proc/self/cgroup").read()
        before = state()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE), bindd.bind(mem="64M"):
            assert state() != before
        assert state() == before
        # With no other process in it, systemd removes the scope that this process leaves.
        with bindd.bind(cores=2, mem="64M", user=True):
            between = state()
            with bindd.bind(cores=1):
                assert os.sched_getaffinity(0) == {0, 1}
            assert state() == between
            print(input(), flush=True)
            input()
        print("hello", flush=True)
        input()
    """
    login = ["systemd-run", "--quiet", "--scope", "--slice=user.slice", "--uid=alice"]
    python = Process(*login, "/usr/bin/python3", "-c", program)
    [held] = status()["jobs"]
    assert (python.mask(), held["mem_bytes"]) == ({0, 1, 2, 3}, 64 * MEBIBYTE)
    if UNIFIED:
        assert limits_of(python) == limited_to(64)
    else:
        assert "held but not limited" in held["warnings"][-1]
    assert python.answers() and not status()["jobs"] and python.mask() == ALL_CPUS
    assert not UNIFIED or limits_of(python) == ["max", "max"]
