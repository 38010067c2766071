#!/usr/bin/python3 -BES
"""Gets a binding for a starter that no prolog has served, and prints its variables for `eval`.

usage: enlist task|wrapped PID

It runs as the job's user. A Grid Engine task asks the root helper. Under another scheduler, the
starter PID joins what a prologue made, or else asks the agent as any user may.
"""

import json
import os
import shlex
import socket
import sys

import bindd_adapter as adapter
from bindd_adapter import Facts, Verdict

HELPER_SOCKET = "/run/bindd-gridengine/helper.sock"
# The helper waits in turn for qstat, and for the agent six times.
HELPER_WAITS = 7


def ask_helper(known: Facts) -> Verdict:
    try:
        with socket.socket(socket.AF_UNIX) as helper:
            helper.settimeout(adapter.timeout() * HELPER_WAITS)
            helper.connect(HELPER_SOCKET)
            answer = json.load(helper.makefile("rb"))
    except (OSError, ValueError) as error:
        answer = {"error": f"no answer at {HELPER_SOCKET}: {error}"}
    if "error" in answer:
        return adapter.decide("task", dict(known, fault=answer["error"]))
    return Verdict(**answer)


def claimed_share() -> Facts:
    """What LSF or HTCondor says that the job has on this host. This is the user's own claim."""
    words = os.environ.get("LSB_MCPU_HOSTS", "").split()
    here = adapter.host_name().split(".")[0]
    slots = sum(int(n) for host, n in zip(words[::2], words[1::2]) if host.split(".")[0] == here)
    return dict(slots=slots or 1,
                counted=slots or int(os.environ.get("OMP_NUM_THREADS", "1").split(",")[0]),
                gpus=adapter.gpu_names(os.environ.get("CUDA_VISIBLE_DEVICES", "")))


def main() -> int:
    kind, pid = sys.argv[1:]
    known: Facts = dict(source="gridengine", job=f"wrapped-{pid}", pid=pid, no_requeue=True,
                        request=os.environ.get(adapter.REQUEST_VARIABLE, "").strip())
    if kind == "task":
        verdict = ask_helper(known)
    elif "PBS_JOBID" in os.environ:
        known.update(source="pbs", job=os.environ["PBS_JOBID"])
        verdict = adapter.decide("task", known)._replace(summary="")  # the prologue has said it
    else:
        known.update(source="wrapper", anchor=pid)
        verdict = adapter.decide("start", known, claimed_share)
    adapter.say(verdict.message or verdict.summary)
    if verdict.action != "run":
        return verdict.status
    print(f"bindd_source={known['source']}")
    print("unset", *verdict.unset)
    for name, value in verdict.export.items():
        print(f"export {name}={shlex.quote(value)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
