"""The bindd hook for OpenPBS and PBS Professional: binds jobs by their `binding` resource.

It runs as root on every host of a job, after the stock pbs_cgroups hook. Where that has given the
job a cpuset, PBS chooses and the agent records; elsewhere the agent chooses.
"""

import contextlib
import fcntl
import glob
import json
import os
import pwd
import re
import shlex
import sys
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

import pbs  # type: ignore  # exists only inside PBS

sys.path.append("@LIBEXECDIR@")
try:
    import bindd_adapter as adapter
    import bindd_fit as fit
    import bindd_pbs
    from bindd_adapter import Facts, Verdict
except ImportError:
    # PBS sends a hook to every host, also to those without bindd.
    if pbs.event().type == pbs.EXECJOB_BEGIN and pbs.event().job.Resource_List["binding"]:
        pbs.event().reject(f"bindd: not installed on {pbs.get_local_nodename()}")
    pbs.event().accept()

# Where pbs_cgroups keeps its jobs' cpusets, on cgroup v1 and v2.
JOB_CGROUPS = ("/sys/fs/cgroup/cpuset/*.service/jobid:/sys/fs/cgroup/*.service/jobid:"
               "/sys/fs/cgroup/*.service/jobs")
SUBSTATE_RUNNING = 42
SUBSTATES_SUSPENDED = (43, 45)
REFUSAL_VARIABLE = "BINDD_LAST_REFUSAL"


def log(message: str) -> None:
    with contextlib.suppress(SystemError):  # OpenPBS 23.06 cannot log under Python 3.10 and later
        pbs.logmsg(pbs.LOG_WARNING, f"bindd: {message}")


@contextlib.contextmanager
def logging_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log(repr(error))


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
        for name in bindd_pbs.cgroup_names(str(job.id)):
            for directory in glob.glob(os.path.join(pattern, glob.escape(name))):
                return directory
    return None


def chosen_cpus(cgroup: str) -> Optional[str]:
    return read(os.path.join(cgroup, "cpuset.cpus")) or read(os.path.join(cgroup, "cpus")) or None


def in_home(*names: str) -> str:
    conf = pbs.get_pbs_conf()
    return os.path.join(conf.get("PBS_MOM_HOME") or conf["PBS_HOME"], *names)


def gpus_of(job: Any) -> Optional[str]:
    """pbs_cgroups leaves the job's devices in a file, for pbs_attach."""
    variables = read(in_home("aux", f"{job.id}.env"))
    visible = re.search(r"^CUDA_VISIBLE_DEVICES=(.*)", variables, re.MULTILINE)
    return adapter.gpu_names(visible.group(1)) if visible else None


def local_chunks(job: Any) -> List[Tuple[str, str]]:
    """What each of this host's chunks was given, and what it asked for."""
    # exec_host2, exec_vnode and schedselect list the same chunks in the same order.
    hosts = str(job.exec_host2).split("+")
    vnodes = re.findall(r"\((.*?)\)", str(job.exec_vnode))
    chunks = bindd_pbs.chunks_of(str(job.schedselect))
    here = pbs.get_local_nodename()
    return [(vnode, chunk) for host, vnode, chunk in zip(hosts, vnodes, chunks)
            if bindd_pbs.same_host(host, here) or bindd_pbs.same_host(vnode, here)]


def local_share(job: Any) -> Facts:
    local = local_chunks(job)
    slots = sum(bindd_pbs.ranks_of(chunk) for _, chunk in local)
    ncpus = sum(bindd_pbs.amount(vnode, "ncpus") or 0 for vnode, _ in local)
    walltime = job.Resource_List["walltime"]
    cgroup = cgroup_of(job)
    cpus = chosen_cpus(cgroup) if cgroup else None
    return dict(
        uid=pwd.getpwnam(str(job.euser)).pw_uid, slots=slots or 1,
        cpus=cpus, counted=None if cpus else ncpus, walltime=int(walltime) if walltime else None,
        gpus=gpus_of(job), reservation=bindd_pbs.reservation_of(str(job.queue)),
        # PBS tracks a job by its cgroup, so a process that is in one stays there.
        mask_only=bool(cpus), in_place=bool(cgroup and not cpus))


def decide(event: str, job: Any, **facts: object) -> Verdict:
    facts.update(source=bindd_pbs.SOURCE, job=job.id, request=request_of(job),
                 requeues=max(int(job.run_count or 1) - 1, 0))
    verdict = adapter.decide(event, facts, lambda: local_share(job))
    if verdict.message and not verdict.grant:  # the agent has logged the others
        log(f"{job.id}: {verdict.message}")
    return verdict


def for_user(text: str) -> str:
    return f"bindd: {pbs.get_local_nodename()}: {text}"


def escaped(value: str) -> str:
    """In a list of variables, a bare comma ends a value."""
    return value.replace(",", "\\,")


def record(job: Any, verdict: Verdict) -> None:
    """PBS merges the hosts' JSON objects, and shows the result in qstat -f and the accounting."""
    text = verdict.summary or f"unbound ({verdict.reason})"
    job.resources_used["bindd"] = json.dumps({pbs.get_local_nodename(): text})


def obey(event: Any, verdict: Verdict, later_task: bool = False) -> None:
    """Returns only if the job is to run."""
    job = event.job
    if verdict.action == "run":
        return
    if not later_task:  # whose rejection fails the task, and leaves the running job alone
        # The server keeps a rejection's message to its log. This is all that reaches `qstat -f`.
        refusal = re.sub(r"""['"\\]""", "", for_user(verdict.reason))
        job.Variable_List[REFUSAL_VARIABLE] = escaped(refusal)
        if verdict.action == "hold":
            job.Hold_Types = pbs.hold_types("u")
        if verdict.action == "fail":
            job.delete()
        elif event.type == pbs.EXECJOB_LAUNCH:
            # At execjob_begin a rejection requeues by itself. OpenPBS 23.06 would remember this
            # call for good, and run the job again each time that it had finished.
            job.rerun()
    event.reject(for_user(verdict.message))


def start_through(event: Any, wrapper: List[str], first: str = ":") -> None:
    """Starts the task through `wrapper` and a bash, which runs the command `first`."""
    # A script's shell comes with no arguments, and PBS would now mark it as a login shell by a
    # dash in argv[0]. bash passes that on.
    name, *arguments = event.argv or ["-" + os.path.basename(event.progname)]
    command = [*wrapper, "/bin/bash", "--noprofile", "-pc", f'{first}; exec -a "$0" "$@"']
    event.argv = [*command, name, event.progname, *arguments]
    event.progname = command[0]


def session_leaders(job: Any) -> Iterator[int]:
    """PBS starts each of a job's tasks in a session of its own, with PBS_JOBID set."""
    uid = pwd.getpwnam(str(job.euser)).pw_uid
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):  # the process has gone
            if (os.getsid(pid) == pid and os.stat(f"/proc/{pid}").st_uid == uid
                    and adapter.process_environment(pid).get("PBS_JOBID") == str(job.id)):
                yield pid


def on_begin(event: Any) -> None:
    job = event.job
    verdict = decide("start", job)
    with logging_faults():
        requirement = fit.requirement_in(" ".join(chunk for _, chunk in local_chunks(job)))
        lost = fit.forgive_lost_race(
            verdict, requirement, in_home("mom_priv", "bindd-lost-races", str(job.id)))
        if lost:
            verdict = lost
            job.run_count = int(job.run_count) - 1  # PBS holds a job by this count too
        if requirement:
            publish(event)
    obey(event, verdict)
    record(job, verdict)


def on_launch(event: Any) -> None:
    job = event.job
    later_task = job.substate == SUBSTATE_RUNNING or event.env.get("PBS_NODENUM", "0") != "0"
    verdict = decide("task", job, pid=os.getppid(), no_requeue=later_task)
    for name in (*verdict.unset, REFUSAL_VARIABLE):
        event.env.pop(name, None)
    for name, value in verdict.export.items():
        event.env[name] = escaped(value)
    obey(event, verdict, later_task)
    record(job, verdict)
    if verdict.message and not later_task:  # the hook's own output does not reach the user
        start_through(event, [], f"echo {shlex.quote(for_user(verdict.message))} >&2")
    # `run` sets the memory policy, and keeps mpirun inside a mask that no cpuset guards.
    elif verdict.grant.get("memory_policy") or verdict.grant.get("enforcement") == "affinity":
        if not local_share(job)["cpus"]:
            start_through(event, [adapter.BINDCTL, "run", f"-deadline={adapter.timeout()}",
                                  f"-source={bindd_pbs.SOURCE}", f"-job={job.id}", "--"])


def on_attach(event: Any) -> None:
    obey(event, decide("task", event.job, pid=int(event.pid), no_requeue=True), later_task=True)


def suspension_mark(job_id: str) -> str:
    """This file exists between a job's suspension and its resumption. The substate is no guide by
    itself: PBS also stops jobs while a workstation is in use, and starts them again unasked."""
    return in_home("mom_priv", "bindd-suspended", job_id)


def forget_suspension(job_id: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(suspension_mark(job_id))


@contextlib.contextmanager
def suspensions_locked() -> Iterator[None]:
    """The periodic event runs beside the others, and must not suspend a job that just resumed."""
    folder = os.open(in_home("mom_priv"), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def on_end(event: Any) -> None:
    forget_suspension(str(event.job.id))
    adapter.bindctl("hook", "end", source=bindd_pbs.SOURCE, job=event.job.id)
    publish(event)  # for the scheduling cycle that the job's end brings about


def on_suspend(event: Any) -> None:
    with suspensions_locked():
        with logging_faults():
            mark = suspension_mark(str(event.job.id))
            os.makedirs(os.path.dirname(mark), exist_ok=True)
            open(mark, "w").close()
        adapter.bindctl("hook", "suspend", source=bindd_pbs.SOURCE, job=event.job.id)
    publish(event)  # the scheduler resumes a job only where its requirement is met


def on_resume(event: Any) -> None:
    with suspensions_locked():
        verdict = adapter.decide("resume", {"source": bindd_pbs.SOURCE, "job": event.job.id})
        if verdict.action != "run":
            event.reject(for_user(verdict.message))  # PBS tries again later
        forget_suspension(str(event.job.id))
    if verdict.grant:
        record(event.job, verdict)


def publish(event: Any) -> None:
    resources = event.vnode_list[pbs.get_local_nodename()].resources_available
    for name, value in fit.publication().items():
        resources[name] = value


def on_periodic(event: Any) -> None:
    jobs = event.job_list
    try:
        with suspensions_locked():
            suspended = [job_id for job_id in jobs if jobs[job_id].substate in SUBSTATES_SUSPENDED
                         and os.path.exists(suspension_mark(job_id))]
            report = adapter.bindctl("hook", "sync", given=json.dumps(list(jobs)), jobs_from="-",
                                     source=bindd_pbs.SOURCE, suspended=json.dumps(suspended))
        for problem in report["problems"]:
            log(problem)
        # These began while the agent was down. One that does not fit stays flagged, and runs on.
        for job in (jobs[job_id] for job_id in report["unknown"]):
            for pid in session_leaders(job) if job.substate == SUBSTATE_RUNNING else ():
                decide("task", job, pid=pid, no_requeue=True)
    finally:
        publish(event)


def main() -> None:
    handlers: Dict[int, Callable[[Any], None]] = {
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
    with logging_faults():  # one that escaped would reject every job on this host
        handlers[event.type](event)
    event.accept()


main()
