#!/usr/bin/env -S -i /usr/bin/python3 -BS
"""The classic prologue and epilogue for PBS and Torque. Its name says which it is.

Link it into mom_priv as prologue and epilogue, and for Torque also as prologue.parallel and
epilogue.parallel. Both schedulers pass the job's id and its user first.
"""

import os
import pwd
import re
import subprocess
import sys
from typing import Dict

import bindd_adapter as adapter
import bindd_pbs
from bindd_adapter import Agent, Failure, Job, Verdict

QSTAT_PATH = f"{adapter.HOME}:/opt/pbs/bin:/usr/local/bin:/usr/bin"
EXIT_STATUS = {Verdict.RUN: 0, Verdict.REQUEUE: 2, Verdict.GIVE_UP: 1, Verdict.END: 1}

Attributes = Dict[str, str]


def query(job_id: str, timeout: float) -> Attributes:
    """The arguments hold neither the request nor this host's share, so ask the server."""
    try:
        output = subprocess.check_output(
            ["qstat", "-f", job_id], env={"PATH": QSTAT_PATH}, timeout=timeout)
    except (OSError, subprocess.SubprocessError) as error:
        raise Failure(adapter.UNREACHABLE, f"cannot ask the server: {error}") from error
    unfolded = output.decode(errors="replace").replace("\n\t", "")
    # The first of two wins: a variable's value may hold a line that looks like an attribute.
    return dict(reversed(re.findall(r"^    (\S+) = (.*)$", unfolded, re.MULTILINE)))


def request_of(job: Attributes) -> str:
    """Torque has no custom resources, so there the request is a variable."""
    variable = re.search(rf"(?:^|,){adapter.REQUEST_VARIABLE}=((?:\\,|[^,])*)",
                         job.get("Variable_List", ""))
    fallback = variable.group(1).replace("\\,", ",") if variable else ""
    return bindd_pbs.request_of(job.get("Resource_List.binding", fallback))


def cpu_count(chunk: str) -> int:
    """An entry of exec_host: host/0*4 in PBS, host/0-2,5 in Torque."""
    indices, _, count = chunk.partition("/")[2].partition("*")
    if count:
        return int(count)
    runs = (run.split("-") for run in indices.split(","))
    return sum(int(run[-1]) - int(run[0]) + 1 for run in runs)


def local_share(job_id: str, user: str, job: Attributes) -> Job:
    def is_local(name: str) -> bool:
        return bindd_pbs.same_host(name, adapter.host_name())

    chunks = job["exec_host"].split("+")
    if not any(map(is_local, chunks)):
        raise Failure(adapter.UNREACHABLE, f"this host is not in exec_host, {job['exec_host']}")
    select = job.get("Resource_List.select")
    ranks = bindd_pbs.ranks_by_chunk(select) if select else [cpu_count(c) for c in chunks]
    gpus = re.findall(r"([^+]+)-gpu/([0-9]+)", job.get("exec_gpus", ""))
    return Job(
        id=job_id, uid=pwd.getpwnam(user).pw_uid, request=request_of(job),
        slots=sum(count for chunk, count in zip(chunks, ranks) if is_local(chunk)),
        counted=sum(cpu_count(chunk) for chunk in chunks if is_local(chunk)),
        attempt=run_count(job), walltime=job.get("Resource_List.walltime"),
        gpus=adapter.gpu_names(",".join(index for host, index in gpus if is_local(host))),
        reservation=bindd_pbs.reservation_of(job.get("queue", "")))


def run_count(job: Attributes) -> int:
    return max(int(job.get("run_count") or job.get("start_count") or 1), 1)


def parent_becomes_job() -> bool:
    """True below the copy of pbs_mom that starts a job; never directly below the daemon."""
    parent = adapter.process_status(os.getppid())
    return adapter.process_status(int(parent["PPid"]))["Name"] == parent["Name"]


def prologue(agent: Agent, job_id: str, user: str, first_host: bool) -> int:
    job: Attributes = {}
    try:
        job = query(job_id, agent.timeout)
        grant = agent.acquire(local_share(job_id, user, job))
        if first_host and parent_becomes_job():
            grant = agent.call_for("attach", job_id, f"-pid={os.getppid()}")
        adapter.say(adapter.summary(grant))
        return 0
    except Exception as error:
        failure = adapter.as_failure(error)
    verdict = agent.verdict(failure, bool(request_of(job)), run_count(job) - 1)
    if verdict is Verdict.REQUEUE and not job:  # the server's count is out of reach
        tallies = os.path.join(os.path.dirname(sys.argv[0]), "bindd-refusals")
        verdict = agent.verdict(failure, False, adapter.count_refusal(tallies, job_id))
    adapter.say(f"{failure}; {verdict.value}")
    if failure.code != adapter.UNREACHABLE:
        epilogue(agent, job_id)  # none follows a prologue that failed
    return EXIT_STATUS[verdict]


def epilogue(agent: Agent, job_id: str) -> int:
    try:
        agent.call_for("release", job_id)
    except Failure as failure:
        adapter.say(f"cannot release the job's CPUs: {failure}")
    return 0


def main() -> int:
    role = os.path.basename(sys.argv[0])
    if len(sys.argv) < 3 or not role.startswith(("prologue", "epilogue")):
        print("usage: prologue|epilogue[.parallel] JOB USER ...", file=sys.stderr)
        return adapter.INVALID
    agent = Agent(bindd_pbs.SOURCE)
    if role.startswith("epilogue"):
        return epilogue(agent, sys.argv[1])
    return prologue(agent, sys.argv[1], sys.argv[2], first_host=role == "prologue")


if __name__ == "__main__":
    sys.exit(main())
