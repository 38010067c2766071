"""The Python module. Each test runs a program that checks its own process."""

import shutil
import signal
import sys
import textwrap

import pytest

from support.gpu_host import write_gpu_host
from support.harness import NOBODY, ROOT, finish, needs_cpus, needs_root, read_line, wait_until

PRELUDE = """
import json, os, subprocess, threading, time, warnings
from concurrent.futures import ThreadPoolExecutor
import bindd

warnings.simplefilter("error", RuntimeWarning)
def masks():
    return {frozenset(os.sched_getaffinity(int(task))) for task in os.listdir("/proc/self/task")}
def state():
    return masks(), dict(os.environ), open("/proc/self/cgroup").read()
def jobs(*flags):
    return json.loads(subprocess.check_output(["bindctl", "status", "-json", *flags]))["jobs"]
def error_of(**request):
    try:
        with bindd.bind(**request):
            pass
    except bindd.Error as error:
        return error
before = state()
"""


def python(agent, program, start=None, **options):
    command = [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(program)]
    variables = agent.variables | {"PYTHONPATH": ROOT / "python"} | options.pop("env", {})
    return (start or agent.sandbox.run)(command, env=variables, **options)


@pytest.fixture(params=["affinity", "cgroup"])
def agent(sandbox, request):
    needs_cpus(2)
    return sandbox.agent(enforce=request.param)


def test_every_thread_is_bound_and_restored_after_an_exception(agent):
    python(agent, """
        stay = threading.Event().wait
        threading.Thread(target=stay, daemon=True).start()
        try:
            with bindd.bind(bunit="thread") as binding:
                threading.Thread(target=stay, daemon=True).start()
                assert masks() == {binding.cpus} and len(binding.cpus) == 1
                assert os.environ["BINDD_CPUS"] == str(*binding.cpus)
                assert os.environ["BINDD_JOB"] == binding.job == jobs()[0]["job"]
                assert "BINDD_SLOT" not in os.environ
                raise KeyError
        except KeyError:
            assert state() == before and jobs() == []
        else:
            assert False
    """, env={"BINDD_SLOT": "7"})


def test_an_inner_block_takes_a_part_of_the_outer(agent):
    python(agent, """
        with bindd.bind(bunit="thread", bamount=2) as outer:
            between = state()
            with bindd.bind(bunit="thread") as inner:
                assert masks() == {inner.cpus} and inner.cpus < outer.cpus
                assert jobs()[1]["parent"] == outer.job
            assert state() == between and len(jobs()) == 1
            with ThreadPoolExecutor() as threads:
                assert "another thread" in str(threads.submit(error_of).result())
        assert state() == before and jobs() == []
    """)


def test_children_neither_end_the_binding_nor_keep_its_cpus(agent):
    python(agent, """
        elder = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        time.sleep(0.03)  # the kernel counts a process's start in ticks of 0.01 s
        with bindd.bind(bunit="thread") as binding:
            if (child := os.fork()) != 0:
                assert os.waitpid(child, 0)[1] == 0 and jobs()[0]["state"] == "running"
                survivor = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
                assert os.sched_getaffinity(survivor.pid) == binding.cpus
        if child == 0:
            os._exit(0)
        assert state() == before and jobs() == []
        assert not os.sched_getaffinity(survivor.pid) & binding.cpus
        assert {frozenset(os.sched_getaffinity(elder.pid))} == before[0]
        for process in elder, survivor:
            process.communicate()
    """)


def test_an_interrupt_ends_the_wait(sandbox):
    agent = sandbox.agent(topology="SC")
    agent.call("Acquire", job="other")
    program = python(agent, """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            error_of(wait=True)
        except KeyboardInterrupt:
            print(state() == before, flush=True)
        with bindd.bind(wait=True) as binding:
            print(*binding.cpus, len(jobs()), flush=True)
    """, start=sandbox.launch)
    [first] = wait_until(lambda: agent.status()["waiters"])
    program.send_signal(signal.SIGINT)
    assert read_line(program) == "True"
    wait_until(lambda: [each["job"] == first["job"] for each in agent.status()["waiters"]]
               == [False])
    agent.call("Release", job="other")
    assert read_line(program) == "0 1" and finish(program) == 0 and not agent.jobs()


def test_the_block_outlasts_a_restart_and_a_killed_process_frees_all(sandbox):
    agent = sandbox.agent()
    program = python(agent, """
        for _ in range(2):
            with bindd.bind(bunit="thread"):
                print(os.environ["BINDD_JOB"], flush=True)
                input()
            print(state() == before, flush=True)
    """, start=sandbox.launch)
    assert read_line(program) in agent.jobs()
    agent.stop(signal.SIGKILL)
    agent.start()
    print(file=program.stdin, flush=True)
    assert read_line(program) == "True"
    assert [read_line(program)] == list(agent.jobs())
    program.kill()
    wait_until(lambda: not agent.jobs())


def test_gpus_and_memory_are_held_for_the_block_or_for_its_survivors(sandbox):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml", sockets=1))
    agent.call("Acquire", job="other", bgpus=1)
    python(agent, """
        with bindd.bind(cores=2, gpus=1, mem="0.5G") as binding:
            assert (binding.gpus, binding.mem_bytes) == (("gpu:1",), 512 << 20)
            assert os.environ["BINDD_GPUS"] == "gpu:1" and os.environ["CUDA_VISIBLE_DEVICES"]
        assert state() == before and len(jobs()) == 1
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with bindd.bind(gpus=1):
                survivor = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        assert "keeps its GPUs" in str(caught[0].message) and jobs()[1]["gpus"] == ["gpu:1"]
        survivor.communicate()
        assert len(jobs()) == 1
    """)


def test_refusals_have_types(sandbox):
    agent = sandbox.agent(topology="SCC")
    agent.call("Acquire", job="other")
    python(agent, """
        for request, kind, words in [
                ({"cores": 2}, bindd.Busy, "other"),
                ({"cores": 2, "wait": True, "timeout": 0.01}, bindd.Busy, ""),
                ({"cores": 2.0, "wait": True, "timeout": 1e-5}, bindd.Busy, "timed out"),
                ({"cores": 2, "allowed": {0, 1}}, bindd.Busy, "other"),
                ({"mem": "8\\0G"}, bindd.InvalidRequest, "NUL"),
                ({"job": "mine"}, bindd.InvalidRequest, "chooses the id"),
                ({"cores": 3}, bindd.Never, "3 cores"),
                ({"mem": "8"}, bindd.InvalidRequest, "with a unit"),
                ({"bunti": "l3"}, bindd.InvalidRequest, "bunit"),
                ({"bmem": "interleave"}, bindd.InvalidRequest, "bindctl run")]:
            error = error_of(**request)
            assert type(error) is kind and words in str(error), (request, error)
        assert state() == before and len(jobs()) == 1
        for name in "BINDD_SOCKET", "PATH":
            os.environ[name] = "nowhere"
            assert type(error_of()) is bindd.Unreachable
    """)


def test_a_user_is_denied_by_default_and_finds_the_users_own_agent(sandbox):
    needs_root()
    stage = sandbox.directory / "stage"
    shutil.copytree(ROOT / "python", stage)
    python(sandbox.agent(), """
        assert type(error_of()) is bindd.Denied
        with bindd.bind(bunit="thread", user=True) as outer:
            assert masks() == {outer.cpus} and len(outer.cpus) == 1
            with bindd.bind(bunit="thread"):
                assert len(jobs()) == 2
        assert state() == before and jobs("-user") == []
    """, uid=NOBODY, env={"PYTHONPATH": stage})
