"""The queuejob hook: sizes a job for its `binding`, and sends it to hosts where that fits.

It runs inside the server, which does nothing else meanwhile.
"""

import contextlib
import re
import sys
from typing import Any, Dict, List, NamedTuple, Optional

import pbs  # type: ignore  # exists only inside PBS


def log(message: str) -> None:
    with contextlib.suppress(SystemError):  # OpenPBS 23.06 cannot log under Python 3.10 and later
        pbs.logmsg(pbs.LOG_WARNING, f"bindd: {message}")


if "@LIBEXECDIR@" not in sys.path:  # the server keeps its interpreter
    sys.path.append("@LIBEXECDIR@")
try:
    import bindd_fit as fit
    import bindd_pbs
except ImportError as missing:
    log(f"no job is steered: {missing}")
    pbs.event().accept()

# What a chunk says of its hosts, its size and its tasks.
CHUNK_RESOURCES = ("host", "vnode", "ncpus", "mpiprocs")


class Vnode(NamedTuple):
    name: str
    host: str
    queue: str
    idle: str


class Chunk:
    """One term of `select`, such as 2:ncpus=4:mem=1gb. What is not changed stays as typed."""

    def __init__(self, text: str, defaults: Dict[str, str]) -> None:
        self._parts = split(text, ":")
        self._defaults = defaults
        self.count = int(self._parts[0]) if self._parts[0].isdigit() else 1
        self.changes: Dict[str, object] = {}

    def text(self, resource: str) -> str:
        pairs = (part.partition("=") for part in self._parts)
        given = {name.strip().lower(): value.strip() for name, _, value in pairs}
        return given.get(resource, self._defaults.get(resource, ""))

    def cpus(self) -> int:
        return int(self.text("ncpus") or 1)

    def tasks(self) -> int:
        return int(self.text("mpiprocs") or 1)

    def raise_to(self, least: Dict[str, int]) -> None:
        for name, number in least.items():
            if number > (self.cpus() if name == "ncpus" else int(self.text(name) or 0)):
                self.changes[name] = number

    def __str__(self) -> str:
        kept = [part for part in self._parts
                if part.partition("=")[0].strip().lower() not in self.changes]
        return ":".join(kept + [f"{name}={number}" for name, number in self.changes.items()])


def split(text: str, separator: str) -> List[str]:
    """A quoted value may have separators in it."""
    return re.findall(rf"""(?:"[^"]*"|'[^']*'|[^{separator}])+""", text)


def survey() -> List[Vnode]:
    """A host that is split into vnodes publishes on one without CPUs, and so is not known."""
    return [Vnode(vnode.name, str(vnode.resources_available["host"]), str(vnode.queue or ""),
                  str(vnode.resources_available[fit.IDLE]))
            for vnode in pbs.server().vnodes() if vnode.resources_available["ncpus"]]


def hosts_for(chunk: Chunk, queue: str) -> List[str]:
    vnodes: List[Vnode] = fit.remembered("vnodes", survey)
    host, name = chunk.text("host"), chunk.text("vnode")
    vnodes = [vnode for vnode in vnodes
              if name in ("", vnode.name) and (not host or bindd_pbs.same_host(host, vnode.host))]
    own = [vnode for vnode in vnodes if queue and vnode.queue == queue]
    hosts = [vnode.idle for vnode in own or [free for free in vnodes if not free.queue] or vnodes]
    # The job may yet be routed to another queue's vnodes. A host that is not known stands for them.
    return hosts if own or len(hosts) == len(vnodes) else [*hosts, ""]


def values_of(attribute: str, owners: List[Any]) -> Dict[str, str]:
    """Those of a later owner win."""
    lists = (getattr(owner, attribute) for owner in owners if owner)
    return {name: str(values[name]) for values in lists if values is not None
            for name in CHUNK_RESOURCES if values[name] is not None}


def plan_chunks(chunks: List[Chunk], request: str, place: List[str], queue: str) -> None:
    planner = fit.Planner(request)
    chunks = [chunk for chunk in chunks if chunk.cpus()]  # the others are bound to nothing
    all_tasks = sum(chunk.count * chunk.tasks() for chunk in chunks) or 1
    all_cpus = sum(chunk.count * chunk.cpus() for chunk in chunks)
    for chunk in chunks:
        own = max(chunk.tasks(), 1)
        fewest = all_tasks if "pack" in place else own
        plan = planner.plan(hosts_for(chunk, queue), fit.Demand(
            fewest, own if "scatter" in place else all_tasks, chunk.cpus(),
            copies=1 if "pack" in place else chunk.count, is_scattered="scatter" in place))
        if not plan:
            continue
        if plan.cpus > (all_cpus if "pack" in place else 0):
            chunk.raise_to({"ncpus": -(-plan.cpus * own // fewest)})
        chunk.raise_to(plan.requirement)
        if plan.only:
            chunk.changes[fit.IDLE] = f'"{plan.only}"'


def changes_for(job: Any) -> Dict[str, object]:
    resources = job.Resource_List
    request = bindd_pbs.request_of(str(resources["binding"] or ""))
    if not request or resources["nodes"]:
        return {}
    server = pbs.server()
    queue = str(job.queue or server.default_queue or "")
    if bindd_pbs.reservation_of(queue):  # what is kept for it is not published as free
        return {}
    owners = [server, server.queue(queue) if queue else None]
    defaults = values_of("default_chunk", owners)
    if resources["select"]:
        chunks = [Chunk(text, defaults) for text in split(str(resources["select"]), "+")]
        plan_chunks(chunks, request, str(resources["place"] or "").lower().split(":"), queue)
        select = "+".join(map(str, chunks))
        return {"select": pbs.select(select)} if any(chunk.changes for chunk in chunks) else {}

    # PBS will make one chunk of the job's own resources, and refuses a `select` beside them.
    defaults.update(values_of("resources_default", owners))
    names = (*CHUNK_RESOURCES, *map(fit.resource_of, fit.MEASURES))
    defaults.update({name: str(resources[name]) for name in names if resources[name] is not None})
    chunk = Chunk("1", defaults)
    plan_chunks([chunk], request, [], queue)
    return dict(chunk.changes)


def steer(job: Any) -> Optional[str]:
    """Gives the reason if the job is to be rejected."""
    try:
        for name, value in changes_for(job).items():
            job.Resource_List[name] = value
    except fit.Rejection as rejection:
        return f"bindd: {rejection}"
    except Exception as error:  # one that escaped would reject the job
        log(f"a job is not steered: {error!r}")
    return None


reason = steer(pbs.event().job)
if reason:
    pbs.event().reject(reason)
pbs.event().accept()
