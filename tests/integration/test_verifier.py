"""The site's verifier: what it sees, what it decides, and what it may not hold up."""

import json

import pytest

from support.harness import NOBODY, ROOT, finish, needs_root, wait_until

HOST = "NSXCCCCXCCCC"


def verifier(sandbox, body, **settings):
    program = sandbox.directory / "verifier"
    program.write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o755)
    return {"verifier": {"program": str(program), "timeout": 100} | settings}


def test_the_verifier_sees_the_request_and_cannot_beat_an_override(sandbox):
    seen = sandbox.directory / "seen"
    change = {"action": "change", "message": "doubled",
              "request": {"bamount": 2, "bsort": None, "slots": 2}}
    config = verifier(sandbox, f"cat >{seen}; echo '{json.dumps(change)}'")
    agent = sandbox.agent(topology=HOST, config=config | {"overrides": {"slots": 1}})
    grant = agent.json("acquire", "-job", "a", "-uid", 1234, "-bsort", "X")
    assert grant["cpus"] == "0-1"
    changed = set(grant["changed"])
    assert {"verifier: no bsort", "verifier: bamount=2", "verifier: doubled"} < changed
    question = json.loads(seen.read_text())
    assert (question["uid"], question["request"], question["free"]) == (1234, {"bsort": "X"}, "0-7")


def test_the_example_verifier_accepts_changes_and_rejects(sandbox):
    needs_root()
    config = {"allow_users": True,
              "verifier": {"program": str(ROOT / "etc/verifier.py"), "timeout": 100}}
    agent = sandbox.agent(topology=HOST, config=config)
    assert "changed" not in agent.json("place", "-bunit", "S")
    assert "whole sockets" in agent.json("place", "-bunit", "S", uid=NOBODY, expect=65)["reason"]
    grant = agent.json("acquire", "-job", "a", "-bamount", 7, uid=NOBODY)
    assert grant["changed"] == ["verifier: bstrategy=tight"]
    assert "last free core" in agent.json("place", uid=NOBODY, expect=75)["reason"]


@pytest.mark.parametrize("body, settings, code, message", [
    ("exit 3", {}, 75, "exited with 3"),
    ("echo nonsense", {"on_failure": "never"}, 65, "not valid JSON"),
    ("""echo '{"action":"change","request":{"bunit":"Q"}}'""", {}, 75, "request.bunit"),
    ("printf '\\0'", {}, 75, "not valid JSON"),
    ("""printf '\\0{"action":"accept"}'""", {}, 75, "not valid JSON"),
    ("""printf '{"action":"accept"}\\0junk'""", {}, 75, "not valid JSON"),
    ("exec sleep 1000", {"timeout": 0.1}, 75, "no answer"),
    ("exec yes", {"on_failure": "accept"}, 0, "verifier failed"),
])
def test_a_verifier_that_fails_has_the_configured_outcome(sandbox, body, settings, code, message):
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, body, **settings))
    assert message in agent.ctl("acquire", "-job", "a", "-json", expect=code).stdout
    assert ("a" in agent.jobs()) == (code == 0)


@pytest.mark.parametrize("way", [
    "echo '{}' >/dev/stdout", "echo '{}' >>/dev/fd/1", "echo '{}' | dd of=/dev/stdout",
    "printf ' ' >/dev/stdout; printf '{}\\r\\n' >/dev/stdout", "sleep 2 & echo '{}'",
    "echo '{}' | (sleep 0.2; cat) &"])
def test_any_ordinary_way_of_writing_gives_the_verdict(sandbox, way):
    body = way.format('{"action":"reject","message":"heard"}')
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, body))
    assert agent.json("acquire", "-job", "a", expect=65)["reason"].endswith("refused it: heard")


def test_a_slow_verifier_delays_no_other_client(sandbox):
    gate = sandbox.directory / "gate"
    body = f"grep -q slow || exit 0; touch {gate}.reached; until [ -e {gate} ]; do sleep 0.05; done"
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, body))
    slow = agent.spawn("acquire", "-job", "slow", "-deadline", 100)
    wait_until(gate.with_suffix(".reached").exists)
    assert agent.json("acquire", "-job", "quick")["cpus"] == "0"
    gate.touch()
    assert finish(slow) == 0
    assert agent.jobs()["slow"]["cpus"] == "1"


def waiters(agent):
    return [waiter["job"] for waiter in agent.status()["waiters"]]


def test_a_waiter_keeps_its_place_while_it_is_verified(sandbox):
    gate = sandbox.directory / "gate"
    body = f"grep -q slow || exit 0; touch {gate}.reached; until [ -e {gate} ]; do sleep 0.05; done"
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, body))
    agent.ctl("acquire", "-job", "all", "-bunit", "S")
    agent.spawn("acquire", "-job", "slow", "-wait")
    wait_until(gate.with_suffix(".reached").exists)
    agent.spawn("acquire", "-job", "quick", "-wait")
    wait_until(lambda: waiters(agent))
    gate.touch()
    wait_until(lambda: waiters(agent) == ["slow", "quick"])


def test_a_waiter_that_the_verifier_finds_busy_is_verified_again(sandbox):
    body = """grep -q '"free":"0-7"' || echo '{"action":"busy","message":"one at a time"}'"""
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, body))
    agent.ctl("acquire", "-job", "a")
    late = agent.json("acquire", "-job", "b", "-wait", "-timeout", 0.2, expect=75)
    assert "timed out" in late["reason"] and "one at a time" in late["reason"]
    patient = agent.spawn("acquire", "-job", "c", "-wait")
    wait_until(lambda: waiters(agent) == ["c"])
    agent.ctl("release", "-job", "a")
    assert finish(patient) == 0 and list(agent.jobs()) == ["c"]


@pytest.mark.parametrize("body", ["exit 1", """echo '{"action":"reject"}'"""])
def test_an_observing_agent_only_notes_the_verifiers_refusal(sandbox, body):
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, body) | {"observe": True})
    assert "would be refused: the site's verifier" in agent.json("acquire", "-job", "a")["unbound"]


def test_a_job_that_asked_for_nothing_runs_unbound_if_it_is_refused(sandbox):
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, "exit 1"))
    grant = agent.json("acquire", "-job", "a", "-implicit", "-counted", 2)
    assert "verifier failed" in grant["unbound"] and grant["cpus"] == ""
