"""Binds the calling process to CPUs, GPUs and memory of its own; see bindd-python(3).

    with bindd.bind(cores=4, gpus=1, wait=True) as binding:
        train(workers=len(binding.cpus))

bindctl finds the agent, asks for the grant and works out the variables. The process joins and
leaves the binding by calls of its own, because the agent restores only the process that calls.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import threading
import warnings
from dataclasses import dataclass
from typing import Any, Collection, Iterator, Mapping

__all__ = ["Binding", "Busy", "Denied", "Error", "InvalidRequest", "Never", "Refused",
           "Unreachable", "bind"]


class Error(Exception):
    """The process could not be bound, or could not be restored."""


class Refused(Error):
    """The request does not fit."""


class Busy(Refused):
    """The request does not fit now, or its wait has timed out."""


class Never(Refused):
    """The request would not fit even if no job held anything."""


class InvalidRequest(Error, ValueError):
    """An option is unknown, or has a wrong value."""


class Denied(Error):
    """The site does not let this user make the request."""


class Unreachable(Error):
    """No agent answers, or bindctl is not on the PATH."""


_ERRORS_BY_EXIT_CODE = {64: InvalidRequest, 65: Never, 69: Unreachable, 75: Busy, 77: Denied}


@dataclass(frozen=True)
class Binding:
    """What the process holds."""

    job: str
    cpus: frozenset[int]
    gpus: tuple[str, ...]
    mem_bytes: int


@contextlib.contextmanager
def bind(*, cores: int | str | None = None, gpus: int | str | None = None, mem: str | None = None,
         wait: bool = False, timeout: float | None = None, user: bool = False,
         **options: float | str | Collection[int | str] | None) -> Iterator[Binding]:
    """Binds every thread of this process and sets its variables, until the block ends.

    `user` means the caller's own agent, as `bindctl -user` does. `options` are further flags of a
    request, such as bunit="l3".
    """
    if "job" in options:
        raise InvalidRequest("job: bind() chooses the id, which is the binding's attribute job")
    if options.get("bmem") not in (None, "none", "local"):
        raise InvalidRequest("bmem: only bindctl run can set this memory policy")
    request = {"cores": cores, "bgpus": gpus, "mem": mem, "wait": wait, "timeout": timeout}
    job = _Job(user)
    with _only_this_thread(), job.held({**request, **options}) as binding:
        with _variables_set(job.variables()):
            yield binding


class _Job:
    def __init__(self, user: bool) -> None:
        self._user = user
        self._pid = os.getpid()
        self._id = f"python-{self._pid}-{os.urandom(3).hex()}"
        self._socket = ""

    @contextlib.contextmanager
    def held(self, request: Mapping[str, object]) -> Iterator[Binding]:
        flags = [_flag(name, value) for name, value in request.items() if value is not None]
        try:
            grant = json.loads(self._bindctl("acquire", f"-pid={self._pid}", *flags))
            self._socket = os.path.abspath(self.variables()["BINDD_SOCKET"])
        except BaseException as cause:
            # An interrupt may have come just after the grant.
            if not isinstance(cause, (Refused, InvalidRequest, Denied, Unreachable)):
                with contextlib.suppress(Error):
                    self._bindctl("release")
            raise
        try:
            if self._call("Acquire", run=True, join=True)["grant"] != grant["grant"]:
                raise Error(f"job {self._id} was released before the process could join it")
            yield Binding(self._id, _cpu_set(grant["cpus"]), tuple(grant.get("gpus", ())),
                          grant.get("mem_bytes", 0))
        finally:
            # A forked child that leaves the block must not end its parent's binding.
            if os.getpid() == self._pid:
                self._release()

    def variables(self) -> Any:
        """The variables that `bindctl run` would change, with None for each that it would unset."""
        return json.loads(self._bindctl("env", "-format=run"))

    def _release(self) -> None:
        if self._call("Release", force=True)["state"] == "lingering":
            warnings.warn(f"job {self._id} keeps its GPUs and memory until the processes that were "
                          "started in the block have ended", RuntimeWarning)

    def _bindctl(self, verb: str, *flags: str) -> bytes:
        command = ["bindctl", verb, "-json", f"-user={self._user}", f"-job={self._id}", *flags]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        except FileNotFoundError:
            raise Unreachable("bindctl is not on the PATH") from None
        if done.returncode == 0:
            return done.stdout
        failure = json.loads(done.stdout or "{}")
        raise _ERRORS_BY_EXIT_CODE.get(done.returncode, Error)(
            failure.get("reason") or failure.get("error") or f"{command} gave {done.returncode}")

    def _call(self, method: str, **parameters: object) -> Any:
        call = {"method": f"io.bindd.Agent.{method}", "parameters": dict(parameters, job=self._id)}
        reply = self._send(call)
        if reply is None:
            self._bindctl("history")  # waits for an agent that restarts, or starts the user's own
            reply = self._send(call)
        if reply is None:
            raise Unreachable(f"the agent at {self._socket} does not answer")
        answer = reply["parameters"]
        if "error" in reply:
            raise Error(answer.get("reason") or answer.get("error") or reply["error"])
        return answer

    def _send(self, call: Mapping[str, object]) -> Any:
        """The reply, or None if the connection failed."""
        reply = b""
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as agent:
            agent.settimeout(None)  # whatever default the program has set
            agent.connect(self._socket)
            agent.sendall(json.dumps(call).encode() + b"\0", socket.MSG_NOSIGNAL)
            while not reply.endswith(b"\0") and (block := agent.recv(1 << 16)):
                reply += block
        return json.loads(reply[:-1]) if reply.endswith(b"\0") else None


def _flag(name: str, value: object) -> str:
    if isinstance(value, (list, tuple, set, frozenset, range)):
        value = ",".join(map(str, value))
    elif isinstance(value, float):
        value = f"{value:f}".rstrip("0").rstrip(".")  # str() may give an exponent
    if "\0" in str(value):
        raise InvalidRequest(f"{name}: the value has a NUL character")
    return f"-{name}={value}"


def _cpu_set(cpu_list: str) -> frozenset[int]:
    ranges = (piece.split("-") for piece in cpu_list.split(",") if piece)
    return frozenset(cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1))


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def _variables_set(values: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    try:
        _set_variables(values)
        yield
    finally:
        _set_variables(before)


# By process id, since a forked child does not inherit the thread that held its parent's lock.
_locks: dict[int, threading.RLock] = {}


@contextlib.contextmanager
def _only_this_thread() -> Iterator[None]:
    lock = _locks.setdefault(os.getpid(), threading.RLock())
    if not lock.acquire(blocking=False):
        raise Error("another thread is inside bind(), and a binding has the whole process")
    try:
        yield
    finally:
        lock.release()
