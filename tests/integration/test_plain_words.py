"""What a newcomer types: words for the letters, guessed flags, and the help."""

import re

import pytest

HOST = "NSXYCTTYCTTXYCTTYCTT" * 2


@pytest.mark.parametrize("flags, cpus", [
    (["-bunit", "thread"], "1"), (["-bunit", "core"], "2-3"), (["-bunit", "L2"], "2-3"),
    (["-bunit", "l3"], "4-7"), (["-bunit", "numa"], "8-15"), (["-bunit", "Socket"], "8-15"),
    (["-cores", 2, "-bwithin", "l3"], "4-7"), (["-bsort", "socket"], "8-9"),
    (["-bstart", "l3"], "4-5"), (["-binding", "cores=2,bstrategy=NONE"], "2-5"),
    (["-bunit", "thread", "-bamount", 3, "-allowed", "0-7:2"], "2,4,6"),
])
def test_words_stand_for_letters(sandbox, flags, cpus):
    assert sandbox.json("place", "-topology", HOST, "-busy", 0, *flags)["cpus"] == cpus


def test_the_site_and_an_adapter_take_words_too(sandbox):
    agent = sandbox.agent(topology=HOST,
                          config={"default_unit": "thread", "reserved_cpus": "0-2:2"})
    assert agent.json("acquire", "-job", "a")["cpus"] == "4"
    agent.ctl("hook", "start", "-source", "pbs", "-job", "1", "-request", "bunit=l3")
    assert agent.jobs()["1"]["cpus"] == "8-11"
    assert agent.json("needs", "bunit=core,bamount=2,bwithin=l3")["least"]["C_in_X"] == 2


def test_a_count_where_a_list_belongs_keeps_its_result_and_gets_advice(sandbox):
    agent = sandbox.agent(topology="SCCCCCC")
    run = agent.ctl("run", "-cpus", 4, "--", "printenv", "BINDD_CPUS")
    assert run.stdout == "4\n" and re.search("CPU number 4.*-cores 4", run.stderr)
    assert "-cores 8" in agent.ctl("acquire", "-job", "a", "-cpus", 8, expect=65).stderr
    assert re.search("holds no GPU.*-bgpus 2", agent.ctl("run", "-gpus", 2, "--", "true").stderr)
    assert "-bgpus 3" in agent.ctl("run", "-gpus", "0,4-5", "--", "true").stderr
    assert agent.ctl("acquire", "-job", "b", "-cpus", "2-3").stderr == ""
    assert agent.ctl("acquire", "-job", "c", "-cpus", 5, "-source", "pbs").stderr == ""


def test_joining_a_job_names_what_it_ignores(sandbox):
    agent = sandbox.agent(topology="SCCCC", config={"overrides": {"bstrategy": "tight"}})
    request = ["-bamount", 2, "-bstrategy", "spread"]
    agent.ctl("acquire", "-job", "a", *request)
    for same in ([], request, ["-bamount", 2, "-bunit", "core"]):
        assert agent.ctl("run", "-job", "a", *same, "--", "true").stderr == ""
    run = agent.ctl("run", "-job", "a", "-bamount", 4, "--", "printenv", "BINDD_CPUS")
    assert run.stdout == "0-1\n" and "bamount=4 is ignored" in run.stderr
    assert agent.ctl("run", "-job", "new", *request, "--", "true").stderr == ""


@pytest.mark.parametrize("words, meant", [
    (["ps"], None), (["list"], None), (["stauts"], "status"), (["topo"], "topology"),
    (["run", "-n", 4], None), (["run", "-memory", "4G"], None), (["run", "-unit", "C"], "-bunit"),
    (["config", "colour"], None),
])
def test_only_what_is_close_is_suggested(sandbox, words, meant):
    found = re.search(r"nearest is ([\w-]+)", sandbox.ctl(*words, expect=64).stderr)
    assert (found and found[1]) == meant


def test_help_leads_with_the_usual_and_keeps_adapters_flags_apart(sandbox):
    text = sandbox.ctl("run", "-help").stdout
    for words in ("-cores N", "-bgpus N", "thread, core, l2, l3, numa or socket"):
        assert words in "\n".join(text.splitlines()[:23])
    users, adapters = text.split("Flags for schedulers' adapters:")
    assert "l3 X" in users and "  -cpus" not in users and "  -cpus LIST" in adapters
    assert max(map(len, text.splitlines())) <= 80


def test_a_count_agrees_with_its_noun(sandbox):
    agent = sandbox.agent(topology="SCCC", config={"reserved_cpus": "1-2"})
    agent.ctl("acquire", "-job", "a", "-cores", 1)
    agent.stop()
    agent.start()
    assert "1 binding restored" in agent.log()
    assert re.search(r" 1 core +0 ", agent.ctl("status").stdout)
    for cpus, reason in [("1", "CPU 1 is offline"), ("1-2", "CPUs 1-2 are offline"),
                         ("7-8", "CPUs 7-8 are not on this host")]:
        assert reason in agent.ctl("acquire", "-job", "b", "-cpus", cpus, expect=65).stderr
    agent.ctl("release", "-job", "a")
    texts = [agent.ctl(*words).stdout for words in (["status"], ["stats"], ["place", "-explain"])]
    assert not re.findall(r"\b1 (?:free )?[A-Za-z]+s\b|CPUs \d+(?![-,\d])", "".join(texts))
