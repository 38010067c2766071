"""bench/gain. Where the host is described, a script stands in for the timed programs."""

import os

import pytest

from support.harness import BUILD, ROOT, needs_cpus

GAIN = ROOT / "bench/gain"


def report(sandbox, topology, script, held=None):
    build = sandbox.directory / "build"
    (build / "bench").mkdir(parents=True)
    (build / "bindctl").symlink_to(BUILD / "bindctl")
    (build / "bench/gain_work").write_text(f"#!/bin/sh\n{script}\n")
    (build / "bench/gain_work").chmod(0o755)
    agent = sandbox.agent(topology=topology)
    if held:
        agent.call("Acquire", job="other", cpus=held)
    return sandbox.run([GAIN, build], env=agent.variables).stdout


@pytest.mark.parametrize("topology, held, reason", [
    ("SXCCCC", None, "this host has one L3 cache"),
    ("SCCCC", None, "this host has no L3 cache"),
    ("SXCCXCC", "0,2", "no L3 cache has two free cores"),
    ("SXCCXCC", "2-3", "-bstrategy spread gave CPUs 0-1, in 1 of the L3 caches"),
])
def test_it_cannot_tell_without_two_bindings_to_compare(sandbox, topology, held, reason):
    printed = report(sandbox, topology, "echo 1", held)
    assert printed.endswith(f"Cannot tell what placement is worth here: {reason}.\n")
    assert "as fast" not in printed


def test_it_reports_a_gain_or_a_loss_as_measured(sandbox):
    script = 'case $1,$BINDD_CPUS in sharing,0-1) echo 30;; memory,0-1) echo 5;; *) echo 10;; esac'
    sharing, memory = report(sandbox, "SXCCXCC", script).splitlines()[1:]
    assert sharing.endswith("30.0    10.0  tight is 3.00 times as fast")
    assert memory.endswith("5.0    10.0  split is 2.00 times as fast")


def test_it_claims_nothing_where_the_runs_overlap(sandbox):
    script = "echo >>runs; wc -l <runs"  # each run is faster than the last
    assert report(sandbox, "SXCCXCC", script).count("no difference beyond the noise") == 2


@pytest.mark.parametrize("program", ["sharing", "memory"])
def test_a_program_runs_in_its_slots_or_not_at_all(sandbox, program):
    needs_cpus(2)
    command = [BUILD / "bench/gain_work", program, 20]
    slots = ";".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    assert float(sandbox.run(command, env={"BINDD_SLOTS": slots}).stdout) > 0
    assert "cannot run on" in sandbox.run(command, env={"BINDD_SLOTS": "60000"}, expect=1).stderr
