#!/usr/bin/env -S -i /usr/bin/python3 -BS
"""Grid Engine's root prolog: holds the job's CPUs and binds the shepherd, which starts the job.

The first line drops the environment, which is the user's. Any exit status but 0, 99 and 100 would
disable the queue, so there is no other.
"""

import contextlib
import os
import sys

import bindd_adapter as adapter
from bindd_adapter import Agent, Failure, Verdict
from bindd_shepherd import SOURCE, Shepherd

EXIT_STATUS = {Verdict.RUN: 0, Verdict.REQUEUE: 99, Verdict.GIVE_UP: 100, Verdict.END: 100}
REFUSALS = "/run/bindd-gridengine/refusals"


def forget_refusals(job_id: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(os.path.join(REFUSALS, job_id))


def write_pairs(shepherd: Shepherd, pairs: str) -> None:
    """binstance=pe: the last column of this host's lines in $PE_HOSTFILE."""
    rows = [line.split() for line in shepherd.lines("pe_hostfile")]
    host = shepherd.setting("host")
    shepherd.rewrite(
        "pe_hostfile", [" ".join(row[:3] + [pairs] if row[0] == host else row) for row in rows])


def bind(agent: Agent, shepherd: Shepherd) -> None:
    shepherd.set_variables(adapter.UNBOUND_ENVIRONMENT)
    # Anchored to the shepherd, the binding ends even if no epilog runs.
    agent.acquire(shepherd.job(agent.timeout), f"-pid={shepherd.pid}")
    grant = agent.call_for("attach", shepherd.job_id, f"-pid={shepherd.pid}")
    shepherd.set_variables(agent.environment(shepherd.job_id))
    if grant.get("pairs"):
        write_pairs(shepherd, grant["pairs"])
    adapter.say(adapter.summary(grant))


def refuse(agent: Agent, shepherd: Shepherd, failure: Failure) -> Verdict:
    requeues = adapter.count_refusal(REFUSALS, shepherd.job_id)  # Grid Engine has no count
    return agent.verdict(failure, bool(shepherd.request), requeues)


def admit() -> Verdict:
    agent = Agent(SOURCE)
    shepherd = Shepherd.above(os.getpid())
    verdict = Verdict.RUN
    try:
        bind(agent, shepherd)
    except Exception as error:
        failure = adapter.as_failure(error)
        verdict = refuse(agent, shepherd, failure)
        adapter.say(f"{failure}; {verdict.value}")
        if verdict is not Verdict.RUN:
            # Grid Engine shows this file as the job's "error reason".
            with contextlib.suppress(OSError):
                shepherd.append("error", f"bindd: {adapter.host_name()}: {failure}")
    if verdict is not Verdict.REQUEUE:
        forget_refusals(shepherd.job_id)
    return verdict


def main() -> int:
    try:
        return EXIT_STATUS[admit()]
    except Exception as error:
        adapter.say(f"{adapter.as_failure(error)}; {Verdict.END.value}")
        return EXIT_STATUS[Verdict.END]


if __name__ == "__main__":
    sys.exit(main())
