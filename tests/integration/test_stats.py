"""bindctl stats, for people and for Prometheus."""

import re
import shutil

import pytest

from support.harness import ROOT, require

AWKWARD_ID = 'a"} 1 \\n{é'


@pytest.fixture
def agent(sandbox):
    agent = sandbox.agent(topology="SXCCXCC")
    agent.ctl("acquire", "-job", AWKWARD_ID)
    agent.ctl("acquire", "-job", AWKWARD_ID, "-source", "pbs", "-cpus", "2")
    agent.ctl("acquire", "-job", "many", "-bamount", 3, expect=75)
    agent.ctl("acquire", "-job", "together", "-bamount", 2, "-bwithin", "X", expect=75)
    agent.ctl("acquire", "-job", "huge", "-bamount", 5, expect=65)
    return agent


def test_the_table_counts_outcomes_stages_and_latencies(agent):
    text = agent.ctl("stats").stdout
    counts = {name: int(count) for name, count in re.findall(r"^([a-z]+) +(\d+)", text, re.M)}
    expected = {"granted": 2, "busy": 2, "never": 1, "counters": 2, "scan": 1, "window": 0}
    assert {name: counts[name] for name in expected} == expected
    assert sum(map(int, re.findall(r"^(?:up to \d+ \w+|longer) +(\d+)", text, re.M))) == 5


def test_metrics_carry_the_counts_and_ids_stay_labels(agent):
    lines = agent.ctl("stats", "-prometheus").stdout.splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    expected = {
        'bindd_requests_total{outcome="busy"}': "2",
        'bindd_refusals_total{stage="scan"}': "1",
        'bindd_request_duration_seconds_bucket{le="+Inf"}': "5",
        'bindd_threads{state="held"}': "2",
        'bindd_available_units{unit="X"}': "0",
        'bindd_jobs{state="held"}': "2",
    }
    assert {name: samples[name] for name in expected} == expected
    prefix = r'bindd_job_threads{job_id="a\"} 1 \\n{é",'
    assert sum(name.startswith(prefix) for name in samples) == 2


@pytest.mark.full
def test_promtool_accepts_the_metrics(sandbox, agent):
    require(shutil.which("promtool") or sandbox.program("promtool").exists(),
            "needs promtool, from the prometheus package")
    sandbox.run(["promtool", "check", "metrics"], input=agent.ctl("stats", "-prometheus").stdout)


@pytest.mark.full
def test_the_alert_rules_use_real_metrics_and_fire_when_they_should(sandbox, agent):
    require(shutil.which("promtool") or sandbox.program("promtool").exists(),
            "needs promtool, from the prometheus package")
    rules = ROOT / "etc/alerts.yml"
    sandbox.run(["promtool", "check", "rules", rules])
    sandbox.run(["promtool", "test", "rules", ROOT / "tests/integration/alerts_test.yml"])
    metrics = agent.ctl("stats", "-prometheus").stdout
    for name, label in re.findall(r'(bindd_\w+)(?:\{(\w+="\w+")\})?', rules.read_text()):
        assert re.search(rf"^{name}\b.*{label}", metrics, re.M), name


def test_output_is_replaced_in_one_step_and_kept_on_failure(sandbox, agent):
    directory = sandbox.directory / "textfiles"
    directory.mkdir()
    path = directory / "bindd.prom"
    path.write_text("old\n")
    path.chmod(0o640)
    sandbox.ctl("stats", "-prometheus", "-output", path, "-deadline", 0.1, expect=69)
    with path.open() as reader:
        assert agent.ctl("stats", "-prometheus", "-output", path).stdout == ""
        assert reader.read() == "old\n"
    assert "bindd_requests_total" in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o640
    assert list(directory.iterdir()) == [path]
