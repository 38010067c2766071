#!/usr/bin/env -S -i /usr/bin/python3 -BS
"""Binds a `qrsh -inherit` task, for which Grid Engine runs nothing as root.

systemd starts it as root for each connection, with the socket as standard input. It reads nothing
from there: the kernel says who called, and the caller's shepherd says which job that is and how
many slots it has here. The answer is one JSON object.
"""

import json
import os
import socket
import struct
import sys
from typing import Any, Dict

from bindd_adapter import Fault
from bindd_shepherd import Shepherd

CREDENTIALS = struct.Struct("iII")  # struct ucred


def calling_shepherd(connection: socket.socket) -> Shepherd:
    pid, uid, _ = CREDENTIALS.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
    shepherd = Shepherd.above(pid)
    if uid != shepherd.uid:
        raise Fault(f"the caller does not own job {shepherd.job_id}")
    return shepherd


def answer(connection: socket.socket) -> Dict[str, Any]:
    try:
        shepherd = calling_shepherd(connection)
    except (Fault, OSError, KeyError) as error:
        return {"code": os.EX_NOPERM, "error": str(error)}
    # No epilog runs on a job's other hosts, so there the binding ends with its last task.
    return shepherd.decide("task", no_requeue=True, ends_with_tasks=True)._asdict()


if __name__ == "__main__":
    with socket.socket(fileno=sys.stdin.fileno()) as peer:
        peer.sendall(json.dumps(answer(peer)).encode())
