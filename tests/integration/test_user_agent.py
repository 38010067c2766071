"""`bindctl -user`: an agent of the caller's own, with no root and no set-up."""

import os
import signal
from pathlib import Path

import pytest

from support.gpu_host import write_gpu_host
from support.harness import (
    NOBODY, PATIENCE, REPORT_AND_STAY, Bindctl, cpu_set, finish, needs_cpus, needs_root, read_line,
    wait_until)

USER = NOBODY if os.geteuid() == 0 else None
OWN = ["-user", "-deadline", PATIENCE]

# mkdir fails if another task has the same core. Each task notes its CPUs and its grant's number.
WORK = """
cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
mkdir "on-$cpus" || exit 9
echo "$cpus $BINDD_CPUS $(bindctl -user status -json -job "$BINDD_JOB" | grep -o '"grant":[0-9]*')"
rmdir "on-$cpus"
"""


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_twenty_commands_at_once_share_one_agent_and_never_a_core(sandbox):
    farm = f'seq 20 | xargs -P20 -I@ bindctl -user -deadline {PATIENCE} run -wait -- sh -c "$WORK"'
    lines = sandbox.run(["sh", "-c", farm], uid=USER, env={"WORK": WORK}).stdout.splitlines()
    masks, granted, numbers = zip(*map(str.split, lines))
    assert masks == granted
    assert len(set(numbers)) == 20 and len(sandbox.user_agents()) == 1


def test_the_agent_keeps_nothing_of_its_starter(sandbox):
    script = f"exec 7>kept; bindctl -user -deadline {PATIENCE} run cat /proc/thread-self/children"
    assert sandbox.run(["sh", "-c", script], uid=USER).stdout == ""
    (socket, pid), = sandbox.user_agents().items()
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    for descriptor, target in enumerate(["/dev/null", "/dev/null", str(socket.parent / "log")]):
        assert os.readlink(f"/proc/{pid}/fd/{descriptor}") == target
    assert os.path.realpath(f"/proc/{pid}/fd/7") != str(sandbox.directory / "kept")
    assert socket.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("job_variables", [
    lambda job: {"SLURM_JOB_ID": job},
    lambda job: {"PBS_JOBID": f"{job}[1].server/x"},
    lambda job: {"JOB_ID": "5", "SGE_TASK_ID": job},
], ids=["slurm", "pbs", "gridengine"])
def test_two_batch_jobs_each_have_an_agent_for_their_own_cpus(sandbox, job_variables):
    needs_cpus(2)
    shares = sorted(os.sched_getaffinity(0))[:2]
    for job, cpu in enumerate(shares):
        batch = Bindctl(sandbox, **job_variables(job))
        inside = {"uid": USER, "preexec_fn": lambda: os.sched_setaffinity(0, {cpu})}
        assert batch.job(*OWN, "-bunit", "T", **inside).cpus == {cpu}
        batch.ctl(*OWN, "run", "-bunit", "T", "--", "true", expect=75, **inside)
    assert len(sandbox.user_agents()) == 2


def test_a_nested_call_gets_a_child_from_the_same_agent(sandbox):
    inner = ["bindctl", *OWN, "acquire", "-job", "inner"]
    text = sandbox.ctl(*OWN, "run", "-job", "outer", "--", *inner, uid=USER).stdout
    assert ["parent", "outer"] in map(str.split, text.splitlines())
    assert len(sandbox.user_agents()) == 1


def test_inside_a_binding_of_the_system_agent_that_agent_serves(sandbox):
    system = sandbox.agent()
    system.ctl("acquire", "-job", "batch", "-bunit", "T", "-uid", USER or os.geteuid())
    inner = ["bindctl", *OWN, "acquire", "-job", "task", "-bunit", "T"]
    system.ctl("run", "-job", "batch", "--", *inner, uid=USER)
    assert system.jobs()["task"]["parent"] == "batch" and not sandbox.user_agents()
    system.ctl(*OWN, "acquire", "-job", "outside", uid=USER)
    assert "outside" not in system.jobs() and len(sandbox.user_agents()) == 1


def test_a_system_agent_that_allows_users_serves_them(sandbox):
    system = sandbox.agent(config={"allow_users": True})
    system.job(*OWN, "-job", "task", "-bunit", "T", uid=USER)
    assert "task" in system.jobs() and not sandbox.user_agents()


def test_a_system_agent_that_binds_nothing_leaves_users_their_own(sandbox):
    system = sandbox.agent(config={"allow_users": True, "observe": True})
    system.ctl("acquire", "-job", "observed", "-cores", "all")
    assert len(system.job(*OWN, "-bunit", "T", uid=USER).cpus) == 1


def test_the_error_for_allow_users_names_the_setting_and_not_the_flag(sandbox):
    needs_root()
    error = sandbox.agent().ctl("run", "--", "true", uid=NOBODY, expect=77).stderr
    assert '"allow_users": true' in error and "-user" not in error


def test_it_stays_off_the_system_agents_cpus_and_waits_for_them(sandbox):
    needs_cpus(2)
    system, thread = sandbox.agent(), ["-bunit", "T"]
    system.ctl(*OWN, "acquire", "-job", "keeps-it-awake", "-bamount", 0, uid=USER)
    first = cpu_set(system.json("acquire", "-job", "first", *thread)["cpus"])
    own = system.job(*OWN, *thread, "-bamount", "all", uid=USER)
    assert own.cpus == os.sched_getaffinity(0) - first
    assert finish(own) == 0

    system.ctl("acquire", "-job", "rest", *thread, "-bamount", "all")
    assert "the system's agent" in system.json(*OWN, "place", uid=USER, expect=75)["reason"]
    waiter = system.spawn(*OWN, "run", "-wait", *thread, "--", *REPORT_AND_STAY, uid=USER)
    wait_until(lambda: system.json(*OWN, "status", uid=USER)["waiters"])
    system.ctl("release", "-job", "first")
    assert cpu_set(read_line(waiter)) == first


def test_it_stays_off_the_system_agents_gpus_and_memory_until_that_agent_is_gone(sandbox):
    host = write_gpu_host(sandbox.directory / "host.xml", sockets=1, gpus=2)
    system = sandbox.agent(topology=host)
    own = sandbox.agent("-user", "-idle_exit", "1h", "-beside", system.socket, topology=host)
    theirs = system.call("Acquire", job="a", bgpus=1, cores=1, mem="768M")["gpus"]
    own.ctl("acquire", "-job", "b", "-mem", "512M", expect=75)
    assert {*theirs, *own.call("Acquire", job="b", bgpus=1, cores=1)["gpus"]} == {"gpu:0", "gpu:1"}
    with own.connect() as waiter:
        waiter.send("Acquire", job="c", bgpus=1, cores=1, wait=True)
        wait_until(lambda: own.status()["waiters"])
        system.stop()
        assert waiter.receive()["parameters"]["gpus"] == theirs


def test_the_agent_exits_when_idle_and_comes_back(sandbox):
    hasty = Bindctl(sandbox, BINDD_IDLE_EXIT="0.05")
    job = hasty.job(*OWN, uid=USER)
    pid, = sandbox.user_agents().values()
    assert finish(job) == 0
    wait_until(lambda: is_gone(pid), "the agent to exit")
    # Some of these calls meet an agent that is just leaving.
    loop = f"for n in 3 4 5 6 7; do bindctl -user -deadline {PATIENCE} run true; sleep 0.0$n; done"
    sandbox.run(["sh", "-ec", loop], env=hasty.variables, uid=USER)


def test_a_killed_agent_is_replaced_and_remembers(sandbox):
    held = sandbox.json(*OWN, "acquire", "-job", "a", uid=USER)["cpus"]
    pid, = sandbox.user_agents().values()
    os.kill(pid, signal.SIGKILL)
    assert cpu_set(sandbox.json(*OWN, "env", "-job", "a", uid=USER)["BINDD_CPUS"]) == cpu_set(held)


@pytest.mark.parametrize("prepare", [
    lambda home: (home.mkdir(), home.chmod(0o777)),
    lambda home: home.symlink_to(home.parent),
], ids=["open", "link"])
def test_a_directory_that_is_not_private_is_refused(sandbox, prepare):
    home = sandbox.directory / f"bindd-{os.geteuid()}"
    prepare(home)
    assert str(home) in sandbox.ctl("-user", "run", "--", "true", expect=77).stderr


def test_an_agent_that_cannot_start_says_why(sandbox):
    answer = sandbox.ctl(*OWN, "run", "--", "true", env={"BINDD_IDLE_EXIT": "soon"}, expect=69)
    assert "soon" in answer.stderr


def test_each_caller_gets_only_cpus_that_it_may_use(sandbox):
    needs_cpus(2)
    run = ["bindctl", *OWN, "run", "-wait", "-bunit", "T"]
    show = ["--", "sed", "-n", "s/^Cpus_allowed_list:.//p", "/proc/self/status"]
    cpus = sorted(os.sched_getaffinity(0))
    for cpu in (cpus[0], cpus[1], cpus[0]):
        assert cpu_set(sandbox.run(["taskset", "-c", cpu, *run, *show]).stdout) == {cpu}
    assert len(cpu_set(sandbox.run([*run, "-bamount", 2, *show]).stdout)) == 2
    assert len(sandbox.user_agents()) == 1
