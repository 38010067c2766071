"""Jobs and steps that get their CPUs."""

import os
import re

import pytest

from cluster import BOTH, CORES, Job, as_alice, bindings, disjoint, parse_reports, wait_until
from node import ALL_CPUS, ctl, run
from support.harness import cpu_set

BALLAST = "ballast=$(printf %4000000s)"


def request(mode, word):
    return f"--comment=bindd:{word}" if mode == "no-plugin" else f"--binding={word}"


@pytest.mark.modes(*BOTH, "no-plugin", "task-cgroup", "run-in-job", "released-plugin",
                   oldest=["slurm-chooses", "released-plugin"])
def test_concurrent_jobs_have_disjoint_cpus_and_slurm_still_tracks_them(mode, gate):
    stale = {"BINDD_JOB": "old", "BINDD_CPUS": "0-7"}
    jobs = [Job(f"-c4 -t10 {request(mode, 'bamount=2')}", f"{BALLAST}; report job {gate}", stale)
            for _ in range(2)]
    reports = [job.report("job") for job in jobs]
    held = bindings()
    assert disjoint([report["mask"] for report in reports])
    for job, report in zip(jobs, reports):
        grant = held[job.id]
        assert len(report["mask"]) == 4
        assert report["mask"] == report["cpus"] == cpu_set(grant["cpus"])
        assert (report["job"], grant["source"], grant["uid"]) == (job.id, "slurm", 1001)
        assert grant["ends"] - grant["since"] == 600
        assert re.search(rf"bindd: node1: .*{grant['topology']}.*bamount=2", job.output())

    wait_until(lambda: re.match("[1-9]", run("sstat", "--noheader", "--parsable2",
                                             "--format=MaxRSS", f"--jobs={jobs[0].id}.batch")))
    pids = [int(pid) for pid in re.findall(r"^(\d+) .* batch ",
                                           run("scontrol", "listpids", jobs[0].id), re.MULTILINE)]
    waiter = int(run("pgrep", "--parent", ",".join(map(str, pids)), "--exact", "flock"))
    if mode != "no-plugin":
        os.sched_setaffinity(waiter, ALL_CPUS)
        assert os.sched_getaffinity(waiter) == reports[0]["mask"]
    run("scancel", jobs[0].id)
    assert jobs[0].end_state() == "CANCELLED"
    assert not os.path.exists(f"/proc/{waiter}")
    assert list(bindings()) == [jobs[1].id]
    gate.open()
    assert jobs[1].end_state() == "COMPLETED"


@pytest.mark.modes(*BOTH, "no-plugin", "task-affinity", "released-plugin",
                   oldest=[*BOTH, "released-plugin"])
def test_concurrent_steps_have_their_ranks_on_disjoint_slots(mode, gate):
    script = (f"srun -n2 -c2 report a {gate} & srun -n2 -c2 report b {gate} & report script; wait;"
              "srun -n8 -c1 report threads")
    job = Job(f"-n4 -c2 {request(mode, 'bunit=T,bamount=2') if mode == 'no-plugin' else ''}",
              script.replace("-n8 -c1", "-n4 -c2") if mode == "no-plugin" else script)
    ranks = job.reports("a", 2) + job.reports("b", 2)
    assert sorted((rank["mask"] for rank in ranks), key=min) == CORES
    assert job.report("script")["mask"] == ALL_CPUS
    children = {name: held.get("parent") for name, held in bindings().items()}
    assert children == {job.id: None, f"{job.id}.0": job.id, f"{job.id}.1": job.id}
    gate.open()
    ranks = job.reports("threads", 4 if mode == "no-plugin" else 8)
    assert disjoint([rank["mask"] for rank in ranks])
    assert job.end_state() == "COMPLETED"


@pytest.mark.modes("agent-chooses")
def test_a_full_node_of_jobs_that_ask_for_nothing_all_run(mode, gate):
    jobs = [Job("", f"report job {gate}") for _ in CORES]
    assert sorted((job.report("job")["mask"] for job in jobs), key=min) == CORES
    assert not any("bindd" in job.output() for job in jobs)


@pytest.mark.modes(*BOTH)
def test_steps_inherit_override_overlap_and_are_refused_alone(mode, gate):
    job = Job("-n2 -c2 --bunit T --bamount 2 --bstart S --export=NONE", f"""
        srun -n1 -c2 --binding=bamount=1 report own {gate} &
        until [ -e {gate}.go ]; do sleep 0.5; done
        srun -n1 -c4 --overlap report overlap
        srun -n1 -c2 --bunit S --bamount 1 report refused
        srun -n1 -c2 report inherited --overlap 2>/dev/null
        report done""".replace("srun", "/usr/bin/srun --export=ALL"))
    own = job.report("own")
    gate.path.with_name(f"{gate.path.name}.go").touch()
    wait_until(lambda: parse_reports(job.output(), "done"))
    output = job.output()
    whole = parse_reports(output, "done")[0]["mask"]
    [overlap], [inherited] = parse_reports(output, "overlap"), parse_reports(output, "inherited")
    assert len(own["mask"]) == 1 and len(whole) == 4
    assert (overlap["job"], overlap["mask"]) == (job.id, whole)
    assert "bindd: node1: never: " in output and not parse_reports(output, "refused")
    assert len(inherited["mask"]) == 2 and inherited["mask"] <= whole - own["mask"]
    assert job.field("Restarts") == "0"


@pytest.mark.modes("slurm-chooses")
def test_srun_and_salloc_take_the_options(mode):
    done = as_alice("srun -n2 -c4 --bunit t --bstrategy spread --bfilter SCcSCc report rank")
    assert done.returncode == 0, done.stderr
    assert sorted(min(rank["mask"]) for rank in parse_reports(done.stdout, "rank")) == [0, 4]
    done = as_alice("salloc -n2 -c2 --btype host --bunit X srun report rank")
    first, second = parse_reports(done.stdout, "rank")
    assert first["mask"] == second["mask"] and first["mask"] in ({0, 1, 2, 3}, {4, 5, 6, 7})


@pytest.mark.modes(*BOTH)
def test_every_other_field_works_in_the_one_word_form(mode):
    word = "bunit=T;bsort=S;bwithin=N;bprefer=5-7;allowed=2-7;bsoft=1;bnear=auto;bmem=preferred"
    expected = cpu_set(ctl("place -binding", f"{word};bstrategy=pack")["cpus"])
    placed = Job(f"-c8 '--binding={word};bpolicy=energy;bstrategy=pack'", "report job")
    told = Job("-c8 --binding=binstance=env,bunit=S,bfilter=sCCSCC", "report job")
    report = placed.report("job")
    assert report["mask"] == expected
    assert report["policy"] == f"prefer:{min(report['mask']) // 2}"
    report = told.report("job")
    assert (report["mask"], report["cpus"]) == (ALL_CPUS, {4, 5, 6, 7})


@pytest.mark.modes("agent-chooses", "no-plugin")
def test_a_job_in_a_reservation_is_its_child(mode, gate):
    ctl("reserve -job course -from now -until +1h -users alice -bunit S -allowed 4-7")
    run("scontrol", "create", "reservation", "ReservationName=course", "StartTime=now",
        "Duration=60", "Users=alice", "Nodes=node1")
    try:
        job = Job(f"--reservation=course -t5 -c2 {request(mode, 'bunit=C')}", f"report job {gate}")
        assert job.report("job")["mask"] == {4, 5}
        assert bindings()[job.id]["parent"] == "course"
    finally:
        run("scancel", "--user=alice")
        wait_until(lambda: not run("squeue", "--noheader"))
        run("scontrol", "delete", "ReservationName=course")
        ctl("release -job course")
