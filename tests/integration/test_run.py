"""Real processes on this machine, which are asked for the CPUs that they really have."""

import json
import os
import resource
import signal
import sys
from pathlib import Path

import pytest

from support.harness import (PATIENCE, REPORT_AND_STAY, cpu_set, finish, needs_cpus,
                             read_line, wait_until)

THREAD = ["-bunit", "T"]
PYTHON = [sys.executable, "-S", "-c"]


@pytest.fixture(params=["affinity", "cgroup"])
def agent(request, sandbox):
    needs_cpus(2)
    return sandbox.agent(enforce=request.param)


@pytest.fixture
def described(sandbox):
    return sandbox.agent(topology="SCCCC")


def wait_until_idle(agent):
    wait_until(lambda: not agent.jobs(), "the jobs to end")


def test_jobs_get_different_cpus_and_give_them_back(agent):
    everything, threads = agent.free(), agent.status()["available"]["T"]
    first = agent.job(*THREAD, "-job", "first")
    second = agent.job(*THREAD, "-job", "second", "-bamount", threads - 1)
    assert (len(first.cpus), len(second.cpus)) == (1, threads - 1) and not first.cpus & second.cpus
    grant = agent.jobs()["first"]
    assert (cpu_set(grant["cpus"]), grant["state"]) == (first.cpus, "running")
    assert grant["enforcement"] in agent.flags
    assert "first" in agent.ctl("run", *THREAD, "--", "true", expect=75).stderr
    assert finish(first) == finish(second) == 0
    wait_until_idle(agent)
    assert agent.free() == everything


def test_a_job_that_asks_for_every_cpu_stays_in_its_cpuset(sandbox):
    needs_cpus(2)
    agent = sandbox.agent(enforce="cgroup")
    greedy = "import os; os.sched_setaffinity(0, range(4096)); print(*os.sched_getaffinity(0))"
    grant, cpus = agent.ctl("run", "-json", *THREAD, "--", *PYTHON, greedy).stdout.splitlines()
    assert cpus == json.loads(grant)["cpus"]


def test_a_child_that_outlives_the_command_keeps_the_cpus(agent):
    leader = agent.spawn("run", *THREAD, "-job", "a", "--", "sh", "-c", "exec 3<&0; cat <&3 &")
    assert leader.wait(PATIENCE) == 0
    threads = agent.status()["available"]["T"]
    agent.ctl("run", *THREAD, "-bamount", threads + 1, "--", "true", expect=75)
    finish(leader)
    wait_until_idle(agent)


def test_a_released_job_lingers_while_its_process_runs(agent):
    job = agent.job(*THREAD, "-job", "a")
    assert "lingering" in agent.ctl("release", "-job", "a").stderr
    assert agent.jobs()["a"]["state"] == "lingering" and not job.cpus & agent.free()
    assert not cpu_set(agent.json("acquire", *THREAD, "-job", "a")["cpus"]) & job.cpus
    assert finish(job) == 0
    wait_until(lambda: job.cpus <= agent.free(), "the CPUs to be free")


def test_force_moves_survivors_off_the_cpus(agent):
    job = agent.job(*THREAD, "-job", "a")
    agent.ctl("release", "-job", "a", "-force")
    assert job.cpus <= agent.free() and os.sched_getaffinity(job.pid) != job.cpus
    assert finish(job) == 0


def test_force_does_not_make_survivors_another_jobs(agent):
    forced, other = (agent.job(*THREAD, "-job", name) for name in ("forced", "other"))
    agent.ctl("release", "-job", "forced", "-force")
    finish(other)
    wait_until_idle(agent)
    assert finish(forced) == 0


def test_force_gives_a_childs_survivors_to_its_parent(agent):
    cpus = cpu_set(agent.json("acquire", *THREAD, "-job", "parent", "-bamount", 2)["cpus"])
    child = agent.job(*THREAD, "-job", "child", "-parent", "parent")
    agent.ctl("release", "-job", "child", "-force")
    assert os.sched_getaffinity(child.pid) == cpus
    agent.ctl("release", "-job", "parent")
    assert agent.jobs()["parent"]["state"] == "lingering" and not cpus & agent.free()
    finish(child)
    wait_until_idle(agent)


def test_force_leaves_an_observed_job_as_it_is(sandbox):
    agent = sandbox.agent(config={"observe": True})
    job = agent.job(*THREAD, "-job", "a")
    agent.ctl("release", "-job", "a", "-force")
    assert not agent.jobs() and os.sched_getaffinity(job.pid) == os.sched_getaffinity(0)


def test_a_shortage_of_descriptors_frees_no_live_job(sandbox, agent):
    job = agent.spawn("run", *THREAD, "-job", "a", "--", "sh", "-c",
                      "exec 3<&0; (echo; exec cat <&3 >/dev/null) & exec sleep 1000")
    read_line(job)
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    with agent.connect() as connection:
        replies = [connection.call("Acquire", job=str(n), bamount=0, pid=os.getpid())
                   for n in range(64)]
    assert "open files" in json.dumps(replies[-1])
    job.kill()
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    assert agent.jobs()["a"]["state"] == "running"


def test_attach_binds_every_thread_and_descendant(sandbox, agent):
    program = """if True:
        import os, subprocess, sys, threading
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        for _ in range(2):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        child = subprocess.Popen("cat")
        print(child.pid, flush=True)
        child.wait()"""
    process = sandbox.launch([*PYTHON, program])
    tasks = [int(read_line(process)), *map(int, os.listdir(f"/proc/{process.pid}/task"))]
    cpus = cpu_set(agent.json("acquire", "-job", "a", *THREAD, "-bamount", 2)["cpus"])
    assert agent.json("attach", "-job", "a", "-pid", process.pid)["state"] == "running"
    assert [os.sched_getaffinity(task) for task in tasks] == [cpus] * 4


def test_an_acquired_binding_outlasts_the_commands_that_join_it(agent):
    slots = agent.json("acquire", "-job", "a", *THREAD, "-slots", 2)["slots"]
    for slot, cpus in enumerate(slots):
        job = agent.job("-job", "a", "-slot", slot)
        assert job.cpus == cpu_set(cpus) and finish(job) == 0
    wait_until(lambda: agent.jobs()["a"]["state"] == "held", "the job to be between tasks")
    assert "slot" in agent.ctl("run", "-job", "a", "-slot", 2, "--", "true", expect=64).stderr


def test_a_command_inside_a_binding_gets_a_child_of_it(agent):
    inner = ["bindctl", "run", "-job", "inner", *THREAD, "--", *REPORT_AND_STAY]
    outer = agent.spawn("run", "-job", "outer", *THREAD, "-bamount", 2, "--",
                        "sh", "-c", '"$@"; exit', "sh", *inner)
    cpus, jobs = cpu_set(read_line(outer)), agent.jobs()
    assert jobs["inner"]["parent"] == "outer" and cpus < cpu_set(jobs["outer"]["cpus"])
    assert finish(outer) == 0
    wait_until_idle(agent)


def test_attaching_a_process_that_is_gone_changes_nothing(agent):
    agent.ctl("acquire", "-job", "a", *THREAD)
    impossible = int(Path("/proc/sys/kernel/pid_max").read_text())
    assert str(impossible) in agent.ctl("attach", "-job", "a", "-pid", impossible, expect=66).stderr
    assert agent.jobs()["a"]["state"] == "held"


@pytest.mark.parametrize("instance", ["env", "pe"])
def test_other_instances_hold_the_cpus_and_leave_the_binding_to_the_job(agent, instance):
    job = agent.job(*THREAD, "-job", "a", "-binstance", instance)
    assert job.cpus >= os.sched_getaffinity(0)
    assert not cpu_set(agent.jobs()["a"]["cpus"]) & agent.free()
    finish(job)
    wait_until_idle(agent)


def test_open_mpi_is_kept_from_leaving_a_plain_mask(agent):
    name = "OMPI_MCA_hwloc_base_binding_policy"
    show = ["run", *THREAD, "-wait", "--", "sh", "-c", f'echo "${name}" "$OMP_PLACES"']
    assert agent.ctl(*show).stdout.split() == (["none"] if "affinity" in agent.flags else [])
    assert agent.ctl(*show, env={name: "core"}).stdout.split() == ["core"]


@pytest.mark.parametrize("instance", ["set", "env"])
@pytest.mark.parametrize("mode, policy", [("interleave", "interleave"), ("preferred", "prefer")])
def test_the_memory_policy_reaches_the_command(sandbox, mode, policy, instance):
    if not Path("/proc/self/numa_maps").exists():
        pytest.skip("this kernel has no NUMA support")
    words = ["run", "-json", *THREAD, "-bmem", mode, "-binstance", instance,
             "--", "head", "-1", "/proc/self/numa_maps"]
    grant, mapping = sandbox.agent().ctl(*words).stdout.splitlines()
    name, nodes = mapping.split()[1].split(":")
    assert (name, nodes) == (policy, json.loads(grant)["memory_nodes"])


def test_run_becomes_the_command(described):
    process = described.spawn("run", "--", "sh", "-c", "echo $$; exit 3")
    assert int(read_line(process)) == process.pid and finish(process) == 3
    described.ctl("run", "--", "sh", "-c", "kill $$", expect=-signal.SIGTERM)
    assert described.ctl("run", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_the_commands_words_are_its_own(described, separator):
    words = ["-json", "--", "-bunit", "", "--help", "a b"]
    printed = described.ctl("run", "-wait", *separator, "printf", "%s\\n", *words).stdout
    assert printed.splitlines() == words


@pytest.mark.parametrize("text, mode, code, message", [
    (None, None, 127, "not found"),
    ("true", 0o644, 126, "not an executable"),
    ("#!/bin/sh\r\ntrue\r\n", 0o755, 127, "CRLF"),
    ("exit 7", 0o755, 7, ""),
])
def test_a_command_that_cannot_start_holds_nothing(sandbox, described, text, mode, code, message):
    if text:
        (sandbox.directory / "script").write_text(text)
        (sandbox.directory / "script").chmod(mode)
    assert message in described.ctl("run", "--", "./script", expect=code).stderr
    wait_until_idle(described)
