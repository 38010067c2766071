"""How PBS and Torque describe a job's share of a host. Used by the hook and the classic scripts."""

import re
from typing import List, Optional

SOURCE = "pbs"


def same_host(first: str, second: str) -> bool:
    """PBS mixes short and full names, and calls a host's vnodes host[N]."""
    def short(name: str) -> str:
        name = re.split(r"[:/\[]", name.lower())[0]
        return name if re.fullmatch(r"[0-9.]+", name) else name.split(".")[0]
    return short(first) == short(second)


def amount(chunk: str, resource: str) -> Optional[int]:
    """The sum of a resource over the vnodes of one chunk, or None if it is not named."""
    values = re.findall(rf"(?:^|:){resource}=([0-9]+)", chunk)
    return sum(map(int, values)) if values else None


def chunks_of(select: str) -> List[str]:
    """One for each entry of exec_host: 2:mpiprocs=4+1 has three."""
    counts = ((chunk, chunk.split(":")[0]) for chunk in select.split("+"))
    return [chunk for chunk, count in counts for _ in range(int(count) if count.isdigit() else 1)]


def ranks_of(chunk: str) -> int:
    mpiprocs = amount(chunk, "mpiprocs")
    return 1 if mpiprocs is None else mpiprocs


def cgroup_names(job_id: str) -> List[str]:
    """What PBS may call a job's cgroup: on v1 its id. On v2, 12345.server is 12345 or 12345.1,
    and the subjob 12345[4].server is 12345.5."""
    parts = re.match(r"([0-9]+)(?:\[([0-9]+)\])?", job_id)
    if not parts:
        return [job_id]
    number, index = parts.groups()
    return [job_id, parts.group(), f"{number}.{int(index or 0) + 1}"]


def reservation_of(queue: str) -> Optional[str]:
    """An advance, standing or maintenance reservation is a queue named like R123."""
    return queue if re.fullmatch(r"[RSM][0-9]+", queue) else None


def request_of(text: str) -> str:
    """qsub needs quotes around a value with commas, and keeps them."""
    return text.strip().strip("\"'").strip()
