"""With `gpu_fence` on, a process needs a grant to open a GPU."""

import os
import signal

from cards import ALICE, ALL, LOGIN, Shell, job, load_driver, service_opens
from node import agent_pid, configure, run, status, systemctl
from support.harness import wait_until


def test_logins_and_services_need_a_grant():
    # As at a boot, the driver comes after the agent.
    run("modprobe", "-r", "virtio-gpu")
    configure(allow_users=True, gpu_fence=True)
    assert "no GPU has a device" in status()["warnings"][0]
    load_driver()
    login = Shell(*LOGIN, *ALICE)
    wait_until(login.is_shut_out)
    assert status()["warnings"] == []
    assert service_opens("-pUser=bob", "-pProtectClock=yes", "-pDeviceAllow=char-drm") == []
    assert Shell(*LOGIN).opens() == ALL

    holder = job("-bgpus 1 -bunit T", *LOGIN, *ALICE, "env", "ROCR_VISIBLE_DEVICES=2")
    assert holder.opens() == holder.child_opens("-bunit T") == [2]
    assert login.opens() == login.child_opens("-bunit T") == []
    assert login.child_opens("-bgpus 1 -bamount 0") == [0]
    wait_until(login.is_shut_out)

    configure(allow_users=True, gpu_fence=True, reserved_gpus="gpu:1")
    assert login.opens() == [1] and holder.opens() == [2]
    configure(allow_users=True)
    assert login.opens() == ALL and holder.opens() == [2]


def test_the_fence_outlasts_a_kill_and_a_restart_but_not_a_stop():
    configure(allow_users=True, gpu_fence=True)
    login, holder = Shell(*LOGIN, *ALICE), job("-bgpus 1 -bunit T", *LOGIN, *ALICE)
    killed = agent_pid()
    os.kill(killed, signal.SIGKILL)
    assert (login.opens(), holder.opens()) == ([], [0])
    wait_until(lambda: agent_pid() not in (0, killed) and status())

    # This shell would get in at any moment at which the fence is down.
    login.popen.stdin.write(b"until true <>/dev/dri/renderD129 || [ -e /run/restarted ]; do "
                            b"sleep 0.05; done 2>/dev/null; ls /run/restarted 2>&1\n")
    systemctl("restart bindd.service")
    open("/run/restarted", "w").close()
    assert login.popen.stdout.readline() == b"/run/restarted\n"
    os.unlink("/run/restarted")
    assert (login.opens(), holder.opens()) == ([], [0])

    systemctl("stop bindd.socket bindd.service")
    assert (login.opens(), holder.opens()) == (ALL, [0])
    systemctl("start bindd.service")
    assert (login.opens(), holder.opens()) == ([], [0])
