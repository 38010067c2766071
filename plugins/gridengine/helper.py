#!/usr/bin/env -S -i /usr/bin/python3 -BS
"""Binds a `qrsh -inherit` task, for which Grid Engine runs nothing as root.

systemd starts it as root for each connection, with the socket as standard input. It reads nothing
from there: the kernel says who called, and the caller's shepherd says which job that is and how
many slots it has here. The answer is one JSON object.
"""

import json
import socket
import struct
import sys

import bindd_adapter as adapter
from bindd_adapter import Agent, Answer, Failure
from bindd_shepherd import SOURCE, Shepherd

CREDENTIALS = struct.Struct("iII")  # struct ucred


def calling_shepherd(connection: socket.socket) -> Shepherd:
    pid, uid, _ = CREDENTIALS.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
    shepherd = Shepherd.above(pid)
    if uid != shepherd.uid:
        raise Failure(adapter.NOT_PERMITTED, f"the caller does not own job {shepherd.job_id}")
    return shepherd


def bind(agent: Agent, shepherd: Shepherd) -> Answer:
    attach = [*agent.naming(shepherd.job_id), f"-pid={shepherd.pid}"]
    try:
        return agent.call("attach", *attach)
    except Failure as failure:
        if failure.code != adapter.NOT_FOUND:
            raise
    # No epilog runs on a job's other hosts. So the first task there makes the binding with `run`,
    # which ends with its last process: the shepherd of the last task.
    return agent.acquire(shepherd.job(agent.timeout), "--", adapter.BINDCTL,
                         *agent.command("attach", *attach), verb="run")


def answer(connection: socket.socket) -> Answer:
    try:
        shepherd = calling_shepherd(connection)
        agent = Agent(SOURCE)
        grant = bind(agent, shepherd)
        return {"summary": adapter.summary(grant), "variables": agent.environment(shepherd.job_id)}
    except Exception as error:
        failure = adapter.as_failure(error)
        return {"code": failure.code, "error": str(failure)}


if __name__ == "__main__":
    with socket.socket(fileno=sys.stdin.fileno()) as peer:
        peer.sendall(json.dumps(answer(peer)).encode())
