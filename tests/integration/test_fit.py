"""What an agent says fits, and what a request needs of that."""

import json

import pytest

from support.harness import PATIENCE, read_line

HOST = "SXCTTCTTXCTTCTTSXCTTCTTXCTTCTT"


def test_fit_counts_whole_units_and_the_most_in_one_domain(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("acquire", "-job", "1", "-cpus", "0,4,8")
    fit = agent.json("fit")
    measures = ("T", "C", "X", "S", "C_in_X", "C_in_S", "X_in_S")
    assert [fit["available"][key] for key in measures] == [13, 5, 1, 0, 2, 3, 1]
    assert [fit["capacity"][key] for key in measures] == [16, 8, 4, 2, 2, 4, 2]
    assert (fit["unit_cores"]["X"], fit["unit_threads"]["X"]) == (2, 4)
    assert fit["unsplit"] == "1-3"


def test_a_watcher_hears_of_each_change_and_of_the_agents_end(sandbox):
    agent = sandbox.agent(topology=HOST)
    watcher = agent.spawn("fit", "-json", "-watch")
    assert json.loads(read_line(watcher))["available"]["X"] == 4
    agent.ctl("acquire", "-job", "1", "-bunit", "S")
    assert json.loads(read_line(watcher))["available"]["X"] == 2
    agent.stop()
    assert watcher.wait(PATIENCE) == 69


def test_needs_follow_the_tasks_and_the_sites_policy(sandbox):
    config = sandbox.directory / "site.json"
    config.write_text('{"policies": {"whole": {"bunit": "X", "bamount": 2}}}')

    def needs(word):
        return sandbox.json("needs", "-config", config, "-tasks", "3", word)

    assert needs("bpolicy=whole") == {
        "unit": "X", "units": 6, "units_per_task": 2, "shape": True, "least": {"X": 6}}
    assert needs("bamount=4,btype=host") == {
        "unit": "C", "units": 4, "units_per_task": 0, "shape": False, "least": {"C": 4}}
    assert needs("bunit=S,slots=2")["least"] == {"S": 2}
    assert "whole" in sandbox.ctl("needs", "-config", config, "bpolicy=half", expect=64).stderr


def test_needs_tell_how_far_all_reaches_and_what_cores_are_on_hosts_of_one_kind(sandbox):
    words = "bunit=X,bamount=all", "cores=all", "bamount=all,bwithin=X", "cores=all,bgpus=1"
    assert [sandbox.json("needs", word)["all"] for word in words] == ["host"] * 2 + ["part"] * 2
    assert sandbox.json("needs", "cores=4,bwithin=l3")["least"] == {}
    assert sandbox.json("needs", "-one_kind", "cores=4,bwithin=X")["least"] == {"C": 4, "C_in_X": 4}


SMALL, LARGE = "C=16x1/X=2x8/S=1x16/T=32x1", "C=64x1/X=4x16/S=1x64/T=128x1"


@pytest.mark.parametrize("words, sized", [
    ("bunit=X", {"cpus": 16, "require": {"X": 1}}),
    ("bunit=X -most_tasks 9", {"cpus": 16, "require": {"X": 2}}),
    ("bunit=T,bamount=3", {"cpus": 2}),
    ("bamount=2 -tasks 2 -cpus 9", {"cpus": 9}),
    ("bunit=S", {"cpus": 64, "require": {"S": 1}}),
    ("bunit=S -chunks 2 -scatter", {"cpus": 16, "only": SMALL, "require": {"S": 1}}),
    ("bamount=0", {}),
    ("bunit=X -tasks 5",
     {"never": "the request needs 5 L3 caches in one host, and the most that a host has is 4"})])
def test_needs_size_a_job_for_the_hosts_that_it_may_get(sandbox, words, sized):
    answer = sandbox.json("needs", "-hosts", f"3*{SMALL},1*{LARGE}", *words.split())
    keys = answer.keys() & {"cpus", "only", "require", "never"}
    assert {key: answer[key] for key in keys} == sized


@pytest.mark.parametrize("hosts", ["C=16x1", "0*C=16x1", "1*C=16", "1*C=1x-1", "1*C=16x1,"])
def test_needs_refuse_a_malformed_list_of_hosts(sandbox, hosts):
    assert "-hosts: " in sandbox.ctl("needs", "-hosts", hosts, "bunit=X", expect=64).stderr


def test_a_description_has_the_nodes_names_and_what_their_site_withholds(sandbox):
    config = sandbox.directory / "node.json"
    config.write_text('{"reserved_cpus": "0", "efficiency_cpus": "3"}')
    line = sandbox.json("describe", "n[1-4]", "gpu1", "-topology", "SXCTTXCE", "-config", config)
    assert line["nodes"] == "n[1-4],gpu1"
    assert (line["host"]["tree"], line["host"]["reserved"]) == ("S4X2C2X2C1E1", "0")
    assert "[ is not closed" in sandbox.ctl("describe", "n[1-4", expect=64).stderr
