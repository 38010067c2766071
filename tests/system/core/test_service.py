"""The agent as a systemd service."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from node import (
    BUSY, CONFIG, NEVER, STATE, agent_pid, cpuset_path, ctl, job, journal, run, status, systemctl)
from support.harness import wait_until


def test_exposure_is_at_most_4():
    run("systemd-analyze", "security", "--threshold=40", "bindd.service")


def test_jobs_outlive_reload_restart_stop_and_kill():
    running = job("-job steady -allowed 2-5 -bamount 2")
    before, home = status(job="steady"), cpuset_path(running.pid)
    assert "bindd.service" not in home
    for command in ("daemon-reload", "restart bindd.service", "stop bindd.service",
                    "kill -s KILL bindd.service"):
        systemctl(command)
        assert running.answers(), command
        assert (cpuset_path(running.pid), running.reach()) == (home, {2, 3, 4, 5}), command
        assert status(job="steady") == before, command
    running.end()
    wait_until(lambda: status()["free"] == "0-7")


def test_the_socket_starts_the_service_which_reports_its_status():
    systemctl("stop bindd.service")
    assert (STATE / "bindd.sock").is_socket()
    assert ctl("acquire -job first")["cpus"] == "0-1"
    wait_until(lambda: systemctl("show --value -p ActiveState bindd.service") == "active")
    assert systemctl("show --value -p StatusText bindd.service")


def test_clients_that_arrive_during_a_restart_succeed(drop_in):
    gate = STATE / "gate"
    gate.touch()
    drop_in(f"ExecStartPre=/bin/sh -c 'until [ -e {gate} ]; do sleep 0.2; done'")
    gate.unlink()
    systemctl("restart --no-block bindd.service")
    wait_until(lambda: systemctl("show --value -p SubState bindd.service") == "start-pre")
    clients = [subprocess.Popen(f"bindctl acquire -json -deadline 120 -job c{n}".split(),
                                stdout=subprocess.PIPE) for n in range(4)]
    # Each connection that waits to be accepted has a line here, beside the listener's.
    wait_until(lambda: Path("/proc/net/unix").read_text().count("bindd.sock") >= 5)
    gate.touch()
    granted = {json.loads(client.communicate()[0])["cpus"] for client in clients}
    assert granted == {"0-1", "2-3", "4-5", "6-7"}


def test_no_run_of_crashes_strands_the_node():
    ctl("acquire -job kept")
    for _ in range(6):  # systemd's default gives up after five.
        victim = agent_pid()
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: agent_pid() not in (0, victim))
    assert status(job="kept")["cpus"] == "0-1"


def test_reload_applies_a_good_file_and_fails_on_a_bad_one(configure):
    CONFIG.write_text('{"reserved_cpus": "0"}')
    systemctl("reload bindd.service")
    wait_until(lambda: status()["withheld"] == "0-1")
    CONFIG.write_text('{"reserved_cpu": "2"}')
    run("systemctl", "reload", "bindd.service", code=1)
    assert status()["withheld"] == "0-1"
    wait_until(lambda: any("reserved_cpus" in line and str(CONFIG) in line for line in journal()))


def test_each_decision_is_one_journal_line():
    ctl("acquire -job logged-a -uid 1001 -bunit S -bamount 2")
    ctl("acquire -job logged-b -uid 1002", code=BUSY)
    ctl("release -job logged-a")

    def lines():
        return [line for line in journal() if "logged-" in line]

    wait_until(lambda: len(lines()) >= 3)
    grant, refusal, release = lines()
    assert all(word in line for word in ("logged-a", "1001", "0-7") for line in (grant, release))
    assert all(word in refusal for word in ("logged-b", "1002", "busy"))


def test_a_watchdog_replaces_a_stuck_agent(drop_in):
    drop_in("WatchdogSec=10\nWatchdogSignal=KILL")
    running, stuck = job("-job watched"), agent_pid()

    def last_ping():
        return systemctl("show --value -p WatchdogTimestampMonotonic bindd.service")

    first = last_ping()
    wait_until(lambda: last_ping() != first)
    assert agent_pid() == stuck
    os.kill(stuck, signal.SIGSTOP)
    assert status(job="watched")["cpus"] == "0-1"
    assert agent_pid() != stuck and running.answers()


def test_an_agent_pinned_to_cpu_0_manages_every_cpu(drop_in):
    drop_in("CPUAffinity=0")
    assert status()["free"] == "0-7"
    assert job("-bunit S -allowed 4-7").mask() == {4, 5, 6, 7}
    assert job("-bunit S").mask() == {0, 1, 2, 3}


def test_a_verifier_runs_inside_the_sandbox(configure):
    verifier = Path("/usr/local/bin/site-verifier")
    verifier.write_text("#!/bin/sh\ncat >/tmp/request &&\n"
                        """echo '{"action": "reject", "message": "not on Fridays"}'\n""")
    verifier.chmod(0o755)
    configure(verifier=str(verifier))
    assert "not on Fridays" in ctl("acquire -job vetted", code=NEVER)["reason"]


def test_reservations_outlive_the_state_in_run():
    ctl("acquire -job passing")
    made = ctl("reserve -job upkeep -from +1h -until +2h -bunit S -allowed 4-7")
    systemctl("stop bindd.socket bindd.service")
    shutil.rmtree(STATE)
    systemctl("start bindd.socket")
    after = status()
    assert after["jobs"] == []
    assert [(kept["job"], kept["cpus"], kept["from"]) for kept in after["reservations"]] == [
        ("upkeep", "4-7", made["from"])]
