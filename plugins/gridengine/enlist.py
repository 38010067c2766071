#!/usr/bin/python3 -BES
"""Gets a binding for a starter that no prolog has served, and prints its variables for `eval`.

usage: enlist task | enlist wrapped PID

It runs as the job's user. A Grid Engine task asks the root helper. Under another scheduler, the
wrapper PID joins what a prologue made, or else asks the agent as any user may.
"""

import json
import os
import shlex
import socket
import sys
from typing import Dict

import bindd_adapter as adapter
from bindd_adapter import Agent, Failure, Job, Verdict

HELPER_SOCKET = "/run/bindd-gridengine/helper.sock"
# The helper waits in turn for the agent, for qstat, and for the agent twice more.
HELPER_WAITS = 5
REQUEST = os.environ.get(adapter.REQUEST_VARIABLE, "").strip()


def ask_helper(agent: Agent) -> Dict[str, str]:
    try:
        with socket.socket(socket.AF_UNIX) as helper:
            helper.settimeout(agent.timeout * HELPER_WAITS)
            helper.connect(HELPER_SOCKET)
            answer = json.load(helper.makefile("rb"))
    except (OSError, ValueError) as error:
        raise Failure(adapter.UNREACHABLE, f"no answer at {HELPER_SOCKET}: {error}") from error
    if "error" in answer:
        raise Failure(answer["code"], answer["error"])
    adapter.say(answer["summary"])
    return dict(answer["variables"])


def join_prologue(agent: Agent, pid: int) -> Dict[str, str]:
    job_id = os.environ["PBS_JOBID"]
    agent.call_for("attach", job_id, f"-pid={pid}")
    return agent.environment(job_id)


def counted_cpus() -> int:
    """What LSF or HTCondor says that the job has on this host. This is the user's own claim."""
    words = os.environ.get("LSB_MCPU_HOSTS", "").split()
    here = adapter.host_name().split(".")[0]
    counts = [count for host, count in zip(words[::2], words[1::2]) if host.split(".")[0] == here]
    return sum(map(int, counts)) or int(os.environ.get("OMP_NUM_THREADS", "1").split(",")[0])


def acquire_as_user(agent: Agent, pid: int) -> Dict[str, str]:
    count = counted_cpus()
    job = Job(id=f"wrapped-{pid}", uid=os.getuid(), request=REQUEST, counted=count,
              slots=count if "LSB_MCPU_HOSTS" in os.environ else 1,
              gpus=adapter.gpu_names(os.environ.get("CUDA_VISIBLE_DEVICES", "")))
    agent.acquire(job, f"-pid={pid}")
    adapter.say(adapter.summary(agent.call_for("attach", job.id, f"-pid={pid}")))
    return agent.environment(job.id)


def main() -> int:
    if sys.argv[1:] == ["task"]:
        source = "gridengine"
    else:
        source = "pbs" if "PBS_JOBID" in os.environ else "wrapper"
    agent = Agent(source)
    try:
        if source == "gridengine":
            variables = ask_helper(agent)
        else:
            enlist = join_prologue if source == "pbs" else acquire_as_user
            variables = enlist(agent, int(sys.argv[2]))
    except Exception as error:
        failure = adapter.as_failure(error)
        if agent.verdict(failure, bool(REQUEST)) is not Verdict.RUN:
            adapter.say(f"{failure}; {Verdict.END.value}")  # a starter cannot requeue
            return failure.code
        adapter.say(f"{failure}; {Verdict.RUN.value}")
        variables = adapter.UNBOUND_ENVIRONMENT
    print(f"bindd_source={source}")
    print("unset", *adapter.STALE_VARIABLES)
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
