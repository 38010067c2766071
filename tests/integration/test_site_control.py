"""The configuration file, defaults and overrides, and stored reservations."""

import re
import signal

import pytest

from support.harness import ROOT, wait_until

HOST = "NSXCCCCXCCCC"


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
    (["-sokcet", "x"], "sokcet"),
    (["-socket", "-state_dir", "x"], "-socket: a value is needed"),
    (["--enforce=strong"], "auto cgroup affinity none"),
    (["--logtostderr"], "unknown flag"),
    (["--state-dir="], "-state_dir: a value is needed"),
    (["-user", "stray"], "'stray' is not a flag"),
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


def test_a_job_in_one_reservation_cannot_run_into_the_next(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("reserve", "-job", "now", "-from", "now", "-until", "+30m", "-bunit", "S")
    agent.ctl("reserve", "-job", "next", "-from", "+1h", "-until", "+2h", "-bunit", "X")
    assert agent.json("acquire", "-job", "a", "-parent", "now", "-walltime", "5h")["cpus"] == "4"
    assert agent.json("acquire", "-job", "b", "-parent", "now")["cpus"] == "0"
    agent.ctl("reserve", "-job", "last", "-from", "+3h", "-until", "+4h", "-bunit", "S", expect=75)


def test_a_refusal_says_what_the_site_changed(sandbox):
    agent = sandbox.agent(topology=HOST, config={"defaults": {"bunit": "X", "bmem": "local"}})
    assert "defaults: bunit=X" in agent.json("place", "-bamount", 3, expect=65)["reason"]
    assert "defaults: bmem=local" in agent.json("place", "-binstance", "env", expect=64)["error"]


def test_a_disabled_agent_grants_what_policy_would_refuse(sandbox):
    agent = sandbox.agent(topology=HOST, config={"enabled": False})
    assert agent.json("acquire", "-job", "a", "-bpolicy", "absent")["unbound"] == "disabled"


@pytest.mark.parametrize("config, warning", [
    ({}, ""),
    ({"defaults": {"bmem": "local"}, "overrides": {"binstance": "env"}}, "contradicts"),
    ({"defaults": {"bnear": "gpu:0"}}, "gpu:0"),
    ({"reserved_cpus": "0-7"}, "cannot be granted"),
    ({"defaults": {"mem": "1P"}}, "1P of memory needed"),
    ({"defaults": {"cores": 4}, "user_limits": {"cores": 2}}, "larger than user_limits"),
    ({"defaults": {"cores": "all"}, "user_limits": {"cores": 2}}, ""),
    ({"policies": {"wide": {"bamount": 9}}}, "-bpolicy wide"),
])
def test_the_check_warns_of_settings_under_which_nothing_fits(sandbox, config, warning):
    path = sandbox.agent(config=config, start=False).config
    said = sandbox.run([sandbox.program("bindd"), "-check_config", "-config", path,
                        "-topology", HOST]).stderr
    assert warning in said and bool(said) == bool(warning)


def test_auto_stands_for_the_jobs_gpus_wherever_it_is_in_the_list(sandbox):
    answer = sandbox.agent(topology=HOST).json(
        "acquire", "-job", "a", "-bnear", "auto,eth9", "-gpus", "gpu:7", expect=65)
    assert "gpu:7" in answer["reason"]
