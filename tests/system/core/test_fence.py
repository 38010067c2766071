"""With `fence` on, services and logins stay on reserved_cpus, and jobs go where they did."""

import os

from node import ALL_CPUS, UNIFIED, Process, job, journal, run, systemctl
from support.harness import wait_until


def in_scope(*options):
    return Process("systemd-run", "--quiet", "--scope", *options, "cat")


def main_mask(unit):
    return os.sched_getaffinity(int(systemctl(f"show --value -p MainPID {unit}")))


if UNIFIED:
    def test_the_fence_goes_up_and_comes_down(configure):
        login, scheduled = in_scope("--slice=user.slice"), in_scope("--slice=system.slice")
        run("systemd-run", "--unit=nested", "--slice=system-nested.slice", "sleep", "inf")

        def masks():
            return [os.sched_getaffinity(1), main_mask("dbus.service"), main_mask("nested.service"),
                    login.mask()]

        configure(fence=True, reserved_cpus="0-1")
        wait_until(lambda: masks() == [{0, 1}] * 4)
        assert login.reach() == {0, 1}
        assert scheduled.mask() == ALL_CPUS
        assert job("-bunit S -allowed 4-7").reach() == {4, 5, 6, 7}

        configure(fence=True, reserved_cpus="2-3")
        wait_until(lambda: main_mask("dbus.service") == main_mask("nested.service") == {2, 3})

        configure(fence=False, reserved_cpus="0-1")
        wait_until(lambda: masks() == [ALL_CPUS] * 4)
        systemctl("stop nested.service")
else:
    def test_the_fence_says_that_it_needs_cgroup_v2(configure):
        configure(fence=True, reserved_cpus="0-1")
        wait_until(lambda: any("fence" in line and "v2" in line for line in journal()))
        assert main_mask("dbus.service") == ALL_CPUS
