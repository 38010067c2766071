"""What the PBS and Grid Engine adapters share: the way to `bindctl hook`, and common facts.

PBS embeds Python 3.6, so nothing newer is used here.
"""

import contextlib
import glob
import json
import os
import re
import subprocess
import time
from typing import Any, Callable, Dict, List, NamedTuple, Optional

# The adapters are installed in one directory, with a link to bindctl.
HOME = os.path.dirname(os.path.realpath(__file__))
BINDCTL = os.path.join(HOME, "bindctl")

# The variable in which a job states its request, where the scheduler has no resource for that.
REQUEST_VARIABLE = "BINDD_REQUEST"

# bindctl's flags by name. None and False are left out.
Facts = Dict[str, object]


class Fault(Exception):
    """The adapter cannot learn a job's facts, or bindctl gives no answer."""


class BadInput(Fault):
    """bindctl finds fault with what it was given."""


class Verdict(NamedTuple):
    """The answer of `bindctl hook`, which bindctl(1) describes."""

    action: str
    status: int = 0
    reason: str = ""
    message: str = ""
    summary: str = ""
    unset: List[str] = []
    export: Dict[str, str] = {}
    grant: Dict[str, Any] = {}


def bindctl(*words: str, given: str = "", within: Optional[float] = None,
            **flags: object) -> Dict[str, Any]:
    """Its answer, with `given` as its input. `hook` keeps to adapters.timeout by itself."""
    command = [BINDCTL, *words, "-json"] + [
        f"-{name}={value}" for name, value in flags.items()
        if value is not None and value is not False]
    try:
        done = subprocess.run([word.encode(errors="replace") for word in command],
                              input=given.encode(), stdout=subprocess.PIPE, timeout=within)
        answer: Dict[str, Any] = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise Fault(f"cannot run bindctl: {error}") from error
    if "error" in answer:
        raise (BadInput if done.returncode == os.EX_USAGE else Fault)(answer["error"])
    return answer


def decide(event: str, facts: Facts, gather: Callable[[], Facts] = dict) -> Verdict:
    """`facts` are those that are certain. A fault in gathering the rest is judged too."""
    def ask(more: Facts) -> Verdict:
        answer = bindctl("hook", event, given="", within=None, **facts, **more)
        return Verdict(**{key: answer[key] for key in Verdict._fields if key in answer})

    try:
        return ask(gather())
    except Exception as error:  # one that escaped would take the host out of service
        fault = str(error) if isinstance(error, Fault) else repr(error)
    try:
        return ask({"fault": fault})
    except Fault:
        # Nothing can read the site's choice, or count requeues.
        action = "hold" if facts.get("request") or event == "resume" else "run"
        return Verdict(action, os.EX_UNAVAILABLE, fault, fault)


def timeout() -> float:
    """The site's limit for one call, to the agent or to the scheduler."""
    try:
        return float(bindctl("config")["adapters"]["timeout"])
    except Fault:
        return 10  # as the agent does, outlive a bad configuration file


def count_start(tally: str) -> int:
    """For a scheduler that has no count: adds a byte to a file, and gives how many it had."""
    forget_before = time.time() - 7 * 24 * 3600
    try:
        os.makedirs(os.path.dirname(tally), exist_ok=True)
        for entry in os.scandir(os.path.dirname(tally)):
            with contextlib.suppress(FileNotFoundError):
                if entry.stat().st_mtime < forget_before:
                    os.unlink(entry.path)
        with open(tally, "ab") as file:
            file.write(b".")
            return file.tell() - 1
    except OSError:
        return 2**31 - 1  # without a count, requeueing might never end


def uncount_start(tally: str) -> None:
    with contextlib.suppress(OSError):
        os.truncate(tally, os.path.getsize(tally) - 1)


def host_name() -> str:
    return os.uname().nodename


def say(message: str) -> None:
    """Tells the job's user. Their output file may be full or closed, which must not matter."""
    if message:
        with contextlib.suppress(OSError):
            os.write(2, f"bindd: {host_name()}: {message}\n".encode(errors="replace"))


def gpu_names(visible: str, driver: str = "/proc/driver/nvidia/gpus") -> Optional[str]:
    """Turns a list in the manner of CUDA_VISIBLE_DEVICES into the devices that -bnear knows."""
    addresses = {}
    for path in glob.glob(os.path.join(driver, "*", "information")):
        with open(path, errors="replace") as information:
            for uuid in re.findall(r"^GPU UUID:\s*(\S+)", information.read(), re.MULTILINE):
                addresses[uuid] = os.path.basename(os.path.dirname(path))
    names = []
    for device in re.split(r"[\s,\\]+", visible):
        index = re.fullmatch(r"(?:gpu)?([0-9]{1,4})", device.lower())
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
