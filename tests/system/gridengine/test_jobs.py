"""Jobs report, from inside, the CPUs that the kernel lets them use."""

import os
import re
import signal
import time

from cluster import ALL_CPUS, LIBEXEC, WORK, Job, as_user, guide_commands, sh, wait_for
from support.harness import cpu_set

CORES = [{0, 1}, {2, 3}, {4, 5}, {6, 7}]


def test_serial_and_array_jobs_fill_the_host_with_disjoint_cores(cluster):
    asking = Job("taskset -pc 0-7 $$ >/dev/null; report; echo said=$BINDD_CPUS; hold",
                 request="bunit=C;bamount=1")
    array = Job("report; hold", "-t", "1-2", request="bunit=C")
    silent = Job("report; hold")
    seen = [asking.cpus(), array.cpus(1), array.cpus(2), silent.cpus()]
    assert sorted(seen, key=min) == CORES
    assert cpu_set(asking.value("said")) == asking.cpus()
    assert re.search(r"bindd: node1: \S*bunit=C \S*ctt\S* CPUs", asking.output())
    assert {binding["job"] for binding in cluster.bindings()} == {
        f"{asking.id}.1", f"{array.id}.1", f"{array.id}.2", f"{silent.id}.1"}


def test_each_host_of_a_parallel_job_resolves_its_own_share(cluster):
    task = WORK / "task"
    task.write_text(Job.PRELUDE + 'echo "$1=$(report) $BINDD_CPUS $SGE_BINDING_CPUSET"; hold\n')
    job = Job(f"""qrsh -inherit -V node1 sh {task} first &
                  qrsh -inherit -V node2 sh {task} second &
                  qrsh -inherit -V node2 sh {task} third &
                  wait""",
              "-pe", "mpi", "4", "-masterq", "all.q@node1",
              "-v", "BINDD_CPUS=7,BINDD_JOB=stale,SGE_BINDING_CPUSET=0x80,NSLOTS=1",
              request="bunit=C", host=None)
    assert job.value("first") == "cpus=0-3 0-3 0x0000000f"
    assert job.value("second") == job.value("third") == "cpus=4-7 4-7 0x000000f0"
    assert "bindd: node2: " in job.output()
    assert [binding["slots"] for binding in cluster.bindings("node2")] == [["4-5", "6-7"]]
    job.finish()


def test_binstance_pe_fills_the_host_file_and_leaves_the_job_unbound(cluster):
    job = Job('report; echo "line=$(cat $PE_HOSTFILE)"', "-pe", "mpi", "3", request="binstance=pe")
    assert job.value("line") == "node1 3 all.q@node1 0:0,0:1,1:0"
    assert job.cpus() == ALL_CPUS


def test_a_host_whose_sensor_says_that_it_is_full_is_skipped(cluster):
    with cluster.node1_filled("0-7", bindd_free_c="0"):
        # The soft request would send the job to node1 if that had room.
        job = Job("report", "-l", "bindd_free_c=1", "-soft", "-l", "hostname=node1", "-hard",
                  request="bunit=C", host=None)
        assert job.cpus() == {4, 5}
        assert "node1" not in job.output()


def test_the_guides_first_job_is_bound(cluster):
    done = as_user("sh", "-ec", guide_commands("A first job"))
    assert re.search(r"^Cpus_allowed_list:\s0-1$", done.stdout, re.M), done


def test_the_time_limit_reservation_and_memory_policy_reach_the_agent(cluster):
    sh("qconf -au alice arusers")
    granted = as_user("qrsub", "-d", "3600", "-q", "all.q@node1")
    assert granted.returncode == 0, granted
    reservation = re.search(r"\d+", granted.stdout)[0]
    sh(f"bindctl reserve -job ar{reservation} -from now -until +1h -users alice -allowed 6-7")
    try:
        job = Job("report; echo policy=$(head -1 /proc/self/numa_maps); hold",
                  "-ar", reservation, "-l", "h_rt=0:20:0", request="bmem=preferred", host=None)
        assert job.cpus() == {6, 7}
        assert " prefer:3 " in job.value("policy")
        [binding] = cluster.bindings()
        assert binding["parent"] == f"ar{reservation}"
        assert 900 < binding["ends"] - time.time() <= 1200
        job.finish()
    finally:
        sh(f"bindctl release -job ar{reservation}; qrdel {reservation}")


def test_grid_engines_own_binding_is_recorded_and_not_fought(cluster):
    job = Job("report; hold", "-binding", "explicit:1,0")
    assert job.cpus() == {4, 5}
    assert [binding["cpus"] for binding in cluster.bindings()] == ["4-5"]


def test_the_starter_starts_jobs_as_grid_engine_would(cluster):
    script = Job('echo "shell=$(tr "\\0" " " </proc/$$/cmdline)"; echo "function=$(greet)"',
                 "-S", "/bin/bash", "-v", "BASH_FUNC_greet%%=() { echo hello; }")
    binary = Job(None, "-b", "y", "echo", "expanded=$JOB_ID")
    bare = Job(None, "-b", "y", "-shell", "no", "echo", "kept=$JOB_ID  *")
    terminal = Job("report", "-pty", "y")  # its prolog gets a terminal too, as that of qrsh does
    assert terminal.cpus() in CORES
    assert script.value("shell").startswith("-bash ")
    assert script.value("function") == "hello"
    assert binary.value("expanded") == binary.id
    assert bare.value("kept") == "$JOB_ID  *"


def test_nothing_is_held_after_the_shepherd_is_killed(cluster):
    job = Job("echo pids=$PPID $$; exec sleep 600", request="bunit=C")
    for pid in job.value("pids").split():
        os.kill(int(pid), signal.SIGKILL)
    wait_for(lambda: not cluster.bindings(), "the binding to end")
    wait_for(lambda: "r" not in job.states(), "Grid Engine to notice")
    sh("qmod -c all.q || true")  # Grid Engine may blame the host for a lost shepherd


def test_setting_up_again_changes_nothing(cluster):
    show = "qconf -sconf; qconf -sq all.q; qconf -sc"
    before = sh(show)
    sh(f"{LIBEXEC}/gridengine-setup all.q")
    assert sh(show) == before


def test_the_doctor_finds_the_guides_set_up_sound(cluster):
    assert re.search(r"^ok +gridengine ", sh("bindctl doctor || true"), re.M)
