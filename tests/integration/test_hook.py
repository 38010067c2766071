"""What `bindctl hook` offers a script. test_adapters.py has its policy."""

import json
import os
import re

import pytest

from support.gpu_host import write_gpu_host
from support.harness import REPORT_AND_STAY, ROOT, cpu_set, finish, read_line, wait_until
from support.manual import example_blocks

JOB = ("-source", "s", "-job")


@pytest.fixture
def agent(sandbox):
    return sandbox.agent(topology="SCCCC")


def test_the_manuals_adapter_binds_a_job_and_keeps_its_id_as_text(sandbox):
    agent = sandbox.agent(config={"scheduler_cpu": "thread"})
    script, = example_blocks((ROOT / "man/bindd-adapters.7").read_text())
    job = "it's $(touch made) \\n *"
    report = 'printf "%s\\n" "$BINDD_JOB"; ' + REPORT_AND_STAY[-1]
    task = sandbox.launch(["sh", "-c", script, "starter", "sh", "-c", report],
                          env=agent.variables | {"JOB_ID": job, "JOB_CPUS": 1})
    assert read_line(task) == job
    assert cpu_set(read_line(task)) == cpu_set(agent.jobs()[job]["cpus"])
    assert not (sandbox.directory / "made").exists()


@pytest.mark.parametrize("request_word", [b"bunit=\xff", "bunit=C\naction run", "bunit=\x1b[2J"])
def test_any_request_gets_one_verdict(agent, request_word):
    lines = agent.ctl("hook", "start", *JOB, 1, "-request", request_word, expect=64).stdout
    assert re.findall("^action .*", lines, re.M) == ["action fail"]
    assert all(line.isprintable() for line in lines.split("\n"))


@pytest.mark.parametrize("flags", [["-request"], ["-parent", 0, "-parent_request"]])
def test_memory_is_left_to_the_scheduler(agent, flags):
    verdict = agent.json("hook", "start", *JOB, 1, *flags, "bamount=1,mem=1G", expect=64)
    assert verdict["action"] == "fail" and "ask the scheduler for memory" in verdict["message"]
    assert not agent.jobs()


def test_a_choice_of_the_users_own_is_refused_where_the_schedulers_is_not(agent):
    agent.ctl("acquire", "-job", "other", "-allowed", "0")
    start = ("hook", "start", *JOB, 1, "-cpus", "0-1")
    assert agent.json(*start, "-user_chose", expect=75)["action"] == "requeue"
    assert agent.json(*start)["message"].endswith("runs on the CPUs that were chosen for it")


def test_a_step_with_a_request_fails_unless_it_may_share(agent):
    agent.json("hook", "start", *JOB, 1, "-request", "bamount=2", "-counted", 2)
    step = ("hook", "start", *JOB, "1.0", "-parent", 1, "-parent_request", "bamount=2")
    assert agent.json(*step, "-slots", 2, expect=65)["action"] == "fail"
    assert agent.json(*step, "-slots", 2, "-may_share")["job"] == "1"
    assert agent.json(*step, "-slots", 2, "-request", "bamount=1")["grant"]["slots"] == ["0", "1"]


def test_sync_reports_a_job_that_cannot_resume_and_tries_again(agent):
    agent.json("hook", "start", *JOB, 1, "-counted", 4)
    sync = ("hook", "sync", "-source", "s", 1)
    assert agent.json(*sync, "-suspended", 1)["suspended"] == ["1"]
    assert agent.json(*sync)["resumed"] == []  # this list says nothing of suspension
    agent.ctl("acquire", "-job", "other")
    assert "cannot resume" in agent.json(*sync, "-suspended=")["problems"][0]
    agent.ctl("release", "-job", "other")
    assert agent.json(*sync, "-suspended=")["resumed"] == ["1"]


def exited_pid(sandbox):
    process = sandbox.launch(["cat"])
    finish(process)
    return process.pid


@pytest.mark.parametrize("words", [["task"], ["task", "-requeues", 1], ["start"]])
@pytest.mark.parametrize("request_word", ["", "bamount=4"])
def test_a_process_that_has_exited_fails_alone(agent, words, request_word):
    facts = (*JOB, 1, "-counted", 4, "-request", request_word)
    agent.json("hook", "start", *facts)
    before = agent.jobs()
    verdict = agent.json("hook", *words, *facts, "-pid", exited_pid(agent.sandbox), expect=66)
    assert verdict["action"] == "fail"
    assert agent.jobs() == before and agent.free() == set()


@pytest.mark.parametrize("event", ["start", "task"])
def test_a_binding_that_was_made_for_such_a_process_is_taken_back(agent, event):
    agent.json("hook", event, *JOB, 1, "-counted", 4, "-pid", exited_pid(agent.sandbox), expect=66)
    assert not agent.jobs()


@pytest.mark.parametrize("words", [
    ["start", "-counted", 2, "-slots", 2, "-slot", 7],  # the attachment fails
    ["start", "-cpus", 60000],  # Acquire fails
    ["start", "-counted", 1, "-fault", "the scheduler is silent"],
    ["task"]], ids=["attach", "acquire", "fault", "no count"])
def test_a_job_that_runs_after_an_error_holds_its_gpus_while_it_has_a_process(sandbox, words):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"))
    idle, facts = agent.free(), (*JOB, 1, "-gpus", "gpu:1")
    first, second = (sandbox.launch(["cat"]) for _ in range(2))
    verdict = agent.json("hook", *words, *facts, "-pid", first.pid)
    assert verdict["action"] == "run" and verdict["message"]
    assert agent.json("hook", "task", *facts, "-counted", 1, "-pid", second.pid)["action"] == "run"
    finish(second)
    agent.json("hook", "end", *JOB, 1)
    assert agent.jobs()["1"]["gpus"] == ["gpu:1"] and agent.free() == idle
    finish(first)
    wait_until(lambda: not agent.jobs())


def test_a_repeated_start_that_fails_ends_nothing(agent):
    start = ("hook", "start", *JOB, 1, "-counted", 4, "-request", "bamount=4")
    agent.json(*start)
    before = agent.jobs()
    agent.json(*start, "-pid", os.getpid(), "-slot", 7, expect=64)
    assert agent.jobs() == before


def test_a_repeated_start_does_not_end_a_job_that_the_site_would_now_requeue(agent):
    start = ("hook", "start", *JOB, 1, "-counted", 9)
    assert agent.json(*start)["action"] == "run"
    agent.config.write_text(json.dumps({"adapters": {"when_unbound": "requeue"}}))
    agent.json(*start, expect=75)
    assert list(agent.jobs()) == ["1"]


@pytest.mark.parametrize("site, action, status", [
    ({}, "hold", 69), ({"adapters": {"when_unreachable": "run"}}, "hold", 69),
    ({"enabled": False}, "run", 0), ({"observe": True}, "run", 0)])
def test_no_job_resumes_on_lent_cpus_while_the_agent_is_down(sandbox, site, action, status):
    agent = sandbox.agent(topology="SCCCC", config=site, start=False)
    verdict = agent.json("hook", "resume", *JOB, 1, "-deadline", 0.1, expect=status)
    assert verdict["action"] == action


def test_a_job_without_a_binding_resumes(agent):
    assert agent.json("hook", "resume", *JOB, 1)["action"] == "run"


def test_a_bad_configuration_leaves_the_defaults(agent):
    agent.config.write_text("{")
    done = agent.ctl("hook", "start", *JOB, 1, "-counted", 1)
    assert "export BINDD_CPUS=0\n" in done.stdout and "using the defaults" in done.stderr


@pytest.mark.parametrize("words, message", [
    ([], "start task end"), (["begin"], "'begin' is not one of"), (["start"], "-source"),
    (["end", "-source", "s"], "-job"), (["task", *JOB, 1], "-pid"),
    (["sync", "-source", "s"], "the live jobs")])
def test_bad_usage_gets_no_verdict(agent, words, message):
    done = agent.ctl("hook", *words, expect=64)
    assert message in done.stderr and not done.stdout


def test_a_binding_that_a_task_made_ends_with_the_last_task(sandbox):
    agent = sandbox.agent(config={"scheduler_cpu": "thread"})
    tasks = [sandbox.launch(["cat"]) for _ in range(2)]
    for task in tasks:
        verdict = agent.json("hook", "task", *JOB, 1, "-counted", 1, "-uid", os.getuid(),
                             "-ends_with_tasks", "-pid", task.pid)
        assert os.sched_getaffinity(task.pid) == cpu_set(verdict["export"]["BINDD_CPUS"])
    finish(tasks[0])
    assert agent.jobs()["1"]["state"] == "running"
    finish(tasks[1])
    wait_until(lambda: not agent.jobs())


@pytest.mark.parametrize("request_word", ["", "bunit=C"])
@pytest.mark.parametrize("launch", ["start", "task", "step"])
def test_a_suspended_job_runs_only_on_cpus_that_it_has_got_back(agent, launch, request_word):
    facts = ("-counted", 1, f"-request={request_word}")
    task = agent.sandbox.launch(["cat"])
    again = {"start": ("start", *JOB, 1, *facts),
             "task": ("task", *JOB, 1, "-pid", task.pid, "-no_requeue"),
             "step": ("start", *JOB, "1.0", "-parent", 1, "-may_share", *facts)}[launch]
    assert agent.json("hook", "start", *JOB, 1, *facts)["export"]["BINDD_CPUS"] == "0"
    agent.ctl("hook", "suspend", *JOB, 1)
    agent.ctl("acquire", "-job", "borrower", "-cpus", "0-2")
    agent.ctl("acquire", "-job", "last", "-cpus", "3")

    refused = agent.json("hook", *again, expect=75)
    assert refused["action"] == ("requeue" if launch == "start" else "fail")
    assert agent.jobs()["1"]["state"] == "suspended"
    agent.ctl("release", "-job", "last")
    assert agent.json("hook", *again)["export"]["BINDD_CPUS"] == "3"
    assert agent.jobs()["1"]["state"] != "suspended"
