"""Resizing live jobs, and programs that bind and release themselves."""

import os
import signal
from pathlib import Path

import pytest

from support.gpu_host import write_gpu_host
from support.harness import WORKER, ask, cpu_set, finish, needs_cpus, wait_until


@pytest.fixture(params=["affinity", "cgroup"])
def agent(sandbox, request):
    needs_cpus(2)
    return sandbox.agent(enforce=request.param)


def resize(agent, job, *request):
    return sorted(cpu_set(agent.json("resize", "-job", job, *request)["cpus"]))


def cpuset_of(process):
    return Path(f"/proc/{process.pid}/cpuset").read_text()


@pytest.mark.parametrize("count", ["-cores", "-bamount"])
def test_a_new_unit_does_not_take_over_the_old_count(sandbox, count):
    agent = sandbox.agent(topology="S" + "XCCC" * 3)
    agent.ctl("acquire", "-job", "a", count, 2)
    assert resize(agent, "a", "-bunit", "core") == [0, 1]
    assert resize(agent, "a", "-bunit", "l3") == [0, 1, 2]


def test_threads_that_had_the_whole_grant_get_the_new_whole(agent):
    worker = agent.spawn("run", "-job", "a", "-bunit", "T", "--", *WORKER)
    [first], *_ = ask(worker, "masks")
    child = ask(worker, "fork")
    grant = agent.jobs()["a"]["grant"]

    both = resize(agent, "a", "-bamount", 2)
    assert len(both) == 2 and first in both
    assert ask(worker, "masks") == [both] * 3
    assert os.sched_getaffinity(child) == set(both)

    ask(worker, "pin", both[1])
    assert resize(agent, "a", "-bamount", 2) == both
    assert ask(worker, "masks") == [both, both, both[1:]]

    agent.stop(signal.SIGKILL)
    agent.start()
    assert resize(agent, "a", "-bamount", 1) == both[:1]
    assert ask(worker, "masks") == [both[:1]] * 3
    assert agent.jobs()["a"]["grant"] == grant and both[1] in agent.free()


def test_a_process_follows_its_slot(agent):
    grant = agent.json("acquire", "-job", "a", "-bunit", "T", "-slots", 2)
    first, second = map(int, grant["slots"])
    ranks = [agent.job("-job", "a", "-slot", slot) for slot in (0, 1)]
    resize(agent, "a", "-slots", 1, "-bamount", 2)
    assert [os.sched_getaffinity(rank.pid) for rank in ranks] == [{first, second}] * 2
    resize(agent, "a", "-slots", 2, "-bamount", 1)
    assert os.sched_getaffinity(ranks[0].pid) == {first}


def test_a_child_does_not_grow_with_its_parent(agent):
    script = 'bindctl acquire -job step -bunit T >/dev/null; exec "$@"'
    worker = agent.spawn("run", "-job", "a", "-bunit", "T", "--", "sh", "-c", script, "sh", *WORKER)
    [cpu], *_ = ask(worker, "masks")
    child = ask(worker, "fork")
    agent.ctl("attach", "-job", "step", "-pid", child, "-mask_only")
    both = resize(agent, "a", "-bamount", 2)
    assert ask(worker, "masks") == [both] * 3
    assert os.sched_getaffinity(child) == {cpu}


@pytest.mark.parametrize("instance", ["env", "pe"])
def test_a_job_that_binds_itself_shrinks_only_once_its_processes_have_ended(agent, instance):
    both = agent.json("acquire", "-job", "a", "-bunit", "T", "-bamount", 2, "-binstance", instance)
    process = agent.job("-job", "a")
    assert "bind themselves" in agent.ctl("resize", "-job", "a", "-bamount", 1, expect=75).stderr
    waiter = agent.spawn("resize", "-job", "a", "-bamount", 1, "-wait")
    wait_until(lambda: agent.status()["waiters"])
    assert agent.jobs()["a"]["cpus"] == both["cpus"]
    finish(process)
    assert finish(waiter) == 0 and len(cpu_set(agent.jobs()["a"]["cpus"])) == 1


def test_a_job_grows_near_its_gpus_and_keeps_them(sandbox):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml", gpus=1))
    agent.ctl("acquire", "-job", "a", "-bgpus", 1, "-slots", 2)
    layout = agent.json("resize", "-job", "a", "-cores", 3)["layout"]
    assert [(slot["cpus"], slot["gpus"]) for slot in layout] == [
        ("0-2", ["gpu:0"]), ("4-6", ["gpu:1"])]
    agent.ctl("resize", "-job", "a", "-cores", 5, expect=65)
    agent.ctl("resize", "-job", "a", "-slots", 1, expect=65)
    assert "-bgpus" in agent.ctl("resize", "-job", "a", "-bgpus", 2, expect=64).stderr
    assert agent.jobs()["a"]["layout"] == layout


def test_a_waiting_resize_shows_in_status_and_outlasts_a_restart(sandbox):
    agent = sandbox.agent(topology="SCC")
    for job in "ab":
        agent.ctl("acquire", "-job", job)
    agent.ctl("resize", "-job", "a", "-cores", 2, expect=75)
    waiter = agent.spawn("resize", "-job", "a", "-cores", 2, "-wait", "-deadline", 120)
    wait_until(lambda: [each["job"] for each in agent.status()["waiters"]] == ["a"])
    agent.stop(signal.SIGKILL)
    agent.start()
    wait_until(lambda: agent.status()["waiters"])
    agent.ctl("release", "-job", "b")
    assert finish(waiter) == 0 and agent.jobs()["a"]["cpus"] == "0-1"


def test_a_later_waiting_resize_takes_the_place_of_an_earlier(sandbox):
    agent = sandbox.agent(topology="SCCC")
    agent.ctl("acquire", "-job", "a")
    agent.ctl("acquire", "-job", "b", "-cores", 2)
    earlier = agent.spawn("resize", "-job", "a", "-cores", 3, "-wait")
    wait_until(lambda: agent.status()["waiters"])
    later = agent.spawn("resize", "-job", "a", "-cores", 2, "-wait")
    assert finish(earlier) == 75 and len(agent.status()["waiters"]) == 1
    agent.ctl("release", "-job", "b")
    assert finish(later) == 0 and agent.jobs()["a"]["cpus"] == "0-1"


def test_the_sites_verifier_rules_on_a_resize(sandbox):
    verifier = sandbox.directory / "verifier"
    verifier.write_text("""#!/bin/sh
        if grep -q '"bamount":3'; then echo '{"action":"reject"}'; fi""")
    verifier.chmod(0o755)
    config = {"verifier": {"program": str(verifier), "timeout": 100}}
    agent = sandbox.agent(topology="SCCCC", config=config)
    agent.ctl("acquire", "-job", "a")
    assert "verifier" in agent.ctl("resize", "-job", "a", "-bamount", 3, expect=65).stderr
    assert resize(agent, "a", "-bamount", 2) == [0, 1]


def test_another_request_under_a_live_id_is_pointed_to_resize(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    agent.ctl("acquire", "-job", "a")
    advice = agent.ctl("acquire", "-job", "a", "-bamount", 2, expect=64).stderr
    assert "resize" in advice and "-attempt" not in advice
    resize(agent, "a", "-bamount", 2)
    assert agent.json("acquire", "-job", "a", "-bamount", 2)["cpus"] == "0-1"
    agent.ctl("resize", "-job", "a", expect=64)
    agent.ctl("resize", "-job", "nobody", "-cores", 1, expect=66)


@pytest.mark.parametrize("enforce", ["none", "affinity", "cgroup"])
def test_a_command_runs_in_a_binding_that_its_user_acquired(sandbox, enforce):
    agent = sandbox.agent(enforce=enforce)
    grant = agent.json("acquire", "-job", "a")["grant"]
    for _ in range(2):
        agent.ctl("run", "-job", "a", "--", "true")
    assert agent.process.poll() is None and agent.jobs()["a"]["grant"] == grant


@pytest.mark.parametrize("how", ["run", "attach"])
def test_a_program_releases_itself_and_gets_its_old_mask_back(agent, how):
    worker = agent.sandbox.launch(WORKER, env=agent.variables)
    before, home, free = ask(worker, "masks"), cpuset_of(worker), agent.free()
    for restarts in (False, True):
        ask(worker, "call", "Acquire", {"job": "me", "bunit": "T", "run": how == "run"})
        if how == "attach":
            ask(worker, "call", "Attach", {"job": "me", "pid": worker.pid})
        assert [len(mask) for mask in ask(worker, "masks")] == [1, 1, 1]
        if restarts:
            agent.stop(signal.SIGKILL)
            agent.start()
        assert ask(worker, "call", "Release", {"job": "me"})["state"] == "released"
        assert (ask(worker, "masks"), cpuset_of(worker), agent.free()) == (before, home, free)


def test_the_cpus_linger_for_what_such_a_program_started(agent):
    worker = agent.sandbox.launch(WORKER, env=agent.variables)
    before = ask(worker, "masks")
    cpus = ask(worker, "call", "Acquire", {"job": "me", "bunit": "T", "run": True})["cpus"]
    child = ask(worker, "fork")
    assert ask(worker, "call", "Release", {"job": "me"})["state"] == "lingering"
    assert ask(worker, "masks") == before and os.sched_getaffinity(child) == cpu_set(cpus)
    ask(worker, "reap")
    wait_until(lambda: not agent.jobs())


def test_such_a_program_goes_back_to_the_job_that_it_ran_in(agent):
    worker = agent.spawn("run", "-job", "outer", "-bunit", "T", "--", *WORKER)
    ask(worker, "call", "Acquire", {"job": "inner", "bunit": "T", "run": True})
    both = resize(agent, "outer", "-bamount", 2)
    assert [len(mask) for mask in ask(worker, "masks")] == [1, 1, 1]
    assert ask(worker, "call", "Release", {"job": "inner"})["state"] == "released"
    assert ask(worker, "masks") == [both] * 3
    assert {job: grant["state"] for job, grant in agent.jobs().items()} == {"outer": "running"}
    finish(worker)
    wait_until(lambda: not agent.jobs())
