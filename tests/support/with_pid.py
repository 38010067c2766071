"""Usage: with_pid.py PID COMMAND...

Runs the command as a child that has this pid, which must be free. Needs root.
"""

import ctypes
import os
import signal
import sys

SYS_CLONE3 = 435


class CloneArguments(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in (
        "flags", "pidfd", "child_tid", "parent_tid", "exit_signal", "stack", "stack_size", "tls",
        "set_tid", "set_tid_size")]


def fork_as(pid):
    """Setting ns_last_pid instead would offer the pid to whoever forks next, a kworker too."""
    wanted = ctypes.c_int(pid)
    arguments = CloneArguments(exit_signal=signal.SIGCHLD, set_tid=ctypes.addressof(wanted),
                               set_tid_size=1)
    child = ctypes.PyDLL(None, use_errno=True).syscall(
        ctypes.c_long(SYS_CLONE3), ctypes.byref(arguments),
        ctypes.c_size_t(ctypes.sizeof(arguments)))
    if child < 0:
        sys.exit(f"cannot have pid {pid}: {os.strerror(ctypes.get_errno())}")
    return child


if __name__ == "__main__":
    if fork_as(int(sys.argv[1])) == 0:
        os.execvp(sys.argv[2], sys.argv[2:])
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
