"""Jobs that change their size or leave their binding, and what the history says of them."""

import time

import pytest

from node import ALL_CPUS, UNIFIED, Process, call, cpuset_path, ctl, run, status
from support.harness import PATIENCE, WORKER, ask, wait_until


def worker(*prefix):
    return Process(*prefix, *WORKER, echoes=False)


def test_a_threaded_job_grows_and_shrinks_and_the_history_has_its_use():
    began = time.monotonic()
    solver = worker("bindctl", "run", "-job", "solver", "-bprefer", "6-7", "-deadline", PATIENCE,
                    "--")
    assert ask(solver.popen, "masks") == [[6, 7]] * 3
    grant = status(job="solver")["grant"]
    # What the process used before it was bound is not the job's, and is much under emulation.
    unbound = ask(solver.popen, "burn", 0) - ctl("status -job solver")["cpu_seconds"]
    ask(solver.popen, "pin", 7)
    ask(solver.popen, "burn", 1)

    assert ctl("resize -job solver -bamount 2")["cpus"] == "4-7"
    assert ask(solver.popen, "masks") == [[4, 5, 6, 7], [4, 5, 6, 7], [7]]
    used = ask(solver.popen, "burn", 2) - unbound
    assert ctl("status -job solver")["cpu_seconds"] == pytest.approx(used, abs=0.5)

    assert ctl("resize -job solver -bamount 1")["cpus"] == "4-5"
    assert ask(solver.popen, "masks") == [[4, 5]] * 3
    assert solver.reach() == {4, 5} and status()["free"] == "0-3,6-7"
    used = ask(solver.popen, "burn", 1) - unbound

    solver.popen.kill()
    if UNIFIED:  # On v1 only the process can tell, until its parent has collected it.
        solver.popen.wait()
    [ended] = wait_until(lambda: call("History", job="solver")["jobs"])
    lifetime = time.monotonic() - began
    print(f"measured {used:.3f} s; {ended}\n{run('bindctl', 'history', '-last', 1)}")
    assert (ended["grant"], ended["cpus"]) == (grant, "4-5")
    assert ended["command"].endswith("worker.py")
    assert ended["cpu_seconds"] == pytest.approx(used, abs=0.5)
    assert ended["cpu_seconds"] < ended["held_seconds"] < 4 * lifetime


def test_a_program_releases_itself():
    program = worker()
    home = cpuset_path(program.pid)
    assert ask(program.popen, "call", "Acquire", {"job": "me", "run": True})["cpus"] == "0-1"
    assert program.reach() == {0, 1}
    assert ask(program.popen, "call", "Release", {"job": "me"})["state"] == "released"
    assert ask(program.popen, "masks") == [sorted(ALL_CPUS)] * 3
    assert cpuset_path(program.pid) == home and status()["free"] == "0-7"
