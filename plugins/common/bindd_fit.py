"""Sending a job to a host where it fits, as PBS and Grid Engine both do it.

Each host publishes `bindctl fit` as resources. At submission, `bindctl needs` turns a request into
a requirement on those. PBS embeds Python 3.6, so nothing newer is used here.
"""

import os
import re
import time
from typing import Any, Callable, Dict, Hashable, List, NamedTuple, Optional, Tuple

import bindd_adapter as adapter
from bindd_adapter import Fault, Verdict

# Those that have a resource: setup.qmgr and gridengine-setup create the same.
MEASURES = ("T C Y X S N ET E EY EX ES EN T_in_X T_in_N T_in_S C_in_X C_in_N C_in_S "
            "E_in_X E_in_N E_in_S X_in_N X_in_S").split()
# The idle host, with the CPUs that the scheduler counts for one unit: C=16x1/X=2x8.
IDLE = "bindd_idle"
NOUNS = {"T": "thread", "C": "core", "E": "efficiency core", "Y": "L2 cache", "X": "L3 cache",
         "S": "socket", "N": "NUMA node"}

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


class Needs(NamedTuple):
    """The answer of `bindctl needs`, which bindctl(1) describes."""

    unit: str
    units: int
    units_per_task: int
    shape: bool
    least: Dict[str, int]
    all: str


class Kind:
    """Hosts that are alike when idle."""

    def __init__(self, idle: str) -> None:
        self.idle = idle
        self._measures = {measure: (int(count), int(cpus)) for measure, count, cpus
                          in re.findall(r"(\w+)=([0-9]+)x([0-9]+)", idle)}

    def is_known(self) -> bool:
        return bool(self._measures)

    def count(self, measure: str) -> int:
        return self._measures.get(measure, (0, 0))[0]

    def lacks(self, needs: Needs) -> List[str]:
        return [measure for measure, least in needs.least.items() if self.count(measure) < least]

    def all_cpus(self) -> int:
        return sum(count * cpus for measure, (count, cpus) in self._measures.items()
                   if measure in ("C", "E"))

    def cpus_for(self, needs: Needs) -> int:
        """What the scheduler must count. Where it counts cores, threads share them."""
        if needs.all:
            return self.all_cpus()
        cores, cpus = self._measures.get(
            {"T": "C", "ET": "E"}.get(needs.unit, needs.unit), (0, 0))
        return -(-needs.units * cores * cpus // max(self.count(needs.unit), 1))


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
    has_own_count: bool = False  # of CPUs
    copies: int = 1  # how many times it is counted for `fewest` tasks
    is_scattered: bool = False  # with no two of those on one host

    def has_room(self, hosts: List[Kind], cpus: int) -> bool:
        rooms = [host.all_cpus() // max(cpus, 1) for host in hosts]
        return sum(min(room, 1) if self.is_scattered else room for room in rooms) >= self.copies


def size(hosts: List[Kind], needs: Needs, demand: Demand) -> Tuple[int, str]:
    """The largest count, which every host grants. If too few hold it, that of one kind."""
    largest = max(host.cpus_for(needs) for host in hosts)
    if not demand.has_room(hosts, largest):
        for kind in sorted(set(hosts), key=lambda kind: (-hosts.count(kind), kind.idle)):
            if demand.has_room([kind] * hosts.count(kind), kind.cpus_for(needs)):
                return kind.cpus_for(needs), kind.idle
    return largest, ""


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
        kinds = {idle: Kind(idle) for idle in sorted(set(hosts))}
        known = [kind for kind in kinds.values() if kind.is_known()]
        if not known:
            return None
        fewest, most = demand.fewest, demand.most
        one_kind = not any(kind.count("E") for kind in known)
        needs = self._needs(fewest, one_kind)
        able = [kind for kind in known if not kind.lacks(needs)]
        if not able and len(known) == len(kinds):
            raise Rejection(why_never(known, needs))
        if not able or not needs.units:
            return None
        # Only the host knows how large a part "all" is, so the user's own count is trusted.
        counted = needs._replace(all="") if needs.all == "part" and demand.has_own_count else needs
        cpus, only = size([kinds[idle] for idle in hosts if kinds[idle] in able], counted, demand)
        # A scheduler counts cores by itself, but cannot tell the two kinds apart.
        if not needs.shape and not any(kind.count("E") for kind in able):
            return Plan({}, cpus, only)
        if needs.units_per_task and most > fewest:
            # The scheduler divides the tasks later, so a host must suit as many as it may get.
            # More than the smallest host has would keep the job from hosts that it may need.
            room = min(kind.count(needs.unit) for kind in able) // needs.units_per_task
            fullest = self._needs(max(fewest, min(most, room)), one_kind)
            if not any(kind.lacks(fullest) for kind in able):
                needs = fullest
        return Plan({resource_of(measure): n for measure, n in needs.least.items()}, cpus, only)

    def _needs(self, tasks: int, one_kind: bool) -> Needs:
        needs: Needs = remembered((self._request, tasks, one_kind),
                                  lambda: self._ask(tasks, one_kind))
        return needs

    def _ask(self, tasks: int, one_kind: bool) -> Needs:
        try:
            answer = adapter.bindctl("needs", within=self.seconds_left(), binding=self._request,
                                     tasks=min(tasks, MOST_SLOTS), one_kind=one_kind and "true")
        except adapter.BadInput:
            # `check` reads no configuration, so what it refuses, every host would.
            try:
                adapter.bindctl("check", within=self.seconds_left(), binding=self._request)
            except adapter.BadInput as malformed:
                raise Rejection(str(malformed)) from None
            raise
        least = {measure: n for measure, n in answer["least"].items() if measure in MEASURES}
        return Needs(answer["unit"], answer["units"], answer["units_per_task"], answer["shape"],
                     least, answer.get("all", ""))


def why_never(kinds: List[Kind], needs: Needs) -> str:
    for measure, least in needs.least.items():
        most = max(kind.count(measure) for kind in kinds)
        if most < least:
            unit, _, domain = measure.partition("_in_")
            noun = NOUNS[unit[-1]] + "s" * (least > 1) + " of efficiency cores" * (len(unit) > 1)
            return (f"the request needs {least} {noun} in one {NOUNS.get(domain, 'host')}, "
                    f"and the most that a host has is {most}")
    return "no host has all that the request needs"
