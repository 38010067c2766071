"""`bindctl unit` binds a service where it is, and nothing takes a process out of a service."""

import os
import shutil
from pathlib import Path

import pytest

from node import (
    ALL_CPUS, UNIFIED, call, cpuset_path, ctl, run, status, systemctl)
from support.harness import PATIENCE, wait_until

UNITS = Path("/run/systemd/system")
NAME = "db.service"
on_v2 = pytest.mark.skipif(not UNIFIED, reason="systemd manages cpusets only on cgroup v2")


def show(key):
    return systemctl(f"show --value -p {key} {NAME}")


def main_pid():
    return int(show("MainPID"))


def reach(pid):
    os.sched_setaffinity(pid, ALL_CPUS)
    return os.sched_getaffinity(pid)


def assert_bound(pid, cpus):
    if not UNIFIED:
        wait_until(lambda: "grant-" in cpuset_path(pid))
    assert reach(pid) == cpus
    assert f"/system.slice/{NAME}\n" in Path(f"/proc/{pid}/cgroup").read_text()


@pytest.fixture
def service():
    def define(request, more=""):
        binds = f"ExecStartPre=+bindctl unit -deadline {PATIENCE} {request}" if request else ""
        # On a fast host, the tests start the unit more often than systemd allows by default.
        (UNITS / NAME).write_text(
            "[Unit]\nStartLimitIntervalSec=0\n"
            f"[Service]\nType=exec\nUser=alice\n{binds}\nExecStart=sleep inf\n{more}\n")
        systemctl("daemon-reload")

    # The link keeps the unit loaded while it is stopped, as being enabled does.
    wants = UNITS / "multi-user.target.wants"
    wants.mkdir(exist_ok=True)
    (wants / NAME).symlink_to(UNITS / NAME)
    yield define
    systemctl(f"stop {NAME}")
    wait_until(lambda: not status()["jobs"])
    assert not (UNITS / f"{NAME}.d").exists()
    shutil.rmtree(f"/run/systemd/system.control/{NAME}.d", ignore_errors=True)
    (wants / NAME).unlink()
    (UNITS / NAME).unlink()


def test_one_line_binds_a_service_until_it_stops(service):
    service("-cores 1 -allowed 4-7 -bmem local -env_file /run/db.env",
            "EnvironmentFile=-/run/db.env")
    systemctl(f"start {NAME}")
    pid = main_pid()
    assert_bound(pid, {4, 5})
    assert b"\0BINDD_CPUS=4-5\0" in Path(f"/proc/{pid}/environ").read_bytes()
    assert status(job=NAME)["enforcement"] == "cgroup"

    for command in ("daemon-reload", f"set-property --runtime {NAME} CPUWeight=50",
                    "restart bindd.service"):
        systemctl(command)
        assert_bound(pid, {4, 5})
        assert "Mems_allowed_list:\t2\n" in Path(f"/proc/{pid}/status").read_text(), command
    call("Resize", job=NAME, cores=2)
    systemctl(f"set-property --runtime {NAME} CPUWeight=60")
    assert_bound(pid, {4, 5, 6, 7})

    first = status(job=NAME)["grant"]
    systemctl(f"restart {NAME}")
    assert_bound(main_pid(), {4, 5})
    assert [held["grant"] > first for held in status()["jobs"]] == [True]

    systemctl(f"stop {NAME}")
    wait_until(lambda: status()["free"] == "0-7")
    # Nothing of the binding overrules the unit's next settings.
    service("", "AllowedCPUs=1")
    systemctl(f"start {NAME}")
    assert reach(main_pid()) == ({1} if UNIFIED else ALL_CPUS)


def test_a_service_that_changed_while_no_agent_ran_gets_its_new_request(service):
    service("-allowed 2-3")
    systemctl(f"start {NAME}")
    systemctl("stop bindd.service")
    service("-allowed 6-7")
    systemctl(f"restart {NAME}")
    pid = main_pid()
    assert_bound(pid, {6, 7})
    assert status()["free"] == "0-5"
    call("Release", job=NAME, force=True)
    assert status()["free"] == "0-7" and reach(pid) > {0, 1}
    assert show("AllowedCPUs") == ""


def test_a_service_that_stopped_while_no_agent_ran_holds_nothing(service):
    service("-allowed 2-3")
    systemctl(f"start {NAME}")
    systemctl("stop bindd.service")
    systemctl(f"stop {NAME}")
    assert status()["free"] == "0-7"
    assert show("AllowedCPUs") == ""


@on_v2
def test_a_bound_service_is_outside_the_fence(service, configure):
    service("-allowed 4-5")
    systemctl(f"start {NAME}")
    configure(fence=True, reserved_cpus="0-1")
    systemctl("daemon-reload")
    assert os.sched_getaffinity(1) == {0, 1}
    assert_bound(main_pid(), {4, 5})
    systemctl(f"restart {NAME}")
    assert_bound(main_pid(), {4, 5})


@on_v2
def test_a_service_can_have_a_shield(service):
    # A service beside this one may have AllowedCPUs= left from the fence, so it has its own slice.
    service("-bshield -allowed 6-7", "Slice=quiet.slice")
    for command in (f"start {NAME}", "daemon-reload", f"set-property --runtime {NAME} CPUWeight=50",
                    "restart bindd.service", f"restart {NAME}"):
        systemctl(command)
        status()
        assert os.sched_getaffinity(1) == ALL_CPUS - {6, 7}, command
    pid = main_pid()
    assert (reach(pid), cpuset_path(pid)) == ({6, 7}, f"/quiet.slice/{NAME}")
    systemctl(f"stop {NAME}")
    wait_until(lambda: os.sched_getaffinity(1) == ALL_CPUS and not status()["jobs"])
    assert Path("/sys/fs/cgroup/quiet.slice/cpuset.cpus.exclusive").read_text() == "\n"


def test_stopping_a_service_ends_the_jobs_that_it_runs():
    script = "sleep inf & echo $! >/run/child.pid; exec sleep inf"
    run("systemd-run", "--unit=runner", "bindctl", "run", "-job", "build", "--", "sh", "-c",
        script.replace("$", "$$"))
    written = Path("/run/child.pid")
    wait_until(lambda: written.exists() and written.read_text())
    child = int(written.read_text())
    written.unlink()
    call("Acquire", job="other")
    attached = call("Attach", job="other", pid=child)
    assert attached["enforcement"] == status(job="build")["enforcement"]
    assert attached["enforcement"] == ("affinity" if UNIFIED else "cgroup")
    assert os.sched_getaffinity(child) == {2, 3}
    assert "/system.slice/runner.service\n" in Path(f"/proc/{child}/cgroup").read_text()
    systemctl("stop runner.service")
    wait_until(lambda: not Path(f"/proc/{child}").exists())
    wait_until(lambda: status()["free"] == "0-1,4-7")


def test_unit_refuses_to_run_outside_a_service():
    assert "ExecStartPre" in ctl("unit", code=64)["error"]
    assert not status()["jobs"]


@on_v2
def test_mem_limits_a_service_and_never_raises_the_units_own_limit(service):
    def limits():
        cgroup = Path("/sys/fs/cgroup/system.slice", NAME)
        return [(cgroup / name).read_text().strip() for name in ("memory.max", "memory.swap.max")]

    service("-mem 64M", "MemoryMax=96M")
    systemctl(f"start {NAME}")
    assert limits() == [str(64 << 20), "0"] and not status(job=NAME).get("warnings")
    assert show("NeedDaemonReload") == "no"
    systemctl("daemon-reload")
    systemctl("restart bindd.service")
    assert limits() == [str(64 << 20), "0"]
    for asked, limit in ("128M", [str(96 << 20), "0"]), ("0", [str(96 << 20), "max"]):
        call("Resize", job=NAME, mem=asked)
        assert limits() == limit

    call("Resize", job=NAME, mem="32M")
    systemctl("stop bindd.service")
    systemctl(f"stop {NAME}")
    wait_until(lambda: not status()["jobs"])
    assert (show("MemoryMax"), show("MemorySwapMax")) == (str(96 << 20), "infinity")
    service("")
    systemctl(f"start {NAME}")
    assert limits() == ["max", "max"]
