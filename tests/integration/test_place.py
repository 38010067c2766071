"""`place` and `topology`, with and without an agent."""

import json
import re

import pytest

from support.harness import ROOT, SHARED, read_line

TWO_SOCKETS = "synthetic:package:2 [numa] l3:1 core:2 pu:2"


def batch(ctl, lines, *flags):
    answers = ctl.ctl("place", "-batch", *flags, input=lines).stdout
    return [json.loads(line) for line in answers.splitlines()]


def shared_lines(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{SHARED / name} is absent")
    return [json.loads(line) for line in (SHARED / name).read_text().splitlines()]


@pytest.mark.parametrize("name", ["rules", "ocs"])
def test_reference_cases(sandbox, name):
    cases = shared_lines(f"cases/{name}.jsonl")
    answers = batch(sandbox, "".join(json.dumps(case["request"]) + "\n" for case in cases))
    assert len(answers) == len(cases) > 0
    for case, answer in zip(cases, answers):
        assert {key: answer.get(key) for key in case["answer"]} == case["answer"], case["request"]


def test_reference_machines(sandbox):
    for machine in shared_lines("topologies/expected.jsonl"):
        found = sandbox.json("topology", "-topology", SHARED / "topologies" / machine["file"])
        assert (found["topology"], found["cpus"]) == (machine["topology"], machine["cpus"])


def test_place_needs_no_agent(sandbox):
    assert sandbox.json("place", "-topology", "NSXCCCCXCCCC", "-bamount", 2, "-slots", 2) == {
        "cpus": "0-3", "slots": ["0-1", "2-3"], "mems": "0", "topology": "NSxccccXCCCC",
        "binding": "bamount=2,binstance=set,bstrategy=pack,btype=slot,bunit=C",
        "layout": [{"cpus": cpus, "mems": "0", "gpus": [], "nics": []} for cpus in ("0-1", "2-3")]}


def test_busy_and_never_have_their_own_exit_codes(sandbox):
    host = ["place", "-topology", "SCCCC", "-busy", "0-1"]
    assert sandbox.json(*host, "-bamount", 2)["cpus"] == "2-3"
    assert sandbox.json(*host, "-bamount", 3, expect=75)["refused"] == "busy"
    assert sandbox.json(*host, "-bamount", 5, expect=65)["refused"] == "never"
    assert sandbox.ctl(*host, "-bamount", 5, expect=65).stderr.startswith("bindctl: never: ")


@pytest.mark.parametrize("amount, code", [(1, 0), (7, 75)])
def test_explain_shows_the_stages_of_a_grant_and_of_a_refusal(sandbox, amount, code):
    words = ["place", "-topology", "SCCccSCCCC", "-bsort", "S", "-bamount", amount, "-explain"]
    stages = sandbox.json(*words, expect=code)["explain"]
    assert "host" in [stage["stage"] for stage in stages]
    text = sandbox.ctl(*words, expect=code).stdout
    assert all(stage["detail"] in text for stage in stages)


def test_explain_draws_each_stage_and_says_why(sandbox):
    words = ["place", "-topology", "SXCcCXCCCSXCCcXCCC", "-allowed", "0-10", "-cores", 2]
    text = sandbox.ctl(*words, "-bsort", "l3", "-explain").stdout
    maps = [re.findall(r"(?:[.*_A] ){2}[.*_A]", part) for part in text.split("\n\n")]
    assert [" | ".join(rows) for rows in maps if rows] == [
        ". * . | . . . | . . * | . . .", ". * . | . . . | . . * | . . _",
        ". . . | . * . | . . * | . . _", "A A . | . * . | . . * | . . _"]
    assert "\nallowed      only CPUs 0-10\n" in text
    assert text.startswith("host         SXCcCXCCCSXCCcXCCC\n")
    text = sandbox.ctl("place", "-topology", "SXCcXCC", "-cores", 2, "-explain").stdout
    assert "The grant lies in 2 L3 caches; tight would take 1 L3 cache\n" in text


@pytest.mark.parametrize("cores, is_compared", [(1024, True), (1025, False)])
def test_explain_compares_strategies_unless_the_grant_is_huge(sandbox, cores, is_compared):
    host = "SXCc" + "X" + "C" * 1100
    stages = sandbox.json("place", "-topology", host, "-cores", cores, "-explain")["explain"]
    why, = (stage["detail"] for stage in stages if stage["stage"] == "strategy")
    assert ("tight would take 1 L3 cache" in why) == is_compared


@pytest.mark.parametrize("flags, code, message", [
    (["-topology", "missing.xml"], 66, "missing.xml"),
    (["-topology", "SCC", "-busy", "zero"], 64, "busy"),
    (["-topology", "SCC", "-busy", "7"], 64, "7"),
    (["-topology", "SCC", "-bpolicy", "enrgy"], 64, "energy"),
    (["-topology", "SCC", "-parent", "a"], 66, "parent"),
    (["-topology", "SCC", "-config", "missing.json"], 78, "missing.json"),
    (["-config", ROOT / "etc" / "bindd.json"], 64, "-topology"),
])
def test_a_bad_host_is_named(sandbox, flags, code, message):
    assert message in sandbox.json("place", *flags, expect=code)["error"]


def test_a_described_host_follows_only_the_configuration_that_is_named(sandbox):
    file = sandbox.directory / "site.json"
    file.write_text('{"reserved_cpus": "0"}')
    words = ["place", "-topology", "SCCCC"]
    assert sandbox.json(*words, env={"BINDD_CONFIG": file})["cpus"] == "0"
    assert sandbox.json(*words, "-config", file)["cpus"] == "1"


def test_a_bad_line_gets_an_error_and_the_rest_go_on(sandbox):
    bad = ["{", "[1]", '{"bunti": "C"}', '{"bamount": -1}', '{"bunit": "C", "bunit": "T"}',
           '{"topology": "SQ"}', '{"topology": 5}', '{"busy": "x"}', '{"bfilter": "\0"}',
           '{"bsort":' + "[" * 40 + "]" * 40 + "}", '{"bfilter": "' + "C" * (1 << 20) + '"}']
    answers = batch(sandbox, "".join(f"{line}\n{{}}\n" for line in bad), "-topology", "ScC")
    assert [list(answer) for answer in answers[0::2]] == [["error"]] * len(bad)
    assert [answer["cpus"] for answer in answers[1::2]] == ["1"] * len(bad)
    assert "line 17" in answers[16]["error"] and "1 MiB" in answers[-2]["error"]


@pytest.mark.parametrize("text", [
    '{"bamount":1}\n{"bamount":2}',
    '\ufeff{"bamount":1}\r\n{"bamount":2}\r\n',
    '{"bamount":1}\r{"bamount":2}\r',
    '\n  {"bamount":"1"} \n\n{"bamount":2.0}\n \n',
])
def test_batch_reads_files_as_people_save_them(sandbox, text):
    assert [answer["cpus"] for answer in batch(sandbox, text, "-topology", "SCC")] == ["0", "0-1"]


def test_flags_fill_the_gaps_of_each_line(sandbox):
    lines = '{}\n{"bamount":1}\n{"busy":""}\n{"topology":"SCTTCTTCTT"}\n{}\n'
    answers = batch(sandbox, lines, "-topology", "SCCCC", "-busy", "0", "-bamount", "2")
    assert [answer["cpus"] for answer in answers] == ["1-2", "1", "0-1", "2-5", "1-2"]


def test_batch_answers_each_line_at_once(sandbox):
    process = sandbox.spawn("place", "-batch", "-topology", "SCCCC")
    for amount, cpus in ((1, "0"), (3, "0-2")):
        print(json.dumps({"bamount": amount}), file=process.stdin, flush=True)
        assert json.loads(read_line(process))["cpus"] == cpus


def test_place_asks_the_agent_and_holds_nothing(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    agent.ctl("acquire", "-job", "812", "-bamount", 2)
    assert agent.json("place")["cpus"] == "2"
    assert "812" in agent.json("place", "-bamount", 3, expect=75)["reason"]
    answers = batch(agent, '{"busy":"2"}\n{"parent":"812"}\n{"topology":"ScC"}\n{"bamount":3}\n')
    assert [answer.get("cpus") for answer in answers] == ["3", "0", "1", None]
    assert agent.free() == {2, 3}


def test_topology_is_the_same_from_an_agent(sandbox):
    described = sandbox.json("topology", "-topology", TWO_SOCKETS)
    assert described["topology"] == "NSXCTTCTTNSXCTTCTT"
    assert [node["cpus"] for node in described["memory"]] == ["0-3", "4-7"]
    agent = sandbox.agent(topology=TWO_SOCKETS)
    assert agent.json("topology") == described
    assert "NSXCTTCTTNSXCTTCTT" in agent.ctl("topology").stdout
