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
from bindd_adapter import Facts, Fault

QSTAT_PATH = f"{adapter.HOME}:/opt/pbs/bin:/usr/local/bin:/usr/bin"
EXIT_STATUS = {"run": 0, "requeue": 2, "hold": 1, "fail": 1}

Attributes = Dict[str, str]


def query(job_id: str) -> Attributes:
    """The arguments hold neither the request nor this host's share, so ask the server."""
    try:
        output = subprocess.check_output(
            ["qstat", "-f", job_id], env={"PATH": QSTAT_PATH}, timeout=adapter.timeout())
    except (OSError, subprocess.SubprocessError) as error:
        raise Fault(f"cannot ask the server: {error}") from error
    unfolded = output.decode(errors="replace").replace("\n\t", "")
    # The first of two wins: a variable's value may hold a line that looks like an attribute.
    job = dict(reversed(re.findall(r"^    (\S+) = (.*)$", unfolded, re.MULTILINE)))
    if "exec_host" not in job:
        raise Fault("the server does not say where the job runs")
    return job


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


def local_share(user: str, job: Attributes) -> Facts:
    def is_local(name: str) -> bool:
        return bindd_pbs.same_host(name, adapter.host_name())

    chunks = job["exec_host"].split("+")
    if not any(map(is_local, chunks)):
        raise Fault(f"this host is not in exec_host, {job['exec_host']}")
    select = job.get("Resource_List.select")
    ranks = (map(bindd_pbs.ranks_of, bindd_pbs.chunks_of(select)) if select
             else map(cpu_count, chunks))
    gpus = re.findall(r"([^+]+)-gpu/([0-9]+)", job.get("exec_gpus", ""))
    return dict(
        uid=pwd.getpwnam(user).pw_uid,
        slots=sum(count for chunk, count in zip(chunks, ranks) if is_local(chunk)) or 1,
        counted=sum(cpu_count(chunk) for chunk in chunks if is_local(chunk)),
        walltime=job.get("Resource_List.walltime"),
        gpus=adapter.gpu_names(",".join(index for host, index in gpus if is_local(host))),
        reservation=bindd_pbs.reservation_of(job.get("queue", "")))


def requeues_of(job: Attributes) -> int:
    runs = job.get("run_count") or job.get("start_count") or ""
    return max(int(runs) - 1, 0) if runs.isdigit() else 0


def parent_becomes_job() -> bool:
    """True below the copy of pbs_mom that starts a job; never directly below the daemon."""
    try:
        parent = adapter.process_status(os.getppid())
        return adapter.process_status(int(parent["PPid"]))["Name"] == parent["Name"]
    except OSError:
        return False


def prologue(job_id: str, user: str, first_host: bool) -> int:
    known: Facts = {"source": bindd_pbs.SOURCE, "job": job_id}
    try:
        job = query(job_id)
    except Fault as fault:  # the server's count is out of reach too
        tally = os.path.join(os.path.dirname(sys.argv[0]), "bindd-refusals", job_id)
        job = {}
        known.update(fault=fault, requeues=adapter.count_start(tally))
    else:
        known.update(request=request_of(job), requeues=requeues_of(job))
    if first_host and parent_becomes_job():
        known["pid"] = os.getppid()
    verdict = adapter.decide("start", known, lambda: local_share(user, job) if job else {})
    adapter.say(verdict.message or verdict.summary)
    return EXIT_STATUS[verdict.action]


def epilogue(job_id: str) -> int:
    try:
        adapter.bindctl("hook", "end", source=bindd_pbs.SOURCE, job=job_id)
    except Fault as fault:
        adapter.say(f"cannot release the job's CPUs: {fault}")
    return 0


def main() -> int:
    role = os.path.basename(sys.argv[0])
    if len(sys.argv) < 3 or not role.startswith(("prologue", "epilogue")):
        print("usage: prologue|epilogue[.parallel] JOB USER ...", file=sys.stderr)
        return os.EX_USAGE
    if role.startswith("epilogue"):
        return epilogue(sys.argv[1])
    return prologue(sys.argv[1], sys.argv[2], first_host=role == "prologue")


if __name__ == "__main__":
    sys.exit(main())
