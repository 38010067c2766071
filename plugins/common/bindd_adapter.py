"""What the PBS and Grid Engine adapters share: calls to bindctl, and what a failure means.

PBS embeds Python 3.6, so nothing newer is used here.
"""

import contextlib
import enum
import glob
import json
import os
import re
import subprocess
import sys
import time
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

# The adapters are installed in one directory, with a link to bindctl.
HOME = os.path.dirname(os.path.realpath(__file__))
BINDCTL = os.path.join(HOME, "bindctl")

# The variable in which a job states its request, where the scheduler has no resource for that.
REQUEST_VARIABLE = "BINDD_REQUEST"
UNITS = ("T", "C", "Y", "X", "S", "N", "ET", "E", "EY", "EX", "ES", "EN")
UNBOUND_ENVIRONMENT = {
    "SGE_BINDING_INSTANCE": "NONE",
    "SGE_BINDING_TOPOLOGY": "NONE",
    "SGE_BINDING_CPUSET": "0x0",
}
# These describe one binding on one host, so inherited values are always wrong.
STALE_VARIABLES = tuple(f"BINDD_{name}" for name in (
    "JOB", "CPUS", "MEMS", "TOPOLOGY", "SLOTS", "SLOT", "PAIRS", "GPUS", "NICS", "INFINIBAND",
    "DEVICES"))

INVALID, NEVER, NOT_FOUND, UNREACHABLE, BUSY, NOT_PERMITTED = 64, 65, 66, 69, 75, 77

Answer = Dict[str, Any]


class Failure(Exception):
    """Why a job is not bound. `code` is one of bindctl's exit codes."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__("".join(c if c.isprintable() else "?" for c in message))
        self.code = code


def as_failure(error: Exception) -> Failure:
    """A fault in an adapter must not take a host out of service: it counts as an absent agent."""
    return error if isinstance(error, Failure) else Failure(UNREACHABLE, repr(error))


class Job(NamedTuple):
    """A job's share of this host, as its scheduler sees it."""

    id: str
    uid: int
    request: str  # the one-word form; empty if the job asked for nothing
    slots: int
    counted: Optional[int]
    attempt: Optional[int] = None
    walltime: Optional[str] = None
    gpus: Optional[str] = None
    reservation: Optional[str] = None
    cpus: Optional[str] = None  # where the scheduler chooses


class Verdict(enum.Enum):
    """What becomes of a job that is not bound. The values are shown to its user."""

    RUN = "the job runs unbound"
    REQUEUE = "the job is requeued"
    GIVE_UP = "the job is not requeued again"
    END = "the job cannot run"


def _bindctl(arguments: Sequence[str], timeout: float) -> str:
    try:
        done = subprocess.run(
            [BINDCTL.encode()] + [word.encode(errors="replace") for word in arguments],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            timeout=timeout)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise Failure(UNREACHABLE, f"cannot run bindctl: {error}") from error
    # Under `run`, the last line is its command's answer.
    output = done.stdout.decode(errors="replace").rstrip("\n").rpartition("\n")[2]
    if done.returncode == 0:
        return output
    try:
        answer = json.loads(output)
        message = answer.get("error") or f"{answer['refused']}: {answer['reason']}"
    except (ValueError, KeyError):
        said = re.sub("^bindctl: ", "", done.stderr.decode(errors="replace").strip())
        message = said or f"status {done.returncode}"
    raise Failure(done.returncode, message)


class Agent:
    """This host's agent, as the scheduler `source` uses it. Every call has a deadline."""

    # How long bindctl may take beyond its wait for the agent.
    _SLACK = 10.0

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            site = json.loads(_bindctl(["config", "-json"], self._SLACK))
        except Failure:
            site = {}  # as the agent does, outlive a bad configuration file
        adapters = site.get("adapters", {})
        self.timeout = float(adapters.get("timeout", 10))
        self._max_requeues = int(adapters.get("max_requeues", 3))
        self._when_unreachable = adapters.get("when_unreachable", "by_request")
        self._refuses = site.get("enabled", True) and not site.get("observe", False)

    def command(self, verb: str, *arguments: str) -> List[str]:
        return [verb, "-json", f"-deadline={self.timeout}", *arguments]

    def call(self, verb: str, *arguments: str) -> Answer:
        output = _bindctl(self.command(verb, *arguments), self.timeout + self._SLACK)
        answer: Answer = json.loads(output)
        return answer

    def naming(self, job_id: str) -> List[str]:
        return [f"-job={job_id}", f"-source={self.source}"]

    def call_for(self, verb: str, job_id: str, *arguments: str) -> Answer:
        return self.call(verb, *self.naming(job_id), *arguments)

    def acquire(self, job: Job, *arguments: str, verb: str = "acquire") -> Answer:
        return self.call_for(verb, job.id, *self._describe(job), *arguments)

    def environment(self, job_id: str) -> Dict[str, str]:
        return self.call_for("env", job_id)

    def free_units(self) -> Dict[str, int]:
        """The resources that a scheduler can compare a job's needs with. No agent, nothing free."""
        try:
            available = self.call("status")["available"]
        except Failure:
            available = {}
        return {f"bindd_free_{unit.lower()}": available.get(unit, 0) for unit in UNITS}

    def verdict(self, failure: Failure, asked: bool, requeues: int = 0) -> Verdict:
        """`asked`: the job made a request. `requeues`: how often it has been sent back so far."""
        if not self._refuses:
            return Verdict.RUN
        if asked and failure.code in (INVALID, NOT_PERMITTED):
            return Verdict.END
        if failure.code not in (BUSY, NEVER):
            if self._when_unreachable == "run" or (self._when_unreachable != "fail" and not asked):
                return Verdict.RUN
        return Verdict.REQUEUE if requeues < self._max_requeues else Verdict.GIVE_UP

    def _describe(self, job: Job) -> List[str]:
        if job.counted == 0:  # the job has only memory or devices here
            return ["-bamount=0", f"-uid={job.uid}", f"-attempt={job.attempt or 0}"]
        # The request travels as one flag's value, so no part of it can be taken for another flag.
        word = _bindctl(["check", f"-binding={job.request}"], self._SLACK) if job.request else ""
        request = dict(re.findall(r"(\w+)=(.*?)(?=,\w+=|$)", word))
        if "parent" in request:
            raise Failure(INVALID, "-parent: the scheduler decides what a job lies in")
        request.setdefault("slots", str(max(job.slots, 1)))
        if job.walltime:
            request["walltime"] = job.walltime
        flags = {
            "binding": ",".join(f"{name}={value}" for name, value in request.items()),
            "uid": job.uid, "counted": job.counted, "attempt": job.attempt, "gpus": job.gpus,
            "reservation": job.reservation, "cpus": job.cpus,
        }
        given = [f"-{name}={value}" for name, value in flags.items() if value is not None]
        return given if job.request else given + ["-implicit"]


def count_refusal(directory: str, job_id: str) -> int:
    """Adds a byte to the job's file there, and returns how many it had before."""
    forget_before = time.time() - 7 * 24 * 3600
    try:
        os.makedirs(directory, exist_ok=True)
        for entry in os.scandir(directory):
            with contextlib.suppress(FileNotFoundError):
                if entry.stat().st_mtime < forget_before:
                    os.unlink(entry.path)
        with open(os.path.join(directory, job_id.replace("/", "_")), "ab") as tally:
            tally.write(b".")
            return tally.tell() - 1
    except OSError:
        return sys.maxsize  # without a count, requeueing might never end


def host_name() -> str:
    return os.uname().nodename


def say(message: str) -> None:
    """Tells the job's user. Their output file may be full or closed, which must not matter."""
    with contextlib.suppress(OSError):
        os.write(2, f"bindd: {host_name()}: {message}\n".encode(errors="replace"))


def summary(grant: Answer) -> str:
    """A grant in one line, for the job's user."""
    if grant.get("unbound") or not grant["cpus"]:
        return f"unbound ({grant.get('unbound', 'no CPUs were asked for')})"
    return f"{grant['binding']} {grant['topology']} CPUs {grant['cpus']}"


def gpu_names(visible: str, driver: str = "/proc/driver/nvidia/gpus") -> Optional[str]:
    """Turns a list in the manner of CUDA_VISIBLE_DEVICES into the devices that -bnear knows."""
    addresses = {}
    for path in glob.glob(os.path.join(driver, "*", "information")):
        with open(path, errors="replace") as information:
            for uuid in re.findall(r"^GPU UUID:\s*(\S+)", information.read(), re.MULTILINE):
                addresses[uuid] = os.path.basename(os.path.dirname(path))
    names = []
    for device in re.split(r"[\s,\\]+", visible):
        index = re.fullmatch(r"(?:gpu)?([0-9]{1,4})", device)
        if index:
            names.append(f"gpu:{int(index.group(1))}")
        elif device in addresses:
            names.append(addresses[device])
    return ",".join(names) or None


def process_status(pid: int) -> Dict[str, str]:
    with open(f"/proc/{pid}/status", errors="replace") as status:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in status)}


def process_environment(pid: int) -> Dict[str, str]:
    with open(f"/proc/{pid}/environ", errors="replace") as environ:
        pairs = (entry.partition("=") for entry in environ.read().split("\0"))
        return {name: value for name, _, value in pairs if name}
