"""bindctl simulate: what it measures, and the traces that it reads."""

import bz2
import gzip
import io
import json
import lzma
import random
import select
import sys
import tarfile
import zipfile
from xml.etree import ElementTree

import pytest

from support.harness import ROOT, finish, read_line, wait_until

HOST = "SXCCXCCSXCCXCC"
# Submit time, run time and CPUs. The third job waits until 100, and holds up the fourth.
JOBS = [(0, 100, 1), (0, 200, 2), (10, 100, 6), (20, 50, 1)]
SACCT = [
    "JobID|JobName|Submit|Start|End|Elapsed|NCPUS",
    "1|a|2026-01-31T08:00:00|2026-01-31T08:00:00|2026-01-31T08:01:40|00:01:40|1",
    "2|b|2026-01-31T08:00:00|2026-01-31T08:00:05|2026-01-31T08:03:25|00:03:20|2",
    "3|c|2026-01-31T08:00:10|2026-01-31T09:00:00|2026-01-31T09:01:40|00:01:40|6",
    "4|d|2026-01-31T08:00:20|2026-01-31T09:00:00|2026-01-31T09:00:50|00:00:50|1",
]


def swf(jobs):
    return "".join(f"{n} {submit} 0 {run} {cpus} -1 -1 {cpus} -1 -1 1{' -1' * 7}\n"
                   for n, (submit, run, cpus) in enumerate(jobs, 1))


def jsonl(jobs, keys=("submit", "runtime", "cpus")):
    return "".join(json.dumps(dict(zip(keys, job))) + "\n" for job in jobs)


def sacct(columns=range(7), separator="|", end="\n", cell="{}"):
    return "".join(separator.join(cell.format(row.split("|")[i]) for i in columns) + end
                   for row in SACCT)


def zipped(*texts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("jobs/", "")
        for number, text in enumerate(texts):
            archive.writestr(f"jobs/{number}", text)
    return data.getvalue()


def tarred(text):
    data, member = io.BytesIO(), tarfile.TarInfo("jobs")
    member.size = len(text)
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def simulate(sandbox, trace, *flags, topology=HOST, **options):
    path = sandbox.directory / "trace"
    path.write_bytes(trace if isinstance(trace, bytes) else trace.encode())
    return sandbox.json("simulate", "-topology", topology, "-trace", path, *flags, **options)


def reasons(report, key="skipped_reasons"):
    return {entry["reason"]: (entry["count"], entry["first_line"]) for entry in report[key]}


def test_every_figure_of_a_small_history(sandbox):
    report = simulate(sandbox, swf(JOBS))
    # CPUs 0 and 1-2; at 100 the third job takes 0,3-7; at 200 the fourth takes 0, until 250.
    expected = {
        "jobs": 4, "placed": 4, "skipped": 0, "unplaced": 0, "makespan": 250,
        "wait_mean": (90 + 180) / 4, "wait_median": 0, "wait_p95": 180, "wait_max": 180,
        "utilisation": (100 + 400 + 600 + 50) / (8 * 250),
        "multi_core": 2, "split_l3": 1, "crossed_sockets": 0,
        "sockets_awake": (100 + 2 * 100 + 50) / 250, "dies_awake": (2 * 100 + 4 * 100 + 50) / 250,
    }
    assert {key: report[key] for key in expected} == pytest.approx(expected)
    assert "without backfill" in report["scheduling"]


SAVED_FORMS = {
    "swf with comments, tabs and CRLF":
        "; Version: 2.2\r\n;\r\n\r\n" + swf(JOBS).replace(" ", "\t").replace("\n", "\r\n"),
    "swf through a spreadsheet": swf(JOBS).replace(" ", ",") + ",,,,\n",
    "swf with empty cells": "".join(f"1,{s},,{r},{c},,,{c},,,1\n" for s, r, c in JOBS),
    "sacct with a spreadsheet's dates": sacct().replace("-01-31T0", "/01/31 "),
    "sacct with a name like a comment": sacct([1, 0, 2, 5, 6]).replace("a|1", "#a|1"),
    "swf out of order": swf(JOBS[2:] + JOBS[:2]).rstrip(),
    "swf with only requested CPUs":
        "".join(f"1 {s} 0 {r}.00 -1 -1 -1 {c}{' -1' * 10}\n" for s, r, c in JOBS),
    "sacct -P": sacct(),
    "sacct -p": sacct(end="|\n"),
    "sacct without Elapsed, reordered": sacct([6, 4, 3, 2, 0]),
    "sacct as CSV": "\ufeff" + sacct(separator=",", end="\r\n", cell='"{}"'),
    "sacct with semicolons and CR": sacct(separator=";", end="\r").lower(),
    "sacct from PowerShell": sacct(end="\r\n").encode("utf-16"),
    "sacct in big-endian UTF-16":
        ("\ufeff" + sacct().replace("|a|", "|\u0a0a|")).encode("utf-16-be"),
    "sacct with a quoted separator":
        sacct([0, 2, 5, 6, 1], ",").replace("JobName", "Comment").replace(",a", ',"a,""b"""'),
    "sacct with quotes left unescaped": sacct(separator=",", cell='"{}"').replace('"a"', '"a"b"'),
    "gzip": gzip.compress(swf(JOBS).encode()),
    "gzip appended to gzip": b"".join(gzip.compress(swf([job]).encode()) for job in JOBS),
    "bzip2": bz2.compress(jsonl(JOBS).encode()),
    "xz of UTF-16": lzma.compress(sacct().encode("utf-16")),
    "zip": zipped(sacct()),
    "tar": tarred(swf(JOBS)),
    "sacct with odd names": sacct().replace("|a|", "|a|b|").replace("|c|", '|"c|'),
    "sacct appended to sacct": "\n".join(SACCT[:3] + SACCT[:1] + SACCT[3:]),
    "sacct with minutes and seconds": sacct().replace("|00:0", "|0"),
    "sacct with TRES": "Submit|ElapsedRaw|AllocTRES\n" + "".join(
        f"{1769846400 + s}|{r}|billing=9,cpu={c},mem=4G\n" for s, r, c in JOBS),
    "json lines": jsonl(JOBS),
    "json with other names, as text":
        jsonl([map(str, job) for job in JOBS], ("Submit_Time", "duration", "cores")),
    "json array": "[\n" + ",\n".join(jsonl(JOBS).splitlines()) + "\n]\n",
    "json with requests": jsonl(JOBS, ("submit", "runtime", "bamount")),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_history_means_the_same_however_it_is_saved(sandbox, form):
    report = simulate(sandbox, SAVED_FORMS[form])
    assert [report[key] for key in ("jobs", "skipped", "wait_mean", "utilisation")] == [
        4, 0, 67.5, 0.575]


@pytest.mark.parametrize("trace, reason", [
    (jsonl(JOBS) + '{"JobID":"4.batch","submit":0,"runtime":1,"cpus":1}', "job step"),
    ("State|Submit|Elapsed|NCPUS\nFAILED|0|1|1\nPENDING|0|0|1", "never started"),
    ("State|Submit|Elapsed|NCPUS\nFAILED|0|1|1\nRUNNING|0|1|1", "has not ended"),
])
def test_what_only_looks_like_a_job_is_counted(sandbox, trace, reason):
    [(found, (count, _))] = reasons(simulate(sandbox, trace)).items()
    assert reason in found and count == 1


def test_unusable_sacct_rows_are_counted_and_explained(sandbox):
    day = "2026-01-31T08:00:00"
    rows = ["$ sacct -P", *SACCT, SACCT[1].replace("1|", "1.batch|", 1),
            SACCT[1].replace("1|", "1.0|", 1), SACCT[2],
            f"5|e|{day}|None|{day}|00:00:00|0", f"6|f|{day}|{day}|Unknown|00:10:00|1",
            f"7|g|01/02/2026 08:00|{day}|{day}|00:10:00|1", f"8|h|{day}|{day}|{day}|soon|1",
            f"9|i|{day}|{day}|{day}|00:10:00|1.5", "10|j|2026"]
    report = simulate(sandbox, "\n".join(rows))
    assert (report["jobs"], report["skipped"]) == (4, 10)
    assert list(reasons(report).values()) == [(1, 1), (2, 7), *((1, n) for n in range(9, 16))]
    text = sandbox.ctl("simulate", "-topology", HOST, "-trace", "trace").stdout
    for words in ("Skipped 10 rows", "job step", "never started", "'01/02/2026 08:00'", "backfill"):
        assert words in " ".join(text.split())


def test_unusable_swf_and_json_rows_are_counted(sandbox):
    report = simulate(sandbox, swf([*JOBS, (0, -1, 1), (0, 5, -1)]) + "junk\n7 0 0 100 1")
    assert reasons(report) == {"no run time": (1, 5), "no CPUs": (1, 6),
                               "not a record in the file's format": (2, 7)}
    report = simulate(sandbox, jsonl([*JOBS, (0, 1e300, 1), (None, 1, 1)]) + '{"submit":\n'
                      '{"submit":0,"runtime":1,"cpus":1,"bunit":"Q"}\n')
    assert (report["jobs"], report["skipped"], len(reasons(report))) == (4, 4, 4)


@pytest.mark.parametrize("trace, advice", [
    ("", "no jobs"),
    ("JobID|JobName|Partition|Account|AllocCPUS|State\n1|a|b|c|4|COMPLETED\n", "lacks Submit and"),
    ("\n".join(SACCT[1:]), "with its header"),
    (gzip.compress(swf(JOBS * 100).encode())[:-40], "truncated"),
    (zipped(sacct(), sacct()), "several files, or a workbook"),
    ('{"when":0}\n', "no submit time"),
    ("x" * (2 << 20), "longer than 1 MiB"),
    ('{"jobs":[{"x":\n[' + "{},\n" * 11_000, "the first 10,000 lines have no job"),
    ('JobID,Submit,Elapsed,NCPUS\n"' + "a\n" * 11_000, "the first 10,000 lines have no job"),
    ("[\n" * 2000, "line 1001: the JSON is nested deeper than 1,000 levels"),
], ids=range(10))
def test_a_file_without_jobs_is_an_error_that_says_why(sandbox, trace, advice):
    assert advice in simulate(sandbox, trace, expect=64)["error"]


def test_bad_flags_are_named(sandbox):
    assert "-hosts" in simulate(sandbox, swf(JOBS), "-hosts", 0, expect=64)["error"]
    assert "energy" in simulate(sandbox, swf(JOBS), "-compare", "pack,enrgy", expect=64)["error"]
    sandbox.ctl("simulate", "-topology", HOST, "-trace", "absent", expect=66)


def test_a_job_larger_than_a_host_takes_several(sandbox):
    # The rest of the second job shares host 0. The third needs every host idle.
    report = simulate(sandbox, swf([(0, 50, 4), (0, 100, 20), (0, 100, 24), (0, 9, 25)]),
                      "-hosts", 3)
    assert (report["placed"], report["wait_max"], report["makespan"]) == (3, 100, 200)
    assert report["utilisation"] == pytest.approx((200 + 2000 + 2400) / (24 * 200), abs=1e-6)
    assert reasons(report, "unplaced_reasons") == {"larger than the cluster": (1, 4)}


def test_a_job_that_never_fits_holds_up_nobody(sandbox):
    report = simulate(sandbox, swf(JOBS), "-bwithin", "X", "-hosts", 4)
    assert (report["placed"], report["wait_max"], report["split_l3"]) == (3, 0, 0)
    assert reasons(report, "unplaced_reasons") == {"does not fit an idle host": (1, 3)}


@pytest.mark.parametrize("flags, threads", [
    ((), 6), (("-bunit", "T"), 3), (("-counted_unit", "thread"), 4), (("-bunit", "X"), 8),
    (("-bamount", 2), 8), (("-slots", 3), 6),
])
def test_cpus_are_rounded_up_to_the_request(sandbox, flags, threads):
    report = simulate(sandbox, swf([(0, 10, 3)]), *flags, topology="S" + "XCTTCTT" * 4)
    assert report["utilisation"] == threads / 16


def test_the_site_configuration_applies(sandbox):
    config = sandbox.directory / "site.json"
    config.write_text('{"reserved_cpus": "0", "overrides": {"bstrategy": "spread"}}')
    report = simulate(sandbox, swf([(0, 10, 2)]), "-config", config, "-bstrategy", "tight")
    assert report["crossed_sockets"] == 1
    assert report["utilisation"] == pytest.approx(2 / 7, abs=1e-6)


def test_compare_puts_candidates_side_by_side_and_plots_them(sandbox):
    names = ["pack", "tight", "thermal", "bsort=X bwithin=X"]
    report = simulate(sandbox, swf(JOBS[:2]), "-compare", ",".join(names), "-svg", "plot.svg")
    assert [(r["name"], r["split_l3"], r["crossed_sockets"]) for r in report["results"]] == [
        ("pack", 1, 0), ("tight", 0, 0), ("thermal", 1, 1), (names[3], 0, 0)]
    words = set(ElementTree.parse(sandbox.directory / "plot.svg").getroot().itertext())
    assert words >= {*names, "split L3s", "100.0%"}
    assert len(simulate(sandbox, swf(JOBS), "-compare")["results"]) == 3


def test_a_long_run_shows_progress(sandbox):
    process = sandbox.spawn("simulate", "-topology", HOST, "-trace", "-")

    def feed():
        process.stdin.write(";\n" * 20000)
        process.stdin.flush()
        return select.select([process.stderr], [], [], 0)[0]

    wait_until(feed, "a word of progress")
    assert " lines" in process.stderr.readline()
    process.stdin.write(swf(JOBS))
    assert finish(process) == 0
    assert read_line(process).startswith("4 jobs on 1 host")


def workload(sandbox, *flags):
    return sandbox.run([sys.executable, ROOT / "bench/workload.py", *flags]).stdout


def test_tight_keeps_jobs_together_on_a_busy_host(sandbox):
    report = simulate(sandbox, workload(sandbox, "--jobs", 10000), "-compare", "pack,tight",
                      topology=("NS" + ("X" + "C" * 8) * 12) * 2)
    pack, tight = report["results"]
    assert tight["utilisation"] == pytest.approx(0.81, abs=0.02)
    assert tight["split_l3"] <= 0.04 and tight["crossed_sockets"] <= 0.005
    assert pack["split_l3"] > 0.7 and pack["crossed_sockets"] > 0.25


@pytest.mark.parametrize("flags", [(), ("-bwithin", "S")])
def test_hosts_without_room_are_not_asked(sandbox, flags):
    trace = workload(sandbox, "--jobs", 5000, "--hosts", 200, "--cores", 64, "--load", 0.95)
    report = simulate(sandbox, trace, "-hosts", 200, *flags, topology=("S" + "C" * 32) * 2)
    assert report["placed"] == 5000
    assert report["decisions"] <= (2 if flags else 1) * 5000


def test_dispatch_by_fit_avoids_a_split_but_never_waits_for_that(sandbox):
    # At 20 both hosts have two free cores, and only the second has them in one cache.
    jobs = [(0, 10, 1), (0, 99, 1), (0, 10, 1), (0, 99, 1), (0, 99, 2), (20, 99, 2)]

    def outcome(jobs, *flags):
        report = simulate(sandbox, jsonl(jobs), "-hosts", "2", "-bstrategy", "tight", *flags,
                          topology="SXCCXCC")
        return round(report["split_l3"] * report["multi_core"]), report["wait_max"]

    assert outcome(jobs) == outcome(jobs, "-dispatch", "count") == (1, 0)
    assert outcome(jobs, "-dispatch", "fit") == (0, 0)
    assert outcome([*jobs, (20, 99, 2)], "-dispatch", "fit") == (1, 0)


def test_dispatch_to_the_best_host_keeps_a_whole_cache_for_a_later_job(sandbox):
    # At 20 the first host has a whole cache free, and the second has one core in each cache.
    jobs = [(0, 99, 2), (0, 10, 2), (0, 99, 1), (0, 10, 1), (0, 99, 1), (0, 10, 1),
            (20, 99, 1), (20, 99, 2)]
    splits = [simulate(sandbox, jsonl(jobs), "-hosts", 2, "-bstrategy", "tight", "-dispatch", how,
                       topology="SXCCXCC")["split_l3"] for how in ("fit", "best")]
    assert splits == pytest.approx([1 / 3, 0], abs=1e-6)


# From 10 on, each cache has one free core. A whole cache is free at 100.
SPLIT_FROM_10_TO_100 = jsonl([(0, 100, 1), (0, 10, 1), (0, 200, 1), (0, 10, 1), (0, 50, 2)])


def test_the_wait_for_an_unsplit_place_counts_from_when_the_job_could_start(sandbox):
    report = simulate(sandbox, SPLIT_FROM_10_TO_100, "-unsplit_wait", "0,30,89,1m30s,1h",
                      topology="SXCCXCC")
    assert [(r["name"], r["unsplit_wait"], r["wait_max"], r["split_l3"])
            for r in report["results"]] == [
        ("wait 0s", 0, 10, 1), ("wait 30s", 30, 40, 1), ("wait 1m29s", 89, 99, 1),
        ("wait 1m30s", 90, 100, 0), ("wait 1h", 3600, 100, 0)]


def test_the_sites_wait_is_the_default(sandbox):
    (sandbox.directory / "site.json").write_text('{"slurm": {"unsplit_wait": 30}}')
    for flags, wait in ((), 40), (("-unsplit_wait", 0), 10):
        assert simulate(sandbox, SPLIT_FROM_10_TO_100, "-config", "site.json", *flags,
                        topology="SXCCXCC")["wait_max"] == wait


def test_a_job_that_its_request_splits_does_not_wait(sandbox):
    report = simulate(sandbox, jsonl([(0, 10, 2)]), "-unsplit_wait", "0,1h", "-compare", "spread")
    assert [(r["name"], r["wait_max"], r["split_l3"]) for r in report["results"]] == [
        ("spread 0s", 0, 1), ("spread 1h", 0, 1)]


def test_on_a_full_queue_a_short_wait_trades_a_little_use_for_most_splits(sandbox):
    generator = random.Random(1)
    sizes = generator.choices((1, 2, 4, 8, 16, 32), (30, 15, 20, 20, 10, 5), k=3000)
    trace = jsonl((0, generator.randint(500, 3000), cores) for cores in sizes)
    at_once, patient = simulate(sandbox, trace, "-hosts", 4, "-unsplit_wait", "0,175",
                                topology=("S" + ("X" + "C" * 8) * 4) * 2)["results"]
    assert at_once["split_l3"] == pytest.approx(0.15, abs=0.025)
    assert patient["split_l3"] == pytest.approx(0.035, abs=0.015)
    assert at_once["utilisation"] - patient["utilisation"] == pytest.approx(0.04, abs=0.015)
