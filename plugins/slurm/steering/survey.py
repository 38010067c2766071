#!/usr/bin/python3
"""One look at the whole cluster, which a timer repeats on the controller.

It writes down the kinds of node in each partition, since job_submit.lua cannot ask. And it keeps
nodes clear for a job that waits for a shape, since Slurm reserves nothing for such a job.
"""

import argparse
import json
import os
import re
import sys
import time
from typing import Any, Dict, List, NamedTuple, Set

from slurm_extra import holds
from slurm_steering import (IDLE, PREFIX, RUNGS, Settings, SlurmError, kind_name, log, parse_extra,
                            rows, slurm)

RESERVATION = "bindd_for_"
# A reservation is renewed while it is needed, and so ends by itself if the survey stops.
LEASE_SECONDS = 600
MOST_JOBS_TRIED = 20


class Node(NamedTuple):
    name: str
    partition: str
    state: str
    features: Set[str]
    gres: str
    memory: float
    extra: Dict[str, Any]

    def idle(self) -> Dict[str, int]:
        counts = re.findall(r"(\w+)=(\d+)x", str(self.extra.get(IDLE, "")))
        return {PREFIX + measure: int(count) for measure, count in counts}

    def kind(self) -> str:
        """Its name and its measures, or nothing if the node has never published."""
        idle = " ".join(str(self.extra.get(IDLE, "")).split())
        return idle and f"{kind_name(idle)} {idle}"

    def traits(self) -> str:
        """All by which a job can choose it but its name, as usable_nodes.lua reads that."""
        pairs = (f"{key}={value if isinstance(value, str) else json.dumps(value)}"
                 for key, value in sorted(self.extra.items()) if not key.startswith(PREFIX))
        return "|".join([self.partition, self.kind().partition(" ")[0], f"{self.memory:.0f}",
                         ",".join(sorted(f for f in self.features if not f.startswith(PREFIX))),
                         self.gres, ",".join(re.sub(r"[,|\n]", " ", pair) for pair in pairs)])


def megabytes(text: str) -> float:
    found = re.match(r"([0-9.]+)([MGTP]?)", text)
    return float(found[1]) * 1024.0 ** "MGTP".index(found[2]) if found else 0


def list_nodes() -> List[Node]:
    """A node comes once for each of its partitions."""
    fields = ["NodeList", "PartitionName", "StateLong", "features_act", "Gres", "Memory", "Extra"]
    return [Node(name, partition, state, set(features.split(",")), gres, megabytes(memory),
                 parse_extra(extra) or {})
            for name, partition, state, features, gres, memory, extra
            in rows("sinfo", fields, "--Node")]


def write_survey(path: str, nodes: List[Node]) -> None:
    settings = Settings()
    lines = [f"requirements {'yes' if settings.requirements else 'no'}",
             f"preferences {'yes' if settings.preferences else 'no'}",
             f"rungs {' '.join(map(str, RUNGS))}"]
    lines += sorted({f"kind {node.partition} {node.kind()}" for node in nodes})
    groups: Dict[str, List[str]] = {}
    for node in nodes:
        groups.setdefault(node.traits(), []).append(node.name)
    # Apart, since only a job that has a choice of kinds needs them.
    write_lines(path + ".nodes", [f"{group}|{','.join(names)}" for group, names in groups.items()])
    write_lines(path, lines)


def write_lines(path: str, lines: List[str]) -> None:
    with open(path + ".new", "w", errors="replace") as file:
        file.write("\n".join(lines) + "\n")
    os.chmod(path + ".new", 0o644)
    os.replace(path + ".new", path)


def host_names(hostlist: str) -> Set[str]:
    return set(slurm("scontrol", "show", "hostnames", hostlist).split()) if hostlist else set()


def seconds(text: str) -> float:
    return int(text) if text.isdigit() else float("inf")


class Job:
    """A pending job, as far as it says which nodes can take it."""

    FIELDS = ["JobID", "Reason", "Partition", "EligibleTime", "NumNodes", "ReqNodes", "ExcNodes",
              "Reservation", "MinMemory", "tres-per-node", "tres-per-job", "Feature"]

    def __init__(self, row: List[str]) -> None:
        (self.id, self.reason, partitions, eligible, nodes, self.required, self.excluded,
         self.reservation, memory, *tres, self.constraint) = row
        self.partitions = partitions.split(",")
        self.eligible = seconds(eligible)
        self.node_count = int(re.split(r"\D", nodes)[0] or 1)
        self.memory = megabytes(memory)  # of a node, or of each CPU
        self.gres = re.findall(r"gres[/:]([^:=,]+)", ",".join(tres))

    def extra(self) -> str:
        # An array's id brings its running tasks too, which have the same needs.
        found = re.search(r"^ +Extra=(.*?) *$", slurm("scontrol", "show", "job", self.id), re.M)
        return found[1] if found else ""

    def candidates(self, nodes: List[Node], extra: str) -> List[Node]:
        """Those that would take it if they were idle, and had said so since any lost race."""
        required, excluded = host_names(self.required), host_names(self.excluded)
        # Of a constraint with brackets or counts, any one feature is taken to do.
        is_simple = not re.search(r"[][()*]", self.constraint)
        choices = [set(re.findall(r"[\w.=-]+", choice))
                   for choice in re.split(r"\|" if is_simple else "[|&,]", self.constraint)]
        found = {node.name: node for node in nodes
                 if node.partition in self.partitions and node.name not in excluded
                 and (node.name in required or len(required) < self.node_count)
                 and re.fullmatch(r"(idle|mixed|allocated|completing|reserved|planned)[-+]?",
                                  node.state)
                 and PREFIX + "name" in node.extra and node.memory >= self.memory
                 and holds(extra, {**node.extra, **node.idle(), PREFIX + "time": float("inf")})
                 and any(choice <= node.features for choice in choices)
                 and all(name in node.gres for name in self.gres)}
        return list(found.values())


def needs_in(extra: str) -> Dict[str, int]:
    return {key: int(least) for key, least in re.findall(rf"({PREFIX}\w+)>=(\d+)", extra)}


def meets(counts: Dict[str, Any], needs: Dict[str, int]) -> bool:
    return all(isinstance(counts.get(key), int) and counts[key] >= least
               for key, least in needs.items())


def lacks_a_shape(job: Job, candidates: List[Node], needs: Dict[str, int]) -> bool:
    return sum(meets(node.extra, needs) for node in candidates) < job.node_count <= len(candidates)


def clearing_times() -> Dict[str, float]:
    """When the time limits on each busy node will all have run out."""
    ends: Dict[str, float] = {}
    for hostlist, end in rows("squeue", ["NodeList", "EndTime"], "--states=RUNNING,SUSPENDED"):
        for name in host_names(hostlist) if re.search(r"[\[,]", hostlist) else [hostlist]:
            ends[name] = max(ends.get(name, 0), seconds(end))
    return ends


def can_clear(node: Node, needs: Dict[str, int], ends: Dict[str, float]) -> bool:
    """If a node lacks the shape with no job on it, its CPUs are held outside Slurm."""
    # The state is as old as the Extra, and so covers a job that has ended since.
    is_busy = node.name in ends or node.state.startswith(("mixed", "allocated", "completing"))
    return is_busy or meets(node.extra, needs)


def slurm_time(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(moment))


class Reservations:
    """Each partition has at most one, for its first job that lacks only a shape.

    It begins at the job's deadline. Slurm starts no job there that could run past that, so the
    nodes are clear by then. It is taken back as soon as the job fits anywhere, or one of its
    nodes can no longer come clear.
    """

    def __init__(self, nodes: List[Node], within: float) -> None:
        self.nodes = nodes
        self.within = within
        pending = rows("squeue", Job.FIELDS, "--states=PENDING", "--sort=-p,i")
        self.jobs = {row[0]: Job(row) for row in pending}
        self.served: Set[str] = set()
        self.taken: Dict[str, Set[str]] = {}  # the nodes of each reservation

    def update(self) -> None:
        own = []
        for line in slurm("scontrol", "--oneliner", "show", "reservation").splitlines():
            fields = dict(re.findall(r"(\w+)=(\S*)", line))
            name = fields.get("ReservationName", "")
            if name.startswith(RESERVATION):
                own.append((name, seconds(fields["EndTime"])))
                self.taken[name] = host_names(fields["Nodes"].replace("(null)", ""))
            elif fields.get("Nodes", "(null)") != "(null)":
                if seconds(fields["StartTime"]) < time.time() + self.within + LEASE_SECONDS:
                    self.taken[name] = host_names(fields["Nodes"])
        for name, end in own:
            self.review(name, end)
        tried: Dict[str, int] = {}
        for job in self.jobs.values():
            if job.reason != "Constraints" or job.reservation or self.served & set(job.partitions):
                continue
            tried[job.partitions[0]] = tried.get(job.partitions[0], 0) + 1
            try:
                if tried[job.partitions[0]] <= MOST_JOBS_TRIED:
                    self.reserve(job)
            except SlurmError as error:  # one job's trouble must not keep the others waiting
                log(f"job {job.id}: {error}")

    def open_to(self, job: Job) -> List[Node]:
        """What another reservation has is no use to the job, even if it is idle."""
        others = {node for name, nodes in self.taken.items() if name != RESERVATION + job.id
                  for node in nodes}
        return [node for node in self.nodes if node.name not in others]

    def review(self, name: str, end: float) -> None:
        job = self.jobs.get(name[len(RESERVATION):])
        if job and not re.match("JobHeld|BeginTime|Dependency", job.reason):
            extra, ends = job.extra(), clearing_times()
            needs, candidates = needs_in(extra), job.candidates(self.open_to(job), extra)
            clearing = {node.name for node in candidates if can_clear(node, needs, ends)}
            if not lacks_a_shape(job, candidates, needs):
                self.served.update(job.partitions)  # it goes first
            elif self.taken[name] <= clearing:
                self.served.update(job.partitions)
                if end < time.time() + LEASE_SECONDS / 2:
                    slurm("scontrol", "update", f"ReservationName={name}",
                          f"EndTime={slurm_time(time.time() + LEASE_SECONDS)}")
                return
        slurm("scontrol", "delete", f"ReservationName={name}")
        del self.taken[name]
        log(f"{name} is no longer needed")

    def reserve(self, job: Job) -> None:
        extra = job.extra()
        needs, candidates = needs_in(extra), job.candidates(self.open_to(job), extra)
        if not lacks_a_shape(job, candidates, needs):
            return
        ends = clearing_times()
        free = [node for node in candidates if can_clear(node, needs, ends)]
        if len(free) < job.node_count:
            return
        free.sort(key=lambda node: (not meets(node.extra, needs), ends.get(node.name, 0)))
        names = ",".join(node.name for node in free[:job.node_count])
        deadline = min(job.eligible, time.time()) + self.within
        start = slurm_time(deadline) if deadline > time.time() + 1 else "now"
        slurm("scontrol", "create", "reservation", f"ReservationName={RESERVATION}{job.id}",
              f"Nodes={names}", f"StartTime={start}", f"Duration={LEASE_SECONDS // 60}",
              "Users=root", "Flags=IGNORE_JOBS")
        self.served.update(job.partitions)
        self.taken[RESERVATION + job.id] = set(names.split(","))
        log(f"{names} will be kept clear for job {job.id} from {start}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="/var/lib/bindd-slurm/survey", metavar="FILE")
    parser.add_argument("--start-within", type=float, default=60, metavar="MINUTES",
                        help="how long a job may wait for its shape (60)")
    options = parser.parse_args()
    if not 0 <= options.start_within <= 365 * 24 * 60:
        parser.error("--start-within must be between 0 and a year")
    os.environ["SLURM_TIME_FORMAT"] = "%s"
    try:
        nodes = list_nodes()
        write_survey(options.output, nodes)
        Reservations(nodes, options.start_within * 60).update()
    except (SlurmError, OSError) as error:
        log(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
