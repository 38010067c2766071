"""A binding's life, on described hosts."""

import json
import os
import signal

import pytest

from support.harness import NOBODY, PATIENCE, finish, wait_until


@pytest.fixture
def agent(sandbox):
    return sandbox.agent(topology="NSXCCCCXCCCC")


def acquire(agent, job, amount, *flags, **options):
    return agent.json("acquire", "-job", job, "-bamount", amount, *flags, **options)


def waiters(agent):
    return [waiter["job"] for waiter in agent.status()["waiters"]]


def queue(agent, job, amount, *flags):
    process = agent.spawn("acquire", "-json", "-wait", "-job", job, "-bamount", amount, *flags)
    wait_until(lambda: job in waiters(agent), f"{job} to queue")
    return process


def answer_of(process, code=0):
    assert process.wait(PATIENCE) == code
    return json.load(process.stdout)


def test_acquire_and_release(agent):
    grant = acquire(agent, "42", 2, "-slots", 2)
    expected = {
        "job": "42", "cpus": "0-3", "slots": ["0-1", "2-3"], "mems": "0", "state": "held",
        "topology": "NSxccccXCCCC", "enforcement": "none", "uid": os.geteuid(),
        "binding": "bamount=2,binstance=set,bstrategy=pack,btype=slot,bunit=C"}
    assert {key: grant[key] for key in expected} == expected
    assert agent.free() == {4, 5, 6, 7}
    assert agent.json("release", "-job", "42")["released"]
    assert agent.status()["topology"] == "NSXCCCCXCCCC"


def test_the_same_call_gives_the_same_grant(agent):
    first = acquire(agent, "a", 2)
    assert acquire(agent, "a", 2) == first
    assert "a" in acquire(agent, "a", 3, expect=64)["error"]
    again = acquire(agent, "a", 3, "-attempt", 2)
    assert (again["cpus"], len(agent.jobs())) == ("0-2", 1) and again["grant"] != first["grant"]


def test_a_repeat_may_spell_out_defaults_but_not_change_how_the_binding_ends(agent):
    first = acquire(agent, "a", 2, "-ttl", "1h")["grant"]
    assert acquire(agent, "a", 2, "-ttl", "1h", "-bunit", "C", "-slots", 1)["grant"] == first
    assert "another -ttl" in acquire(agent, "a", 2, "-ttl", "2h", expect=64)["error"]
    assert "another -pid" in acquire(agent, "a", 2, "-pid", os.getpid(), expect=64)["error"]


def test_releasing_an_unknown_job_or_an_old_grant_changes_nothing(agent):
    number = acquire(agent, "a", 1)["grant"]
    assert not agent.json("release", "-job", "b")["released"]
    assert not agent.json("release", "-job", "a", "-grant", number + 1)["released"]
    assert list(agent.jobs()) == ["a"]
    assert agent.json("release", "-job", "a", "-grant", number)["released"]


@pytest.mark.parametrize("verb", ["env", "suspend", "resume"])
def test_an_unknown_job_is_named(agent, verb):
    assert "ghost" in agent.json(verb, "-job", "ghost", expect=66)["error"]


def test_a_refusal_says_who_holds_what(agent):
    acquire(agent, "812", 1)
    refusal = acquire(agent, "b", 2, "-bunit", "X", expect=75)
    assert refusal["refused"] == "busy" and "812" in refusal["reason"]
    assert acquire(agent, "b", 9, "-wait", expect=65)["refused"] == "never"


def test_children_draw_from_their_parent_and_end_with_it(agent):
    acquire(agent, "other", 1)
    acquire(agent, "job", 3)
    assert acquire(agent, "step", 2, "-parent", "job")["cpus"] == "1-2"
    acquire(agent, "next", 2, "-parent", "job", expect=75)
    acquire(agent, "next", 4, "-parent", "job", expect=65)
    waiter = queue(agent, "next", 2, "-parent", "job")
    agent.ctl("release", "-job", "job")
    assert waiter.wait(PATIENCE) != 0
    assert list(agent.jobs()) == ["other"]


def test_a_ttl_ends_a_binding(agent):
    acquire(agent, "brief", 8, "-ttl", "0.2")
    assert acquire(agent, "next", 8, "-wait")["cpus"] == "0-7"


def test_ids_are_separate_for_each_source(agent):
    for source in ("slurm", "pbs"):
        acquire(agent, "7", 1, "-source", source)
    error = agent.json("env", "-job", "7", expect=64)["error"]
    assert "slurm" in error and "pbs" in error
    agent.ctl("release", "-job", "7", "-source", "slurm")
    assert agent.json("env", "-job", "7")["BINDD_CPUS"] == "1"


def test_an_owner_may_use_a_binding_but_not_shed_it(agent):
    assert acquire(agent, "job", 2, "-uid", "nobody")["uid"] == NOBODY
    assert acquire(agent, "step", 1, "-parent", "job", uid=NOBODY)["cpus"] == "0"
    acquire(agent, "mine", 1, uid=NOBODY, expect=77)
    for verb in ("release", "suspend"):
        agent.ctl(verb, "-job", "job", uid=NOBODY, expect=77)


def test_a_sweep_spares_a_grant_that_has_no_process_yet(agent):
    acquire(agent, "young", 8, "-source", "slurm")
    sweep = ("reconcile", "-source", "slurm", "-grace", "1h", "-jobs_from", "/dev/null")
    assert agent.json(*sweep)["spared"] == ["young"]
    acquire(agent, "other", 1, expect=75)  # a refusal sweeps too
    assert list(agent.jobs()) == ["young"]


def test_of_32_racing_requests_exactly_8_win(agent):
    racers = [agent.spawn("acquire", "-json", "-deadline", PATIENCE, "-job", n) for n in range(32)]
    assert sorted(racer.wait(PATIENCE) for racer in racers) == [0] * 8 + [75] * 24
    won = [json.load(racer.stdout)["cpus"] for racer in racers if racer.returncode == 0]
    assert sorted(won) == list("01234567")


def test_a_dead_holder_is_reclaimed_before_any_refusal(sandbox, agent):
    holder = sandbox.launch(["cat"])
    acquire(agent, "all", 8, "-pid", holder.pid)
    with agent.connect() as connection:
        connection.call("Status")
        # The request is there before the death, so it may well be the first that the agent sees.
        agent.process.send_signal(signal.SIGSTOP)
        connection.send("Acquire", job="next", bamount=8)
        holder.kill()
        holder.wait()
        agent.process.send_signal(signal.SIGCONT)
        assert connection.receive()["parameters"]["cpus"] == "0-7"


def test_reconcile_releases_only_that_schedulers_dead_jobs(agent):
    for job, source in (("live", "pbs"), ("dead", "pbs"), ("foreign", "slurm")):
        acquire(agent, job, 1, "-source", source)
    answer = agent.json("reconcile", "-source", "pbs", "-grace", 0, "live", "unseen")
    assert answer == {"released": ["dead"], "spared": [], "unknown": ["unseen"]}
    assert set(agent.jobs()) == {"live", "foreign"}
    assert agent.status()["unknown"] == ["pbs:unseen"]


def test_reconcile_reads_its_list_whole_or_not_at_all(sandbox, agent):
    for job in ("1", "10[2].node1", "3"):
        acquire(agent, job, 1, "-source", "pbs")
    words = ["reconcile", "-source", "pbs", "-grace", 0, "-jobs_from"]
    (sandbox.directory / "utf16").write_text("1\r\n10[2].node1\r\n3\r\n", encoding="utf-16")
    assert agent.json(*words, "utf16") == {"released": [], "spared": [], "unknown": []}
    assert "line 2" in agent.ctl(*words, "-", input="1\n\a\n", expect=64).stderr
    agent.ctl(*words, "missing", expect=66)
    agent.ctl(*words, ".", expect=66)
    assert agent.ctl(*words, "-", input="\ufeff1\r\n\r\n  10[2].node1").stdout == "released 3\n"


def test_a_schedulers_sets_overlap_only_if_it_says_so(agent):
    chosen = ["acquire", "-source", "slurm", "-cpus"]
    agent.ctl(*chosen, "0-3", "-job", "a", "-overlap")
    agent.ctl(*chosen, "2-5", "-job", "b", expect=75)
    agent.ctl(*chosen, "2-5", "-job", "b", "-overlap")
    assert [grant["overlaps"] for grant in agent.jobs().values()] == [["b"], ["a"]]
    agent.ctl("release", "-job", "a")
    assert agent.free() == {0, 1, 6, 7}


def test_a_set_that_a_job_chose_may_not_exceed_its_count(agent):
    flags = ("acquire", "-job", "a", "-implicit", "-counted", 2, "-cpus")
    assert "counted 2" in agent.json(*flags, "0-7", expect=65)["reason"]
    assert agent.json(*flags, "6-7")["cpus"] == "6-7"


def test_a_reservation_that_names_nobody_is_for_those_whom_the_scheduler_sends(agent):
    for name, users in (("open", ()), ("closed", ("-users", 1))):
        agent.ctl("reserve", "-job", name, "-from", "now", "-until", "+1h", *users)
    job = ("acquire", "-source", "pbs", "-uid", os.getuid() + 2, "-job", "a")
    agent.ctl(*job, "-reservation", "closed", expect=77)
    agent.ctl(*job, "-parent", "open", expect=77)
    assert agent.json(*job, "-reservation", "open")["parent"] == "open"


def test_a_reservation_is_for_its_users_in_the_callers_time_zone(agent):
    words = ["-from", "2099-01-31 09:00", "-until", "2099-01-31T12:00Z", "-users", "nobody, 1001"]
    grant = agent.json("reserve", "-job", "course", "-bunit", "X", *words, env={"TZ": "CET-1"})
    assert (grant["from"], grant["until"]) == ("2099-01-31T08:00:00Z", "2099-01-31T12:00:00Z")
    assert sorted(grant["users"]) == [1001, NOBODY]
    acquire(agent, "endless", 8, expect=75)
    assert acquire(agent, "brief", 8, "-walltime", "1h")["cpus"] == "0-7"


def test_waiters_are_served_in_order_so_a_large_one_is_not_starved(agent):
    for job in ("a", "b"):
        acquire(agent, job, 4)
    large, small = queue(agent, "large", 8), queue(agent, "small", 1)
    agent.ctl("release", "-job", "a")
    assert waiters(agent) == ["large", "small"]
    acquire(agent, "overtaker", 1)
    for job in ("overtaker", "b"):
        agent.ctl("release", "-job", job)
    assert answer_of(large)["cpus"] == "0-7" and waiters(agent) == ["small"]
    agent.ctl("release", "-job", "large")
    assert answer_of(small)["cpus"] == "0"


def test_an_interrupted_waiter_leaves_the_queue(agent):
    acquire(agent, "a", 4)
    large, small = queue(agent, "large", 8), queue(agent, "small", 1)
    large.terminate()
    assert answer_of(small)["cpus"] == "4"
    assert waiters(agent) == [] and set(agent.jobs()) == {"a", "small"}


def test_a_waiter_whose_anchor_has_ended_holds_up_no_other(sandbox, agent):
    acquire(agent, "first", 1)
    anchor = sandbox.launch(["cat"])
    large = queue(agent, "large", 8, "-pid", anchor.pid)
    finish(anchor)
    assert acquire(agent, "small", 1, "-wait")["cpus"] == "1"
    assert finish(large) == 66


def test_a_waiter_times_out(agent):
    acquire(agent, "a", 8)
    assert acquire(agent, "b", 1, "-wait", "-timeout", "0.1", expect=75)["refused"] == "busy"
    assert waiters(agent) == []


def test_a_waiter_outlives_a_restart_of_the_agent(agent):
    acquire(agent, "a", 8)
    waiter = queue(agent, "b", 1, "-deadline", PATIENCE)
    agent.stop(signal.SIGKILL)
    agent.start()
    wait_until(lambda: waiters(agent) == ["b"], "the waiter to come back")
    agent.ctl("release", "-job", "a")
    assert answer_of(waiter)["cpus"] == "0"


def test_a_call_waits_for_a_restarting_agent_until_its_deadline(agent):
    agent.stop(signal.SIGKILL)
    agent.ctl("acquire", "-job", "a", "-deadline", "0.1", expect=69)
    caller = agent.spawn("acquire", "-job", "a", "-deadline", PATIENCE)
    agent.start()
    assert finish(caller) == 0 and list(agent.jobs()) == ["a"]
