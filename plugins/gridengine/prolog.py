#!/usr/bin/env -S -i /usr/bin/python3 -BS
"""Grid Engine's root prolog: holds the job's CPUs and binds the shepherd, which starts the job.

The first line drops the environment, which is the user's. Any exit status but 0, 99 and 100 would
disable the queue, so there is no other.
"""

import contextlib
import os
import sys

import bindd_adapter as adapter
import bindd_fit as fit
from bindd_shepherd import Shepherd

EXIT_STATUS = {"run": 0, "requeue": 99, "hold": 100, "fail": 100}
REFUSALS = "/run/bindd-gridengine/refusals"
LOST_RACES = "/run/bindd-gridengine/lost-races"


def write_pairs(shepherd: Shepherd, pairs: str) -> None:
    """binstance=pe: the last column of this host's lines in $PE_HOSTFILE."""
    rows = [line.split() for line in shepherd.lines("pe_hostfile")]
    host = shepherd.setting("host")
    shepherd.rewrite(
        "pe_hostfile", [" ".join(row[:3] + [pairs] if row[0] == host else row) for row in rows])


def admit(shepherd: Shepherd) -> str:
    tally = os.path.join(REFUSALS, shepherd.job_id)
    # Anchored to the shepherd, the binding ends even if no epilog runs.
    verdict = shepherd.decide("start", anchor=shepherd.pid, requeues=adapter.count_start(tally))
    lost = fit.forgive_lost_race(verdict, fit.requirement_in(shepherd.requirement),
                                 os.path.join(LOST_RACES, shepherd.job_id))
    if lost:
        verdict = lost
        adapter.uncount_start(tally)
    adapter.say(verdict.message or verdict.summary)
    if verdict.action != "requeue":
        with contextlib.suppress(OSError):
            os.unlink(tally)
    if verdict.action == "run":
        shepherd.set_variables(verdict)
        if "BINDD_PAIRS" in verdict.export and os.path.exists(f"{shepherd.spool}/pe_hostfile"):
            write_pairs(shepherd, verdict.export["BINDD_PAIRS"])
    else:
        # Grid Engine shows this file as the job's "error reason".
        with contextlib.suppress(OSError):
            shepherd.append("error", f"bindd: {adapter.host_name()}: {verdict.reason}")
    return verdict.action


def main() -> int:
    try:
        return EXIT_STATUS[admit(Shepherd.above(os.getpid()))]
    except Exception as error:
        adapter.say(f"{error!r}; the job cannot start")
        return EXIT_STATUS["fail"]


if __name__ == "__main__":
    sys.exit(main())
