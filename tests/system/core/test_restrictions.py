"""No restriction of a cgroup is lost by a move, with systemd's settings and the agent's unit."""

import json
import os
import stat
from pathlib import Path

import pytest

from node import CGROUPS, UNIFIED, Process, cpuset_path, ctl, run, systemctl
from support.harness import PATIENCE

LOGIN = ["systemd-run", "--quiet", "--scope", "--slice=user.slice"]
ALICE = ["setpriv", "--reuid=alice", "--regid=alice", "--clear-groups"]
on_v2 = pytest.mark.skipif(not UNIFIED, reason="on v1 a move concerns only the cpuset")


@pytest.fixture
def restrict_logins(configure):
    configure(allow_users=True)
    yield lambda setting: systemctl(f"set-property --runtime user.slice {setting}")
    systemctl("set-property --runtime user.slice DevicePolicy=auto MemoryMax=infinity")


@pytest.fixture
def device():
    """Everybody may open it, but it is not among the few that DevicePolicy=closed allows."""
    path = Path("/dev/bindd-test")
    os.mknod(path, stat.S_IFCHR, os.stat("/dev/kmsg").st_rdev)
    path.chmod(0o666)
    yield path
    path.unlink()


def open_from_a_job(device, become):
    """The job's enforcement, and what it says of the device and of its CPUs."""
    script = f"(true >>{device} && echo opened || echo denied); nproc"
    grant, *said = run(*LOGIN, *become, "bindctl", "run", "-json", "-bunit", "T",
                       "-deadline", PATIENCE, "--", "sh", "-c", script).splitlines()
    return json.loads(grant)["enforcement"], *said


@pytest.mark.parametrize("become", [ALICE, []], ids=["alice", "root"])
def test_a_denied_device_stays_denied(restrict_logins, device, become):
    assert open_from_a_job(device, become) == ("cgroup", "opened", "1")
    restrict_logins("DevicePolicy=closed")
    assert open_from_a_job(device, become) == ("affinity" if UNIFIED else "cgroup", "denied", "1")


@on_v2
def test_not_even_root_lifts_a_memory_limit(restrict_logins):
    restrict_logins("MemoryMax=1G")
    task = Process(*LOGIN, "cat")
    ctl("acquire -job a")
    grant = ctl(f"attach -job a -pid {task.pid}")
    assert grant["enforcement"] == "affinity" and "memory.max" in grant["warnings"][0]
    assert cpuset_path(task.pid).startswith("/user.slice/") and task.mask() == {0, 1}


@on_v2
def test_a_task_limit_goes_along_or_keeps_the_process_where_it_is():
    first, looser, tighter = (Process(*LOGIN, f"-pTasksMax={most}", "cat") for most in (50, 60, 40))
    ctl("acquire -job a")
    for task in (first, looser, tighter):
        ctl(f"attach -job a -pid {task.pid}")
    assert cpuset_path(looser.pid) == cpuset_path(first.pid)
    assert Path(f"{CGROUPS}{cpuset_path(first.pid)}/pids.max").read_text() == "50\n"
    assert cpuset_path(tighter.pid).startswith("/user.slice/") and tighter.mask() == {0, 1}


@on_v2
def test_an_agent_that_may_not_list_bpf_programs_moves_nobody(drop_in):
    drop_in("SystemCallFilter=~bpf")
    task = Process(*LOGIN, "cat")
    ctl("acquire -job a")
    grant = ctl(f"attach -job a -pid {task.pid}")
    assert grant["enforcement"] == "affinity" and "bpf system call" in grant["warnings"][0]
