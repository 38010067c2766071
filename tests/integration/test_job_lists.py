"""A list of live jobs is read rightly or refused, and a live job is never released."""

import pytest

from support.harness import NOBODY

VERBS = pytest.mark.parametrize("verb", ["reconcile", "hook sync"])


@pytest.fixture
def agent(sandbox):
    return sandbox.agent(topology="SCCCCCCCC")


def hold(agent, *jobs):
    for job in jobs:
        agent.call("Acquire", job=job, source="s")


def sweep(agent, verb, *words, **options):
    return agent.json(*verb.split(), "-source", "s", "-grace", 0, *words, **options)


@VERBS
def test_every_usual_form_means_what_one_id_a_line_does(agent, verb):
    for text in [
            "101 102", "101,102\n", "101, 102,", "101;102", "101\t102", "101|\n102|", "101\r102\r",
            '"101" "102"', "'101','102'", '"101"\r\n"102"\r\n', "[101, 102]", '["101","102"]',
            '[\n  "101",\n  102\n]\n', "JOBID\n101\n102\n", "Job id\n------\n101\n102\n",
            "\ufeff101\r\n102\r\n", '"job_id"\n101\n\n102\n101', "[101, 102,] // live"]:
        for words, given in ((["-jobs_from", "-"], text), ([text.replace("\r", "\n")], "")):
            hold(agent, "101", "102", "103")
            answer = sweep(agent, verb, *words, input=given)
            assert (answer["released"], answer["unknown"]) == (["103"], []), text


@VERBS
@pytest.mark.parametrize("held, text", [
    ("101", "101 debug solver alice R 0:05"), ("101", "JOBID STATE\n102 RUNNING"),
    ("101", "slurm_load_jobs error: Unable to contact slurm controller"),
    ("101", '{"jobs": [101]}'), ("101", '[{"id": 101}]'), ("101", "[101,"), ("101", "['101']"),
    ("101", '"101'), ("101", "JobId=101"), ("101", "101.0"), ("101", "101\u00a0102"),
    ("101.10", "[101.10]"), ("1001", "1,001"), ("101.server", "101"), ("101.server", "101.se*"),
    ("my job", "my job,102"), ("1 2", "1 2 3"), ("101.srv", "[101]"), ("101", '["101.srv"]'),
    ("101.pbsserver", "101.pbsser"), ("101[1].srv", "101[].srv"), ("101[1].srv", '["101[]"]'),
    ("101_2", "101_[1-3%2]"), ("101_2", "101_[1,2]"), ("101_2", '["101_[1-2]"]'),
    ("102", "101-103"), ("102", "10[1-3]"), ("102", r"101\n102"), ("102", "null")])
def test_a_list_that_leaves_a_doubt_is_refused(agent, verb, held, text):
    hold(agent, held, "999")
    answer = sweep(agent, verb, "-jobs_from", "-", input=text, expect=64)
    assert answer["error"].startswith("-jobs_from: -: ")
    assert set(agent.jobs()) == {held, "999"}


@VERBS
@pytest.mark.parametrize("text", [
    "my job\na,b\nit's\n[7]x\nJOBID", '"my job" "a,b" "it\'s" [7]x JOBID',
    '["my job", "a,b", "it\'s", "[7]x", "JOBID"]'])
def test_an_id_may_have_any_character(agent, verb, text):
    hold(agent, "my job", "a,b", "it's", "[7]x", "JOBID", "dead")
    answer = sweep(agent, verb, "-jobs_from", "-", input=text)
    assert (answer["released"], answer["unknown"]) == (["dead"], [])


@VERBS
@pytest.mark.parametrize("dead, text", [
    ("101[1].srv", "101[2].srv"), ("101_1", "101_[2-9]"), ("101_1", "1101_[1-9]"),
    ("101.srv", '["10", "1011.srv"]'), ("101.12", '["101.1"]'), ("1", '["101[1].srv"]')])
def test_a_similar_id_of_another_job_leaves_no_doubt(agent, verb, dead, text):
    hold(agent, dead)
    assert sweep(agent, verb, "-jobs_from", "-", input=text)["released"] == [dead]


def test_other_users_jobs_have_no_say_in_how_a_list_is_read(sandbox):
    agent = sandbox.agent(topology="SCCCC", config={"allow_users": True})
    hold(agent, "101.srv")
    for job in ("101", "7.x"):
        agent.ctl("acquire", "-source", "s", "-job", job, uid=NOBODY)
    assert "in doubt" in sweep(agent, "reconcile", "101", expect=64)["error"]
    assert sweep(agent, "reconcile", "7")["released"] == ["101.srv"]


def test_a_line_that_is_one_job_or_two_needs_an_array(agent):
    hold(agent, "1 2", "1", "2")
    assert "JSON array" in sweep(agent, "reconcile", "1 2", expect=64)["error"]
    assert sweep(agent, "reconcile", '["1 2"]')["released"] == ["1", "2"]
