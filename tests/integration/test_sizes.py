"""Input that never ends gets a refusal that names the limit, within 1 GiB of memory."""

import bz2
import json
import resource

import pytest

from support.harness import PATIENCE, read_line

MIB = 1 << 20


def under_a_cap(mebibytes=1024):
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB,) * 2)


def error_of(sandbox, *words, expect=64, mebibytes=1024):
    return sandbox.json(*words, expect=expect, preexec_fn=under_a_cap(mebibytes))["error"]


def write_bomb(sandbox, start, filling):
    """A few kilobytes that expand to 2 GiB."""
    path = sandbox.directory / "bomb.bz2"
    path.write_bytes(bz2.compress(start) + bz2.compress(filling * (MIB // len(filling))) * 2048)
    return path


ENDLESS_HISTORIES = {
    "a line": (b"1", b"1", "1 MiB"),
    "a line of UTF-16": (b"\xff\xfe", b"1\0", "1 MiB"),
    "an object": (b"{\n", b'"a": 1,' * 100 + b"\n", "4 MiB"),
    "a job of sacct --json":
        (b'{"jobs": [\n {"steps": [\n', b' {"name": "%s"},\n' % (b"n" * 999), "4 MiB"),
    "nested arrays": (b"[\n", b"[" * 1000 + b"\n", "1,000 levels"),
}


@pytest.mark.parametrize("form", ENDLESS_HISTORIES)
def test_a_history_that_expands_without_end(sandbox, form):
    start, filling, limit = ENDLESS_HISTORIES[form]
    trace = write_bomb(sandbox, start, filling)
    assert limit in error_of(sandbox, "simulate", "-topology", "SCC", "-trace", trace)


def test_a_history_with_more_requests_than_memory_holds(sandbox):
    trace = sandbox.directory / "trace.bz2"
    filler = bz2.compress(b"C" * (MIB - 100) + b'"}\n')
    line = b'{"submit":0,"runtime":1,"bamount":%d,"bfilter":"S'
    trace.write_bytes(b"".join(bz2.compress(line % n) + filler for n in range(1, 200)))
    assert "ulimit -v" in error_of(sandbox, "simulate", "-topology", "SCC", "-trace", trace,
                                   mebibytes=128)


@pytest.mark.parametrize("start", ["", r"\377\376"], ids=["UTF-8", "UTF-16"])
def test_batch_answers_a_line_that_never_ends(sandbox, start):
    feeder = sandbox.launch(["sh", "-c", f"printf '{start}'; exec cat /dev/zero"])
    process = sandbox.spawn("place", "-batch", "-topology", "SCC", stdin=feeder.stdout,
                            preexec_fn=under_a_cap())
    assert "1 MiB" in json.loads(read_line(process))["error"]
    feeder.kill()
    assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("words", [
    ["config"], ["place", "-topology", "SCC"], ["simulate", "-topology", "SCC", "-trace", "-"]])
def test_a_configuration_that_never_ends(sandbox, words):
    assert "4 MiB" in error_of(sandbox, *words, "-config", "/dev/zero", expect=78)


def test_a_list_of_jobs_that_never_ends(sandbox):
    feeder = sandbox.launch(["yes", "1" * 99])
    process = sandbox.spawn("reconcile", "-json", "-source", "slurm", "-jobs_from", "-",
                            stdin=feeder.stdout, preexec_fn=under_a_cap())
    assert "4 MiB" in json.loads(read_line(process))["error"]


@pytest.mark.parametrize("check, flag, limit", [
    ("config", "-config", "4 MiB"), ("pbs", "-pbs_conf", "4 MiB"),
    ("slurm", "-slurm_conf", "4 MiB"), ("gridengine", "-qconf", "64 MiB")])
def test_the_doctor_names_a_file_or_an_answer_that_never_ends(sandbox, check, flag, limit):
    qconf = sandbox.directory / "qconf"
    qconf.write_text("#!/bin/sh\nexec yes\n")
    qconf.chmod(0o755)
    checks = "config socket cgroup binding delegation slurm pbs gridengine count rivals".split()
    checks.remove(check)
    report = sandbox.json("doctor", "-skip", ",".join(checks), flag,
                          qconf if flag == "-qconf" else "/dev/zero", expect=1,
                          preexec_fn=under_a_cap())
    assert limit in report["checks"][0]["detail"]
