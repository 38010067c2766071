"""The bindd hook for OpenPBS and PBS Professional: binds jobs by their `binding` resource.

It runs as root on every host of a job, after the stock pbs_cgroups hook. Where that has given the
job a cpuset, PBS chooses and the agent records; elsewhere the agent chooses.
"""

import contextlib
import glob
import json
import os
import pwd
import re
import sys
from typing import Any, Callable, Dict, Iterator, List, Optional

import pbs  # type: ignore[import]  # exists only inside PBS

sys.path.append("@LIBEXECDIR@")
try:
    import bindd_adapter as adapter
    import bindd_pbs
    from bindd_adapter import Agent, Answer, Failure, Job, Verdict
except ImportError:
    # PBS sends a hook to every host, also to those without bindd.
    if pbs.event().type == pbs.EXECJOB_BEGIN and pbs.event().job.Resource_List["binding"]:
        pbs.event().reject(f"bindd: not installed on {pbs.get_local_nodename()}")
    pbs.event().accept()

# Where pbs_cgroups keeps its jobs' cpusets, on cgroup v1 and v2.
JOB_CGROUPS = "/sys/fs/cgroup/cpuset/*.service/jobid:/sys/fs/cgroup/*.service/jobid"
SUBSTATE_RUNNING = 42
REFUSAL_VARIABLE = "BINDD_LAST_REFUSAL"


def log(message: str) -> None:
    pbs.logmsg(pbs.LOG_WARNING, f"bindd: {message}")


def read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except FileNotFoundError:
        return ""


def request_of(job: Any) -> str:
    return bindd_pbs.request_of(str(job.Resource_List["binding"] or ""))


def cgroup_of(job: Any) -> Optional[str]:
    """The job's cgroup in the hierarchy that has the cpusets, if PBS has made one."""
    for pattern in os.environ.get("BINDD_PBS_CGROUPS", JOB_CGROUPS).split(":"):
        for directory in glob.glob(os.path.join(pattern, glob.escape(str(job.id)))):
            return directory
    return None


def chosen_cpus(job: Any) -> Optional[str]:
    cgroup = cgroup_of(job)
    if cgroup is None:
        return None
    return read(os.path.join(cgroup, "cpuset.cpus")) or read(os.path.join(cgroup, "cpus")) or None


def gpus_of(job: Any) -> Optional[str]:
    """pbs_cgroups leaves the job's devices in a file, for pbs_attach."""
    conf = pbs.get_pbs_conf()
    home = conf.get("PBS_MOM_HOME") or conf["PBS_HOME"]
    variables = read(os.path.join(home, "aux", f"{job.id}.env"))
    visible = re.search(r"^CUDA_VISIBLE_DEVICES=(.*)", variables, re.MULTILINE)
    return adapter.gpu_names(visible.group(1)) if visible else None


def local_share(job: Any) -> Job:
    # exec_host2, exec_vnode and schedselect list the same chunks in the same order.
    hosts = str(job.exec_host2).split("+")
    vnodes = re.findall(r"\((.*?)\)", str(job.exec_vnode))
    ranks = bindd_pbs.ranks_by_chunk(str(job.schedselect))
    here = pbs.get_local_nodename()
    local = [(vnode, count) for host, vnode, count in zip(hosts, vnodes, ranks)
             if bindd_pbs.same_host(host, here) or bindd_pbs.same_host(vnode, here)]
    ncpus = sum(bindd_pbs.amount(vnode, "ncpus") or 0 for vnode, _ in local)
    walltime = job.Resource_List["walltime"]
    cpus = chosen_cpus(job)
    return Job(
        id=str(job.id), uid=pwd.getpwnam(str(job.euser)).pw_uid, request=request_of(job),
        slots=sum(count for _, count in local), counted=None if cpus else ncpus,
        attempt=int(job.run_count or 1), walltime=str(int(walltime)) if walltime else None,
        gpus=gpus_of(job), reservation=bindd_pbs.reservation_of(str(job.queue)), cpus=cpus)


def record(job: Any, text: str) -> None:
    """PBS merges the hosts' JSON objects, and shows the result in qstat -f and the accounting."""
    job.resources_used["bindd"] = json.dumps({pbs.get_local_nodename(): text})


def acquire(agent: Agent, job: Any) -> None:
    share = local_share(job)
    record(job, adapter.summary(agent.acquire(share, *(["-overlap"] if share.cpus else []))))


def attach(agent: Agent, job: Any, pid: int) -> Answer:
    # PBS tracks a job by its cgroup, so a process that is in one stays there.
    how = ["-mask_only"] if chosen_cpus(job) else ["-in_place"] if cgroup_of(job) else []
    try:
        return agent.call_for("attach", str(job.id), f"-pid={pid}", *how)
    except Failure as failure:
        if failure.code != adapter.NOT_FOUND:
            raise
    acquire(agent, job)  # the job began while the agent was down
    return agent.call_for("attach", str(job.id), f"-pid={pid}", *how)


def escaped(value: str) -> str:
    """In a list of variables, a bare comma ends a value."""
    return value.replace(",", "\\,")


def set_environment(event: Any, variables: Dict[str, str]) -> None:
    for name in (*adapter.STALE_VARIABLES, REFUSAL_VARIABLE):
        event.env.pop(name, None)
    for name, value in variables.items():
        event.env[name] = escaped(value)


def start_through_bindctl(agent: Agent, event: Any) -> None:
    """`run` sets the memory policy, and keeps mpirun inside a mask that no cpuset guards."""
    # A script's shell comes with no arguments, and PBS would now mark it as a login shell by a
    # dash in argv[0]. bash passes that on.
    name, *arguments = event.argv or ["-" + os.path.basename(event.progname)]
    event.argv = [
        "bindctl", "run", f"-deadline={agent.timeout}", *agent.naming(str(event.job.id)), "--",
        "/bin/bash", "-pc", 'exec -a "$0" "$@"', name, event.progname, *arguments]
    event.progname = adapter.BINDCTL


def session_leaders(job: Any) -> Iterator[int]:
    """PBS starts each of a job's tasks in a session of its own, with PBS_JOBID set."""
    uid = pwd.getpwnam(str(job.euser)).pw_uid
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):  # the process has gone
            if (os.getsid(pid) == pid and os.stat(f"/proc/{pid}").st_uid == uid
                    and adapter.process_environment(pid).get("PBS_JOBID") == str(job.id)):
                yield pid


def on_begin(agent: Agent, event: Any) -> None:
    acquire(agent, event.job)


def on_launch(agent: Agent, event: Any) -> None:
    set_environment(event, adapter.UNBOUND_ENVIRONMENT)
    grant = attach(agent, event.job, os.getppid())
    set_environment(event, agent.environment(str(event.job.id)))
    needs_run = grant.get("memory_policy") or grant["enforcement"] == "affinity"
    if needs_run and not chosen_cpus(event.job):
        start_through_bindctl(agent, event)


def on_attach(agent: Agent, event: Any) -> None:
    attach(agent, event.job, int(event.pid))


def on_end(agent: Agent, event: Any) -> None:
    agent.call_for("release", str(event.job.id))


def on_suspend(agent: Agent, event: Any) -> None:
    agent.call_for("suspend", str(event.job.id))


def on_resume(agent: Agent, event: Any) -> None:
    try:
        record(event.job, adapter.summary(agent.call_for("resume", str(event.job.id))))
    except Failure as failure:
        # Only a refusal keeps the job suspended; PBS then tries again later.
        if failure.code not in (adapter.BUSY, adapter.NEVER):
            raise
        event.reject(f"bindd: {pbs.get_local_nodename()}: {failure}; the job stays suspended")


def publish(agent: Agent, event: Any) -> None:
    resources = event.vnode_list[pbs.get_local_nodename()].resources_available
    for name, count in agent.free_units().items():
        resources[name] = count


def adopt(agent: Agent, job: Any) -> None:
    """Binds a running job that the agent does not know. One that does not fit stays flagged."""
    try:
        for pid in session_leaders(job):
            attach(agent, job, pid)
    except Failure as failure:
        log(f"cannot adopt {job.id}: {failure}")


def on_periodic(agent: Agent, event: Any) -> None:
    jobs = event.job_list
    try:
        live = list(jobs) or ["-jobs_from=/dev/null"]
        unknown: List[str] = agent.call("reconcile", f"-source={agent.source}", *live)["unknown"]
        for job in (jobs[job_id] for job_id in unknown):
            if job.substate == SUBSTATE_RUNNING:
                adopt(agent, job)
    finally:
        publish(agent, event)


def is_later_task(event: Any) -> bool:
    if event.type != pbs.EXECJOB_LAUNCH:
        return bool(event.type == pbs.EXECJOB_ATTACH)
    return bool(event.job.substate == SUBSTATE_RUNNING or event.env.get("PBS_NODENUM", "0") != "0")


def refuse(agent: Agent, event: Any, failure: Failure) -> None:
    """Applies the site's policy to a job, or a task of one, that could not be bound."""
    job = event.job
    verdict = agent.verdict(failure, bool(request_of(job)), int(job.run_count or 1) - 1)
    if verdict is Verdict.RUN:
        record(job, f"unbound ({failure})")
        return
    message = f"bindd: {pbs.get_local_nodename()}: {failure}"
    if is_later_task(event):
        event.reject(message)  # fails the task, and leaves the running job alone
    # The server keeps the message of a rejection to its log. This is all that reaches `qstat -f`.
    job.Variable_List[REFUSAL_VARIABLE] = escaped(re.sub(r"""['"\\]""", "", message))
    if verdict is Verdict.END:
        job.delete()
    else:
        if verdict is Verdict.GIVE_UP:
            job.Hold_Types = pbs.hold_types("u")
        job.rerun()
    event.reject(f"{message}; {verdict.value}")


def main() -> None:
    handlers: Dict[int, Callable[[Agent, Any], None]] = {
        pbs.EXECJOB_BEGIN: on_begin,
        pbs.EXECJOB_LAUNCH: on_launch,
        pbs.EXECJOB_ATTACH: on_attach,
        pbs.EXECJOB_END: on_end,
        pbs.EXECJOB_ABORT: on_end,
        pbs.EXECJOB_POSTSUSPEND: on_suspend,
        pbs.EXECJOB_PRERESUME: on_resume,
        pbs.EXECHOST_PERIODIC: on_periodic,
        # Start-up has no job list, and also comes on SIGHUP with jobs running: release nothing.
        pbs.EXECHOST_STARTUP: publish,
    }
    event = pbs.event()
    agent = Agent(bindd_pbs.SOURCE)
    try:
        handlers[event.type](agent, event)
    except Exception as error:  # one that escaped would reject every job on this host
        failure = adapter.as_failure(error)
        log(str(failure))
        if event.type in (pbs.EXECJOB_BEGIN, pbs.EXECJOB_LAUNCH, pbs.EXECJOB_ATTACH):
            refuse(agent, event, failure)
    event.accept()


main()
