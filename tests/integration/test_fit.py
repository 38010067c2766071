"""What an agent says fits, and what a request needs of that."""

import json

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
