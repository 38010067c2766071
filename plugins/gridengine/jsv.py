#!/usr/bin/python3 -BES
"""Grid Engine's submission verifier: sizes a job for its request, and sends it where that fits.

It speaks the protocol of jsv(1), under the master or under qsub.
"""

import fnmatch
import glob
import os
import re
import select
import subprocess
import sys
import threading
import time
from typing import Dict, Iterator, List, Tuple
from xml.etree import ElementTree

import bindd_adapter as adapter
import bindd_fit as fit
from bindd_adapter import Fault
from bindd_shepherd import ONE_TASK_PE, REQUIREMENT_VARIABLE

Command = Tuple[str, ...]

# How long Grid Engine must be silent after a word of the protocol. Every job waits for the first.
SECONDS_AFTER_BEGIN = 0.01
SECONDS_WHEN_IN_DOUBT = 1
PLAIN_HOST = r"[\w.*?-]+"  # not an expression


class Master:
    """Its answers, renewed in the background: it may be busy waiting for this very verifier."""

    def __init__(self) -> None:
        self._asked: Dict[Command, Tuple[float, threading.Thread]] = {}
        self._answers: Dict[Command, str] = {}

    def ask(self, commands: List[Command], seconds: float) -> List[str]:
        now = time.monotonic()
        for command in commands:
            if command not in self._asked or now - self._asked[command][0] > fit.MEMORY_SECONDS:
                self._asked[command] = now, threading.Thread(
                    target=self._run, args=(command,), daemon=True)
                self._asked[command][1].start()
        for command in commands:
            since, thread = self._asked[command]
            # With an older answer at hand, only the job that renews it waits, and not for long.
            until = min(since + 2, now + seconds) if command in self._answers else now + seconds
            thread.join(max(until - time.monotonic(), 0))
            if command not in self._answers:
                raise Fault(f"no answer from {command[0]}")
        return [self._answers[command] for command in commands]

    def _run(self, command: Command) -> None:
        own = glob.glob(os.path.join(os.environ.get("SGE_ROOT", "/"), "bin", "*", ""))
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), *own])
        try:
            self._answers[command] = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL, env=dict(os.environ, PATH=path),
                timeout=fit.MEMORY_SECONDS).stdout.decode(errors="replace")
        except (OSError, subprocess.SubprocessError):
            self._answers.pop(command, None)


def is_named(queue: str, host: str, patterns: str) -> bool:
    """Whether -q allows a queue on a host. A host group is taken to have every host."""
    for queues, _, hosts in (pattern.partition("@") for pattern in patterns.split(",")):
        if fnmatch.fnmatchcase(queue, queues or "*") and (
                hosts[:1] in ("", "@")
                or fnmatch.fnmatch(host.lower().split(".")[0], hosts.lower().split(".")[0])):
            return True
    return False


def selection(patterns: str, named: Dict[str, str]) -> Command:
    """Asks for the job's queues, if it names a group or an expression, as only the master knows."""
    if "@@" not in patterns and "q" not in named and re.fullmatch(PLAIN_HOST, named.get("h", "*")):
        return ()
    # The user's word must never be taken for an option.
    queues = ("-q", patterns) if re.match(r"[^-]", patterns) else ()
    resources = ",".join(f"{name}={value}" for name, value in named.items())
    return ("qselect", *queues, *(("-l", resources) if resources else ()))


def hosts_for(patterns: str, hostname: str, survey: str, steered: List[str],
              selected: List[str]) -> List[str]:
    """Each as it is when idle. One in a queue that is not steered is not known."""
    hosts = []
    only = hostname if re.fullmatch(PLAIN_HOST, hostname) else ""
    for host in ElementTree.fromstring(survey).iter("host"):
        name = host.get("name", "")
        idle = host.findtext(f"resourcevalue[@name='{fit.IDLE}']", "")
        for queue in (queue.get("name", "") for queue in host.iter("queue")):
            if (f"{queue}@{name}" in selected if selected
                    else is_named(queue, name, patterns) and is_named(queue, name, f"@{only}")):
                hosts.append(idle if f"{queue}@{name}" in steered else "")
    return hosts


def slots_on_a_host(environment: str, slots: int) -> int:
    """The fewest that a parallel environment gives a job's fullest host."""
    rule = re.search(r"^allocation_rule\s+(\$pe_slots|[0-9]+)\s*$", environment, re.MULTILINE)
    if not rule:
        return 1
    return slots if rule.group(1) == "$pe_slots" else int(rule.group(1))


def with_requirement(resources: str, requirement: fit.Requirement) -> str:
    """The user's own requests stay, and so does one of theirs for more than the job needs."""
    own = fit.requirement_in(resources)
    raised = {name: least for name, least in requirement.items() if least > own.get(name, 0)}
    kept = [term for term in resources.split(",") if term and term.split("=")[0] not in raised]
    return ",".join(kept + [f"{name}={least}" for name, least in raised.items()])


def corrections(master: Master, job: Dict[str, str], request: str) -> List[str]:
    # Open Cluster Scheduler 9.1 sends bamount for every job, and 0 for one that it does not bind.
    is_bound_by_scheduler = job.get("binding_strategy") or job.get("bamount", "0") != "0"
    # A reservation's CPUs are not published as free.
    if not request or job.get("ar", "0") != "0" or is_bound_by_scheduler:
        return []
    planner = fit.Planner(request)
    pe, slots = job.get("pe_name", ONE_TASK_PE), int(job.get("pe_min", 1))
    is_one_task = pe == ONE_TASK_PE
    questions: List[Command] = [
        ("qhost", "-q", "-F", fit.IDLE, "-xml"), ("qselect", "-pe", ONE_TASK_PE)]
    # The user's word may be a pattern, and must never be taken for an option.
    if not is_one_task and re.fullmatch(r"\w[\w.-]*", pe):
        questions.append(("qconf", "-sp", pe))
    survey, steered, *environment = master.ask(questions, planner.seconds_left() - 1)
    tasks = slots_on_a_host("".join(environment), slots)
    # Open Cluster Scheduler gives these lists a scope.
    scope = "global_" if {"global_q_hard", "global_l_hard"} & set(job) else ""
    queues, resources = job.get(f"{scope}q_hard", ""), job.get(f"{scope}l_hard", "")
    named = dict(re.findall(r"(?:^|,)(h|q)(?:ostname|name)?=([^,]*)", resources))
    question = selection(queues, named)
    selected = master.ask([question], planner.seconds_left() - 1)[0] if question else ""
    hosts = hosts_for(queues, named.get("h", ""), survey, steered.split(), selected.split())
    plan = planner.plan(hosts, fit.Demand(tasks, tasks, slots))
    if not plan:
        return []
    lines = [f"ENV ADD {REQUIREMENT_VARIABLE} {with_requirement('', plan.requirement) or 'none'}"]
    if plan.requirement:
        lines.append(f"PARAM {scope}l_hard {with_requirement(resources, plan.requirement)}")
    # The slots of any other parallel job are its ranks, and are not for a verifier to change.
    if is_one_task and plan.cpus > slots:
        lines += [f"PARAM pe_name {ONE_TASK_PE}", f"PARAM pe_min {plan.cpus}",
                  f"PARAM pe_max {max(plan.cpus, int(job.get('pe_max', 1)))}"]
    return lines


def one_line(text: object) -> str:
    """Grid Engine uses a verifier's message as a format for printf."""
    return " ".join(str(text).replace("%", " percent ").split())[:500]


def verify(master: Master, job: Dict[str, str], request: str) -> List[str]:
    try:
        lines = corrections(master, job, request)
    except fit.Rejection as rejection:
        return [f"RESULT STATE REJECT bindd: {one_line(rejection)}"]
    except Exception as error:  # a verifier that ended would reject the job
        return [f"LOG WARNING bindd: a job is not steered: {one_line(repr(error))}",
                "RESULT STATE ACCEPT"]
    return [*lines, f"RESULT STATE {'CORRECT' if lines else 'ACCEPT'}"]


class Conversation:
    """Grid Engine sends a job's arguments unescaped, so any line may be a user's text.

    What marks a real START, BEGIN or QUIT is that Grid Engine then falls silent.
    """

    def __init__(self) -> None:
        self._unread = b""

    def __iter__(self) -> Iterator[str]:
        while b"\n" in self._unread or self._read():
            if b"\n" in self._unread:
                line, _, self._unread = self._unread.partition(b"\n")
                yield os.fsdecode(line)

    def is_silent(self, seconds: float) -> bool:
        if not self._unread and select.select([sys.stdin], [], [], seconds)[0]:
            self._read()
        return not self._unread

    def say(self, lines: List[str]) -> None:
        sys.stdout.buffer.write(os.fsencode("".join(f"{line}\n" for line in lines)))
        sys.stdout.flush()

    def _read(self) -> bytes:
        chunk = os.read(sys.stdin.fileno(), 65536)
        self._unread += chunk
        return chunk


def next_job(conversation: Conversation) -> bool:
    """Anything before START is the rest of a job that was answered too early."""
    patience = 0
    for line in conversation:
        if line in ("START", "QUIT") and conversation.is_silent(patience):
            return line == "START"
        patience = SECONDS_WHEN_IN_DOUBT
    return False


def answer_job(conversation: Conversation, master: Master) -> None:
    job: Dict[str, str] = {}
    request = ""
    conversation.say(["SEND ENV", "STARTED"])
    for line in conversation:
        word, _, rest = line.partition(" ")
        name, _, value = rest.partition(" ")
        if word == "PARAM":
            job[name] = value
        elif word == "ENV" and value.partition(" ")[0] == adapter.REQUEST_VARIABLE:
            # Blanks other than the space come as escapes.
            request = re.sub(r"\\[nrt]", " ", value.partition(" ")[2]).strip()
        elif line == "BEGIN" and conversation.is_silent(SECONDS_AFTER_BEGIN):
            conversation.say(verify(master, job, request))
            return


def main() -> None:
    conversation, master = Conversation(), Master()
    while next_job(conversation):
        answer_job(conversation, master)


if __name__ == "__main__":
    main()
