"""What happens to jobs that cannot be bound. The `cluster` fixture checks that no queue suffers."""

import json

from cluster import ALL_CPUS, CONFIG, WORK, Job, as_user, sh


def test_refused_jobs_are_requeued_and_then_held(cluster):
    sh("bindctl acquire -job filler -allowed 0-1")
    try:
        refused = {
            "busy: ": Job(request="allowed=0-1"),
            "never: ": Job(request="bunit=E"),
            "counted": Job(request="bamount=2"),
        }
        malformed = Job(request="bsort=Q")
        for reason, job in refused.items():
            job.wait_for_error()
            first, second = job.output().splitlines()
            assert reason in first and first.endswith("the job is requeued")
            assert reason in second and second.endswith("the job is not requeued again")
        malformed.wait_for_error()
        [line] = malformed.output().splitlines()
        assert "-bsort: 'Q' is not one of" in line
        assert "-bsort: 'Q' is not one of" in sh(f"qstat -j {malformed.id}")
    finally:
        sh("bindctl release -job filler")


def test_without_the_agent_only_a_job_that_asked_for_nothing_runs(cluster):
    sh("systemctl stop bindd.socket bindd.service")
    cluster.configure(max_requeues=0, timeout=1)
    try:
        asking = Job(request="bunit=C")
        silent = Job("report; echo stale=$BINDD_CPUS,$SGE_BINDING_CPUSET", "-v", "BINDD_CPUS=3")
        assert silent.cpus() == ALL_CPUS
        assert silent.value("stale") == ",0x0"
        assert silent.output().splitlines()[0].endswith("; the job runs unbound")
        asking.wait_for_error()
        assert "cpus=" not in asking.output()
    finally:
        cluster.configure(max_requeues=1)
        sh("systemctl start bindd.socket bindd.service")


def test_a_job_that_finds_no_room_is_told_so_and_stays_off_the_reserved_core(cluster):
    CONFIG.write_text(json.dumps({**json.loads(CONFIG.read_text()), "reserved_cpus": "0"}))
    sh("systemctl reload bindd; bindctl acquire -job filler -bamount 3 -allowed 2-7")
    try:
        job = Job()
        assert job.cpus() == ALL_CPUS - {0, 1}
        assert "does not fit" in job.output() and "the job runs unbound" in job.output()
    finally:
        cluster.configure(max_requeues=1)
        sh("systemctl reload bindd; bindctl release -job filler")


def test_the_jobs_variables_do_not_steer_the_root_prolog_or_epilog(cluster):
    own = WORK / "own"
    own.mkdir()
    mark = own / "ran"
    (own / "json.py").write_text(f"open('{mark}', 'w')\n")
    (own / "bindd.json").write_text('{"enabled": false}')
    for name in ("python3", "bindctl", "qstat"):
        (own / name).write_text(f"#!/bin/sh\n: >{mark}\n")
        (own / name).chmod(0o755)
    job = Job("report", "-v", f"PATH={own}:/usr/bin,PYTHONPATH={own},PYTHONHOME={own},"
              f"BINDD_SOCKET={own}/none,BINDD_CONFIG={own}/bindd.json", request="bunit=C")
    assert job.cpus() == {0, 1}
    job.finish()
    assert not mark.exists()


def test_the_helper_serves_nobody_outside_a_job(cluster):
    done = as_user("python3", "-Sc", "import socket; s = socket.socket(socket.AF_UNIX);"
                   "s.connect('/run/bindd-gridengine/helper.sock'); print(s.makefile().read())")
    assert json.loads(done.stdout) == {
        "code": 77, "error": "the caller is not part of a Grid Engine job"}
