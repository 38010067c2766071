"""Sending a job to a host where it fits, as PBS and Grid Engine both do it.

Each host publishes `bindctl fit` as resources. At submission, `bindctl needs` sizes the job and
gives its requirement on those. PBS embeds Python 3.6, so nothing newer is used here.
"""

import os
import re
import time
from collections import Counter
from typing import Any, Callable, Dict, Hashable, List, NamedTuple, Optional, Tuple

import bindd_adapter as adapter
from bindd_adapter import Fault, Verdict

# Those that have a resource: setup.qmgr and gridengine-setup create the same.
MEASURES = ("T C Y X S N ET E EY EX ES EN T_in_X T_in_N T_in_S C_in_X C_in_N C_in_S "
            "E_in_X E_in_N E_in_S X_in_N X_in_S").split()
# The idle host, with the CPUs that the scheduler counts for one unit: C=16x1/X=2x8.
IDLE = "bindd_idle"
IDLE_FORM = r"\w+=[0-9]+x[0-9]+(/\w+=[0-9]+x[0-9]+)*"

# PBS's server stands still for a hook, and Grid Engine rejects the job after ten seconds.
SECONDS_FOR_A_JOB = 7
MEMORY_SECONDS = 60
MOST_SLOTS = 65536
# A scheduler that ignores the requirement would otherwise send a job round for ever.
MOST_LOST_RACES = 100

# The least of each resource that a host must have.
Requirement = Dict[str, int]


class Rejection(Exception):
    """No host could ever run the job. The text is for its user."""


def resource_of(measure: str) -> str:
    return f"bindd_free_{measure.lower()}"


def publication() -> Dict[str, object]:
    """This host's resources. With no agent nothing is free, and the idle host is not known."""
    try:
        config = adapter.bindctl("config")
    except Fault:
        config = {}  # as the agent does, outlive a bad configuration file
    try:
        fit = adapter.bindctl("fit", deadline=config.get("adapters", {}).get("timeout", 10))
    except Fault:
        return {resource_of(measure): 0 for measure in MEASURES}
    enforces = fit["mode"] == "enforcing"  # else nothing is refused, so no job is kept away
    free = fit["available" if enforces else "capacity"]
    cpus = fit["unit_threads" if config.get("scheduler_cpu") == "thread" else "unit_cores"]
    idle = "/".join(f"{measure}={fit['capacity'][measure]}x{cpus.get(measure, 0)}"
                    for measure in MEASURES if fit["capacity"][measure])
    resources: Dict[str, object] = {resource_of(measure): free[measure] for measure in MEASURES}
    resources[IDLE] = idle if enforces and idle else "none"
    return resources


def forgive_lost_race(verdict: Verdict, requirement: Requirement, tally: str) -> Optional[Verdict]:
    """A requeue that is not to count, if the job came on an answer that has since gone stale."""
    if not requirement or verdict.action == "fail" or verdict.status != os.EX_TEMPFAIL:
        return None
    now = publication()
    if all(int(str(now.get(name, least))) >= least for name, least in requirement.items()):
        return None
    if adapter.count_start(tally) >= MOST_LOST_RACES:
        return None
    return verdict._replace(action="requeue", message=f"{verdict.reason}; the job is requeued")


def requirement_in(text: str) -> Requirement:
    """Of a list of resources, in either scheduler's form."""
    requirement: Requirement = {}
    for name, least in re.findall(r"\b(bindd_free_\w+)=([0-9]+)", text):
        requirement[name] = max(int(least), requirement.get(name, 0))
    return requirement


class Plan(NamedTuple):
    requirement: Requirement
    # What the scheduler must count for the tasks that are sure to share a host.
    cpus: int
    # The IDLE resource of the only hosts that it may get, if the count is too small for others.
    only: str = ""


class Demand(NamedTuple):
    """What a job, or one kind of its chunks, asks of the scheduler."""

    fewest: int  # tasks on one host
    most: int
    cpus: int  # that it asks for the fewest
    copies: int = 1  # how many times it is counted for `fewest` tasks
    is_scattered: bool = False  # with no two of those on one host


_remembered: Dict[Hashable, Tuple[float, Any]] = {}


def remembered(key: Hashable, fetch: Callable[[], Any]) -> Any:
    """Both schedulers keep one interpreter for many jobs, so a burst of them asks only once."""
    now = time.monotonic()
    for old in [name for name, (since, _) in _remembered.items() if now - since > MEMORY_SECONDS]:
        del _remembered[old]
    if key not in _remembered:
        _remembered[key] = now, fetch()
    return _remembered[key][1]


class Planner:
    """Steers one job. A Fault means that it is to go through unchanged."""

    def __init__(self, request: str) -> None:
        self._request = request
        self._deadline = time.monotonic() + SECONDS_FOR_A_JOB

    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def plan(self, hosts: List[str], demand: Demand) -> Optional[Plan]:
        """For some of `hosts`, each given by its IDLE resource."""
        known = Counter(idle for idle in hosts if re.fullmatch(IDLE_FORM, idle))
        if not known:
            return None
        kinds = ",".join(f"{count}*{idle}" for idle, count in sorted(known.items()))
        answer = remembered((self._request, kinds, demand), lambda: self._ask(kinds, demand))
        if "never" in answer and sum(known.values()) == len(hosts):
            raise Rejection(answer["never"])
        if "cpus" not in answer:
            return None
        return Plan({resource_of(measure): n for measure, n in answer.get("require", {}).items()},
                    answer["cpus"], answer.get("only", ""))

    def _ask(self, kinds: str, demand: Demand) -> Dict[str, Any]:
        try:
            return adapter.bindctl(
                "needs", within=self.seconds_left(), binding=self._request, hosts=kinds,
                tasks=min(demand.fewest, MOST_SLOTS), most_tasks=demand.most, cpus=demand.cpus,
                chunks=demand.copies, scatter=demand.is_scattered and "true")
        except adapter.BadInput:
            # `check` reads no configuration, so what it refuses, every host would.
            try:
                adapter.bindctl("check", within=self.seconds_left(), binding=self._request)
            except adapter.BadInput as malformed:
                raise Rejection(str(malformed)) from None
            raise
