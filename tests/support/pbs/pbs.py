"""A stand-in for the `pbs` module and for pbs_python, with the quirks of the real ones.

usage: pbs.py HOOK, with the event as JSON on standard input. It prints what the hook did.
"""

import json
import os
import re
import sys
import types

EVENTS = ("EXECJOB_BEGIN", "EXECJOB_LAUNCH", "EXECJOB_ATTACH", "EXECJOB_END", "EXECJOB_ABORT",
          "EXECJOB_POSTSUSPEND", "EXECJOB_PRERESUME", "EXECHOST_PERIODIC", "EXECHOST_STARTUP",
          "QUEUEJOB")
globals().update({name: 1 << bit for bit, name in enumerate(EVENTS)})
LOG_WARNING = 4
BUILT_IN = ("walltime", "select", "place", "nodes", "ncpus", "mpiprocs", "mem", "host", "vnode")

_given = json.load(sys.stdin)
_did = {"accepted": True, "log": []}


class _Attribute:
    """Most attributes are objects that only print as text."""

    def __init__(self, text):
        self._text = text

    def __str__(self):
        return self._text


class duration(int):
    def __str__(self):
        return f"{self // 3600:02}:{self // 60 % 60:02}:{self % 60:02}"


class hold_types(_Attribute):
    pass


class select(_Attribute):
    pass


class _Resources(dict):
    """Only resources that the server knows exist, and those that are not set are None."""

    def __missing__(self, name):
        self._check(name)

    def __setitem__(self, name, value):
        self._check(name)
        super().__setitem__(name, value)

    @staticmethod
    def _check(name):
        if name not in BUILT_IN and name not in _given["resources"]:
            raise KeyError(f"resource attribute '{name}' not found")


class _Job:
    def __init__(self, job):
        self.id, self.euser = job["id"], job["euser"]
        self.run_count, self.substate = job["run_count"], job["substate"]
        for name in ("exec_host2", "exec_vnode", "schedselect", "queue"):
            setattr(self, name, _Attribute(job[name]))
        self.Hold_Types = None
        self.Variable_List = {}
        self.resources_used = _Resources()
        self.Resource_List = _Resources()
        if "m" in _given["resources"]["binding"] and job["binding"] is not None:
            self.Resource_List["binding"] = job["binding"]
        if job["walltime"]:
            self.Resource_List["walltime"] = duration(job["walltime"])

    def rerun(self):
        # OpenPBS 23.06 would then run the job again each time that it had finished.
        if _given["type"] == "execjob_begin":
            print("rerun() at execjob_begin", file=sys.stderr, flush=True)
            os._exit(1)  # which no hook can catch
        _did["rerun"] = True

    def delete(self):
        _did["delete"] = True


class _Event:
    """It has only the members of its type: exechost_startup, for one, has no job list."""

    def __init__(self):
        self.type = globals()[_given["type"].upper()]
        if "job" in _given:
            self.job = _Job(_given["job"])
        if "submitted" in _given:
            self.job = types.SimpleNamespace(queue=_given["queue"],
                                             Resource_List=_Resources(_given["submitted"]))
        if "jobs" in _given:
            self.job_list = {job["id"]: _Job(job) for job in _given["jobs"]}
        for name in ("pid", "env", "progname", "argv"):
            if name in _given:
                setattr(self, name, _given[name])
        self.vnode_list = {_given["host"]: types.SimpleNamespace(resources_available=_Resources())}

    def accept(self):
        raise SystemExit("0")

    def reject(self, message):
        _did.update(accepted=False, message=message)
        raise SystemExit("255")


def event():
    return _event


def server():
    def owner(**members):
        return types.SimpleNamespace(**{"default_chunk": _Resources(ncpus=1),
                                        "resources_default": _Resources(ncpus=1), **members})

    vnodes = [types.SimpleNamespace(name=name, queue=resources.get("queue"),
                                    resources_available=_Resources(resources, host=name))
              for name, resources in _given["vnodes"].items()]
    queue = owner(default_chunk=_Resources(_given["default_chunk"]))
    return owner(default_queue="workq", vnodes=lambda: iter(vnodes), queue=lambda _: queue)


def get_local_nodename():
    return _given["host"]


def get_pbs_conf():
    return {"PBS_HOME": _given["home"]}


def logmsg(_level, message):
    """It fails, as that of OpenPBS 23.06 does under Python 3.10 and later."""
    _did["log"].append(message)
    raise SystemError("PY_SSIZE_T_CLEAN macro must be defined for '#' formats")


def _as_sent(variables):
    """They travel as one list, in which a bare comma ends a value."""
    return {name: re.split(r"(?<!\\),", value)[0].replace("\\,", ",")
            for name, value in variables.items()}


def _run(hook):
    sys.modules["pbs"] = sys.modules[__name__]
    try:
        with open(hook) as source:
            exec(compile(source.read(), hook, "exec"), {"__name__": "__main__"})
    except SystemExit:
        pass
    if "submitted" in _given:
        _did["resources"] = {name: str(value) for name, value in _event.job.Resource_List.items()}
    elif hasattr(_event, "job"):
        _did["run_count"] = _event.job.run_count
        _did["used"] = _event.job.resources_used
        _did["variables"] = _as_sent(_event.job.Variable_List)
        _did["hold"] = _event.job.Hold_Types and str(_event.job.Hold_Types)
    if hasattr(_event, "env"):
        _did["env"] = _as_sent(_event.env)
        _did.update(progname=_event.progname, argv=_event.argv)
    _did["available"] = _event.vnode_list[_given["host"]].resources_available
    print(json.dumps(_did))


_event = _Event()
_run(sys.argv[1])
