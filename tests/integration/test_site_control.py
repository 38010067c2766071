"""The configuration file, defaults and overrides, the verifier, and stored reservations."""

import json
import re
import signal

import pytest

from support.harness import NOBODY, ROOT, finish, wait_until

HOST = "NSXCCCCXCCCC"


def verifier(sandbox, body, **settings):
    program = sandbox.directory / "verifier"
    program.write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o755)
    return {"verifier": {"program": str(program), "timeout": 100} | settings}


def test_the_example_configuration_is_valid_with_every_key_turned_on(sandbox):
    text = (ROOT / "etc/bindd.json").read_text()
    text = re.sub(r'^  // (?=")', "", text, flags=re.M).replace("/etc/bindd/verifier", "/bin/true")
    path = sandbox.directory / "all.json"
    path.write_text(text)
    sandbox.run([sandbox.program("bindd"), "-check_config", "-config", path, "-topology", HOST])
    named = set(re.findall(r'^"(\w+)":', text, flags=re.M))
    assert named == set(sandbox.json("config", "-config", path))


@pytest.mark.parametrize("text, message", [
    ('{"alow_users": true}', "'alow_users'; the nearest valid one is 'allow_users'"),
    ('{"reserved_cpus": "7-9"}', "reserved_cpus: this host has no CPU 8-9"),
    ('{"filter": "SCC"}', "filter"),
    ('{"verifier": "/no/such/program"}', "/no/such/program"),
])
def test_a_bad_configuration_exits_78_and_names_the_file(sandbox, text, message):
    path = sandbox.directory / "bad.json"
    path.write_text(text)
    command = [sandbox.program("bindd"), "-check_config", "-config", path, "-topology", HOST]
    said = sandbox.run(command, expect=78).stderr
    assert str(path) in said and message in said


@pytest.mark.parametrize("flags, message", [
    (["-sokcet", "x"], "did you mean -socket"),
    (["-socket", "-state_dir", "x"], "-socket: a value is needed"),
    (["--enforce=strong"], "auto cgroup affinity none"),
    (["--flagfile=x"], "unknown flag"),
])
def test_a_bad_flag_of_the_daemon_exits_64(sandbox, flags, message):
    assert message in sandbox.run([sandbox.program("bindd"), *flags], expect=64).stderr


def test_a_reload_applies_a_good_file_and_keeps_the_settings_after_a_bad_one(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("acquire", "-job", "a")
    agent.config.write_text('{"reserved_cpus": "0"}')
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: agent.status()["withheld"] == "0")
    assert agent.jobs()["a"]["warnings"] == ["CPU 0 is reserved"]
    agent.config.write_text('{"reserved_cpus": "zero"}')
    agent.process.send_signal(signal.SIGHUP)
    assert "reserved_cpus" in wait_until(lambda: agent.status()["warnings"])[0]
    assert agent.status()["withheld"] == "0"


def test_the_request_beats_its_policy_and_the_defaults_and_loses_to_the_overrides(sandbox):
    agent = sandbox.agent(topology=HOST, config={
        "policies": {"pair": {"bamount": 2, "slots": 3}},
        "defaults": {"bamount": 4, "bmem": "preferred"},
        "overrides": {"binstance": "env"},
    })
    request = ["-bpolicy", "pair", "-slots", 1, "-binstance", "set"]
    grant = agent.json("acquire", "-job", "a", *request)
    assert grant["cpus"] == "0-1"
    assert grant["changed"] == [
        "policy pair: bamount=2", "defaults: bmem=preferred", "overrides: binstance=env, not set"]
    assert "overrides: binstance=env, not set" in agent.ctl("place", "-explain", *request).stdout
    assert "cache energy pair" in agent.ctl("place", "-bpolicy", "pear", expect=64).stderr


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
    ("exec sleep 1000", {"timeout": 0.1}, 75, "no answer"),
    ("exec yes", {"on_failure": "accept"}, 0, "verifier failed"),
])
def test_a_verifier_that_fails_has_the_configured_outcome(sandbox, body, settings, code, message):
    agent = sandbox.agent(topology=HOST, config=verifier(sandbox, body, **settings))
    assert message in agent.ctl("acquire", "-job", "a", "-json", expect=code).stdout
    assert ("a" in agent.jobs()) == (code == 0)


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


def test_a_reservation_outlives_the_journal_and_starts_on_time(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("reserve", "-job", "later", "-from", "+1h", "-until", "+2h", "-bunit", "X")
    agent.stop(signal.SIGKILL)
    (agent.state_dir / "journal").unlink()
    agent.start()
    assert [(r["job"], r["topology"]) for r in agent.status()["reservations"]] == [
        ("later", "NSxccccXCCCC")]
    agent.ctl("reserve", "-job", "soon", "-from", "+0.3s", "-until", "+30m", "-bamount", 2)
    assert agent.json("acquire", "-job", "a", "-parent", "soon", "-wait")["cpus"] == "0"
    agent.ctl("release", "-job", "later")
    agent.stop()
    agent.start()
    assert [r["job"] for r in agent.status()["reservations"]] == ["soon"]
    assert agent.jobs()["a"]["parent"] == "soon"
