"""A move on cgroup v1 lifts no other controller's restriction. tests/system/core has cgroup v2."""

import json
import os
from pathlib import Path

import pytest

from support.harness import CPUSET_V1, needs_root, require

DEVICES = Path("/sys/fs/cgroup/devices")


@pytest.mark.skipif(not CPUSET_V1.exists(), reason="cgroup v2 has no devices controller")
def test_a_denied_device_stays_denied_in_a_jobs_cpuset(sandbox):
    needs_root()
    require(os.access(DEVICES, os.W_OK), "needs the devices controller")
    agent = sandbox.agent(enforce="cgroup")
    login = DEVICES / sandbox.directory.name
    login.mkdir()
    sandbox.cgroups.append(login)

    def open_from_a_job():
        script = (f"echo $$ >{login}/cgroup.procs; exec bindctl run -json -bunit T -- "
                  "sh -c 'true </dev/zero && echo opened || echo denied'")
        grant, said = sandbox.run(["sh", "-c", script], env=agent.variables).stdout.splitlines()
        return json.loads(grant)["enforcement"], said

    assert open_from_a_job() == ("cgroup", "opened")
    (login / "devices.deny").write_text("c 1:5 rwm")
    assert open_from_a_job() == ("cgroup", "denied")
