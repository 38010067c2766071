import shutil
from pathlib import Path

import pytest

import node
from support.harness import wait_until


@pytest.fixture(autouse=True)
def idle_node():
    yield
    node.clear_jobs()


@pytest.fixture
def configure():
    yield node.configure
    node.configure()


@pytest.fixture
def hotplug():
    yield
    node.set_smt("on")
    node.set_online(node.ALL_CPUS - {0}, True)
    wait_until(lambda: not node.status()["withheld"])


@pytest.fixture
def drop_in():
    """Restarts the agent with more lines in its unit's [Service] section."""
    folder = Path("/run/systemd/system/bindd.service.d")

    def restart():
        node.systemctl("daemon-reload")
        node.systemctl("restart bindd.service")

    def add(lines):
        folder.mkdir(exist_ok=True)
        (folder / "test.conf").write_text(f"[Service]\n{lines}\n")
        restart()

    yield add
    shutil.rmtree(folder)
    restart()


@pytest.fixture
def scheduler_job():
    """Starts processes in a job's cgroup, as a scheduler that tracks them there does."""
    def start(user=None):
        process = node.Process("cat", user=user)
        (folder / "step/cgroup.procs").write_text(str(process.pid))
        return process

    if node.UNIFIED:
        node.run("systemd-run", "--unit=scheduler", "-pDelegate=yes", "-pType=exec", "sleep", "inf")
        top = node.CGROUPS / "system.slice/scheduler.service"
        (top / "daemon").mkdir()
        (top / "daemon/cgroup.procs").write_text((top / "cgroup.procs").read_text())
    else:
        top = node.CGROUPS / "cpuset/scheduler"
    folder = start.folder = top / "job_1"
    for level in (top, folder, folder / "step"):
        level.mkdir(exist_ok=True)
        if not node.UNIFIED:
            (level / "cpuset.cpus").write_text("0-7")
            (level / "cpuset.mems").write_text("0-3")
        elif level.name != "step":
            (level / "cgroup.subtree_control").write_text("+cpuset")
    yield start
    node.clear_jobs()
    if node.UNIFIED:
        node.systemctl("stop scheduler.service")
    else:
        for level in (folder / "step", folder, top):
            level.rmdir()
