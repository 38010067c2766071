"""Histories as schedulers write them: each row is read rightly, or counted as skipped."""

import gzip
import json
import random
import re

import pytest

from support.gpu_host import write_gpu_host
from support.harness import SHARED

HOST = "S" + "C" * 32
DAY = "2026-01-05T08:00:00"
EPOCH = 1767600000


def simulate(sandbox, trace, *flags, topology=HOST, **options):
    path = sandbox.directory / "trace"
    path.write_bytes(trace if isinstance(trace, bytes) else trace.encode())
    return sandbox.json("simulate", "-topology", topology, "-trace", path, *flags, **options)


def only_job(report):
    """Its CPUs and its seconds."""
    assert report["jobs"] == 1, report
    return report["utilisation"] * 32, report["makespan"]


def skipped(report):
    return [(entry["reason"], entry["count"]) for entry in report["skipped_reasons"]]


def fixed_width(columns, *rows):
    """As sacct prints without -P. A negative width aligns to the left."""
    def line(cells):
        return "".join((cell.ljust(-width) if width < 0 else cell.rjust(width)) + " "
                       for cell, width in zip(cells, columns.values())) + "\n"
    return "".join(map(line, [columns, ["-" * abs(width) for width in columns.values()], *rows]))


def slurm_job(number=7, start=EPOCH + 5, end=EPOCH + 7205, state=("COMPLETED",)):
    tres = [{"type": "mem", "count": 4096}, {"type": "cpu", "count": 16}]
    return {"job_id": number, "name": 'a "}] \\', "state": {"current": state},
            "steps": [{"time": {"elapsed": 1},
                       "tres": {"allocated": [{"type": "cpu", "count": 1}]}}],
            "time": {"submission": EPOCH, "start": start, "end": end, "elapsed": 7200},
            "tres": {"allocated": tres, "requested": [{"type": "cpu", "count": 2}]}}


def slurm_json(*jobs, **options):
    return json.dumps({"meta": {"command": ["sacct", "--json"]}, "jobs": jobs,
                       "warnings": [{"description": "none"}]}, **options)


def pbs(values, kind="E", job="7.head", start=EPOCH + 5):
    return (f"01/05/2026 10:00:05;{kind};{job};user=u group=g jobname=n queue=q ctime={EPOCH} "
            f"qtime={EPOCH} etime={EPOCH} start={start} {values} session=1 end={EPOCH + 7205} "
            "Exit_status=0 resources_used.ncpus=1 resources_used.walltime=02:00:00\n")


def gridengine(scale=1, category="-U staff", task="NONE", start=EPOCH + 5, more=()):
    times = [time * scale for time in (EPOCH, start, start and start + 7200)]
    return ":".join(map(str, ["all.q", "n1", "g", "u", "n", 7, "sge", 0, *times, 0, 0, 7200,
                              *["0.000000"] * 17, "NONE", "dept", "smp", 16, 0, "1.5", "2.5", "0.5",
                              category, "0.000000", task, "9.000000", 0, 0, *more])) + "\n"


def gridengine_json(task="NONE"):
    return json.dumps({"job_number": 7, "task_number": 0, "start_time": (EPOCH + 5) * 10**6,
                       "end_time": (EPOCH + 7205) * 10**6, "slots": 16, "pe_taskid": task,
                       "submission_time": EPOCH * 10**6, "usage": {"rusage": {}}}) + "\n"


WIDTHS = {"JobID": -12, "JobName": 10, "Account": 10, "Submit": 19, "Elapsed": 10, "NCPUS": 10}
PBS_HOSTS = "exec_host=a/0*8+b/0*8 exec_vnode=(a:ncpus=8)+(b:ncpus=8) Resource_List.ncpus=16"
SIXTEEN_FOR_TWO_HOURS = {
    "a pipe in the last column":
        f"JobID|JobName|Submit|Elapsed|NCPUS|NNodes|SubmitLine\n7|n|{DAY}|02:00:00|16|1|a | b\n",
    "pipes in two columns":
        f"JobID|Comment|NCPUS|Submit|Constraints|Elapsed\n7|a|4|16|{DAY}|x|y|z|02:00:00\n",
    "a pipe, with sacct -p": f"JobID|JobName|Submit|Elapsed|NCPUS|\n7|a|b|{DAY}|02:00:00|16|\n",
    "quotes in two columns": f'JobName|Submit|Elapsed|NCPUS|Comment\n"a|{DAY}|02:00:00|16|b"\n',
    "a line end in a cell": f"JobID|NCPUS|Submit|SubmitLine|Elapsed\n7|16|{DAY}|a &&\nb|02:00:00\n",
    "pipes, line ends and comments in a cell":
        f"JobID|NCPUS|Submit|SubmitLine|Elapsed\n7|16|{DAY}|a\n\nrun; end\n# b | c|02:00:00\n",
    "a line end in a quoted cell":
        f'JobID,Comment,NCPUS,Submit,Elapsed\r\n7,"a,\r\nb",16,{DAY},02:00:00\r\n',
    "commas as sacct's delimiter":
        "JobID,AllocTRES,NCPUS,NodeList,Submit,Elapsed\n"
        f"7,cpu=16,mem=1G,16,n[1,3],{DAY},02:00:00\n",
    "fixed widths": fixed_width(WIDTHS, ["7", "my job 3", "", DAY, "02:00:00", "16"]),
    "fixed widths, outgrown": fixed_width(WIDTHS, ["7", "n", "a", DAY, "00-02:00:00", "16"]),
    "sacct --json": slurm_json(slurm_job(), indent=2),
    "sacct --json on one line": slurm_json(slurm_job(state="COMPLETED")),
    "sacct --json through jq": json.dumps(slurm_job()),
    "an indented array": json.dumps([{"submit": 0, "runtime": 7200, "cpus": 16}], indent=1),
    "PBS": pbs(PBS_HOSTS + ' Resource_List.note="a start=1 b"'),
    "PBS, compressed": gzip.compress(pbs(PBS_HOSTS).encode()),
    "Torque": pbs("exec_host=a/0-7+b/0-7 Resource_List.ncpus=1 total_execution_slots=16"),
    "Torque with ranges": pbs("exec_host=a/0-5,8-9+b/0-7 Resource_List.nodes=2:ppn=8"),
    "Torque with single CPUs": pbs("exec_host=" + "+".join(f"a/{cpu}" for cpu in range(16))),
    "Grid Engine": "# Version: 8.1.9\n#\n" + gridengine(category="-l h_rt=2:00:00 -pe smp 16"),
    "Grid Engine in milliseconds": gridengine(1000, more=["NONE", "qsub -l h_rt=2:0:0 job"]),
    "Grid Engine as JSON": gridengine_json(),
}


@pytest.mark.parametrize("form", SIXTEEN_FOR_TWO_HOURS)
def test_a_job_is_read_rightly(sandbox, form):
    report = simulate(sandbox, SIXTEEN_FOR_TWO_HOURS[form])
    assert (only_job(report), report["skipped"], report["ignored"]) == ((16, 7200), 0, [])


@pytest.mark.parametrize("name, job", [
    ("sacct-pipe-in-last-column.txt", (16, 7200)), ("sacct-newline-in-a-cell.txt", (16, 7200)),
    ("sacct-fixed-width.txt", (4, 3600)), ("sacct.json", (4, 3600)),
])
def test_reference_histories(sandbox, name, job):
    if not (SHARED / "inputs").exists():
        pytest.skip("needs the files in ../shared")
    assert only_job(simulate(sandbox, (SHARED / "inputs" / name).read_bytes())) == job


TABLE = f"JobID|JobName|NCPUS|Comment|Submit|Elapsed\n7|n|16|c|{DAY}|02:00:00\n"
BESIDE_ONE_JOB = {
    "ambiguous": (TABLE + f"8|a|2|4|c|{DAY}|01:00:00\n", [("in doubt; give sacct -o", 1)]),
    "a row cut short": (TABLE.replace("7|n", "6|n|2|c\n7|n"), [("in doubt", 1)]),
    "line ends in the last cell": (
        f"JobID|NCPUS|Submit|Elapsed|SubmitLine\n7|16|{DAY}|02:00:00|a &&\nb | c\nd\n",
        [("in doubt", 1)]),
    "ids cut short": (
        fixed_width(WIDTHS, *([job, "n", "a", DAY, "02:00:00", "16"]
                              for job in ("1234567_1", "1234567_1.b+", "1234567_100+"))),
        [("job step", 1), ("cut short", 1)]),
    "sacct --json": (
        slurm_json(slurm_job(), slurm_job(), slurm_job(8, 0, 0, ["PENDING"]), slurm_job(9, end=0),
                   slurm_job(10), indent=1)[:-200],
        [("earlier row", 1), ("never started", 1), ("has not ended", 1), ("whole JSON", 1)]),
    "PBS": (pbs(PBS_HOSTS, "S") + pbs(PBS_HOSTS) + pbs(PBS_HOSTS, job="8[].head")
            + pbs("", job="9.head", start=0) + pbs(PBS_HOSTS, job="10.head")[:200] + "\njunk\n",
            [("something other", 1), ("whole array", 1), ("never started", 1), ("has not ended", 1),
             ("not a record", 1)]),
    "Grid Engine": (
        gridengine(task="1.n2", category="-l h_rt=2:00:00") + gridengine() + gridengine(start=0)
        + gridengine()[:90],
        [("task of a parallel job", 1), ("never started", 1), ("not a record", 1)]),
    "Grid Engine as JSON": (gridengine_json("1.n2") + gridengine_json(), [("parallel job", 1)]),
}


@pytest.mark.parametrize("form", BESIDE_ONE_JOB)
def test_other_rows_are_counted_with_their_cause(sandbox, form):
    trace, expected = BESIDE_ONE_JOB[form]
    report = simulate(sandbox, trace)
    assert only_job(report) == (16, 7200)
    assert len(skipped(report)) == len(expected), skipped(report)
    for (reason, count), (words, number) in zip(skipped(report), expected):
        assert words in reason and count == number, skipped(report)


def test_seconds_may_have_a_fraction_under_another_name(sandbox):
    assert only_job(simulate(sandbox, "submit,runtime,cpus\n0,0.5,4\n")) == (4, 0.5)


@pytest.mark.parametrize("trace, line", [
    (TABLE + f"8|n|1|c|{DAY}|2\n9|n|1|c|{DAY}|0.041666667\n", 4),
    (f"Submit;Elapsed;NCPUS\n{DAY};2;4\n{DAY};0,5;4\n", 3),
    (f"Submit,Elapsed,NCPUS\n{DAY},60,4\n46035.5,60,4\n", 3),
    (f'{{"Submit":"{DAY}","Elapsed":0.041666667,"NCPUS":4}}', 1),
    ('{"Submit":46027.333,"Elapsed":60,"NCPUS":4}', 1),
], ids=range(5))
def test_a_spreadsheets_day_numbers_are_refused_with_the_way_out(sandbox, trace, line):
    error = simulate(sandbox, trace, expect=64)["error"]
    assert f"line {line}: " in error and "spreadsheet" in error and "sacct -a -X -P" in error


def test_a_row_with_separators_in_its_text_is_never_misread(sandbox):
    """Each job has 16 CPUs for two hours, and its text looks like other times and counts."""
    generator = random.Random(1)
    words = ["a", "4", "01:00:00", "2026-03-01T00:00:00", "", '"', "#"]
    values = {"NCPUS": "16", "Submit": DAY, "Elapsed": "02:00:00"}
    tables = []
    for number in range(300):
        columns = generator.sample([*values, "JobName", "Comment"], 5)
        cells = [values.get(name) or "|".join(generator.choices(words, k=generator.randint(1, 3)))
                 for name in columns]
        tables.append(f"JobID|{'|'.join(columns)}\n{number}|{'|'.join(cells)}\n")
    report = simulate(sandbox, "".join(tables), "-hosts", 150)
    assert report["jobs"] > 100 and report["jobs"] + report["skipped"] == 300
    assert report["makespan"] == 7200
    assert report["utilisation"] == pytest.approx(report["jobs"] / 300, abs=1e-6)


@pytest.mark.parametrize("end, elapsed, seconds", [
    ("05 10:00", "02:00", 7200), ("06 08:00", "1", 86400), ("05 10:00", "30:00", 1800)])
def test_the_start_and_the_end_tell_what_a_short_run_time_counts(sandbox, end, elapsed, seconds):
    trace = f"Start,End,Elapsed,NCPUS\n2026-01-05 08:00,2026-01-{end},{elapsed},4\n"
    assert only_job(simulate(sandbox, trace)) == (4, seconds)


@pytest.mark.parametrize("form, unit", [
    ("fixed widths", "thread"), ("sacct --json", "thread"), ("PBS", "thread"), ("Torque", "thread"),
    (f'{{"Submit":"{DAY}","Elapsed":"02:00:00","AllocTRES":"cpu=16"}}', "thread"),
    ("Grid Engine", "core"), ("Grid Engine as JSON", "core"), ("an indented array", "core"),
    ("submit,runtime,cores\n0,7200,16", "core"), ("1 0 0 7200 16" + " -1" * 13, "core"),
])
def test_a_cpu_is_what_the_scheduler_counts_and_the_report_says_so(sandbox, form, unit):
    trace, smt_host = SIXTEEN_FOR_TWO_HOURS.get(form, form), "S" + "CTT" * 16
    other = {"core": "thread", "thread": "core"}[unit]
    for flags, meant in ((), unit), (("-counted_unit", other), other):
        report = simulate(sandbox, trace, *flags, topology=smt_host)
        assert only_job(report) == ({"thread": 16, "core": 32}[meant], 7200)
        assert f"taken for a {meant}," in report["counting"]
    text = sandbox.ctl("simulate", "-topology", smt_host, "-trace", "trace").stdout
    assert f"taken for a {unit}," in text


@pytest.mark.parametrize("form, unit, threads", [
    ("PBS", "core", 32), ("Grid Engine", "thread", 16), ("sacct --json", "core", 16)])
def test_scheduler_cpu_counts_where_the_adapter_goes_by_it(sandbox, form, unit, threads):
    (sandbox.directory / "site.json").write_text(json.dumps({"scheduler_cpu": unit}))
    report = simulate(sandbox, SIXTEEN_FOR_TWO_HOURS[form], "-config", "site.json",
                      topology="S" + "CTT" * 16)
    assert only_job(report) == (threads, 7200)


def test_an_unknown_key_is_named(sandbox):
    trace = '{"submit":0,"runtime":1,"cpus":1,"bstratgy":"tight","user":"u"}\n' * 2
    assert [(entry["reason"], entry["count"], entry["detail"])
            for entry in simulate(sandbox, trace)["ignored"]] == [
        ("the key 'bstratgy'", 2, "did you mean bstrategy?"), ("the key 'user'", 2, "")]
    assert "'bstratgy'" in sandbox.ctl("simulate", "-topology", HOST, "-trace", "trace").stdout


def test_whole_numbers_are_written_as_such(sandbox):
    simulate(sandbox, '{"submit":0,"runtime":16,"cpus":32}')
    text = sandbox.ctl("simulate", "-json", "-topology", HOST, "-trace", "trace").stdout
    assert '"makespan":16,' in text and not re.search(r"\dE", text)


def test_jobs_may_ask_for_cores_and_gpus(sandbox):
    assert only_job(simulate(sandbox, '{"submit":0,"runtime":9,"binding":"cores=4"}')) == (4, 9)
    assert only_job(simulate(sandbox, '{"submit":0,"runtime":9,"cpus":5,"cores":4}')) == (8, 9)
    report = simulate(sandbox, '{"submit":0,"runtime":10,"cpus":1,"bgpus":3}\n' * 2,
                      topology=write_gpu_host(sandbox.directory / "host.xml", sockets=1))
    assert (report["placed"], report["wait_max"]) == (2, 10)
