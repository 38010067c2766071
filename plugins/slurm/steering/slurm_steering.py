"""What the publisher and the survey share: Slurm's commands, and bindd's keys in a node's Extra.

    bindd_X, bindd_C_in_S, ...   what is available now, by the measures of `bindctl fit`
    bindd_name, bindd_time       who said so, and when
    bindd_idle                   the idle node: "X=24x8" is 24 L3 caches of 8 of Slurm's CPUs each
    bindd_kind                   a short name for that, which a job's --extra can hold
"""

import json
import re
import subprocess
import sys
import zlib
from typing import Any, Dict, List, Optional

PREFIX = "bindd_"
IDLE = PREFIX + "idle"
# Sizes are published in these steps, so that most jobs that start or end change nothing.
RUNGS = [*range(1, 9), *(size << power for power in range(8) for size in (12, 16))]


class SlurmError(Exception):
    pass


def log(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def slurm(*command: str) -> str:
    """What one of Slurm's commands prints. MessageTimeout bounds it."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, encoding="utf-8", errors="surrogateescape")
    except OSError as error:
        raise SlurmError(f"{command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise SlurmError(f"{command[0]}: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def rows(command: str, fields: List[str], *options: str) -> List[List[str]]:
    """From sinfo or squeue. Only the last field may have a '|'."""
    columns = ",".join(f"{field}:0|" for field in fields)
    lines = slurm(command, "--noheader", "--all", f"--Format={columns}", *options).split("\n")
    found = (line[:-1].split("|", len(fields) - 1) for line in lines)
    return [["" if cell == "(null)" else cell for cell in row]
            for row in found if len(row) == len(fields)]


class Settings:
    """Which of the two means slurm.conf allows."""

    def __init__(self) -> None:
        config = dict(re.findall(r"^(\w+) += (.*)$", slurm("scontrol", "show", "config"), re.M))
        parameters = config.get("SchedulerParameters", "").lower().split(",")
        self.requirements = "extra_constraints" in parameters
        # Such a plugin owns the features, and may reboot a node to change them.
        has_plugin = config.get("NodeFeaturesPlugins", "(null)") != "(null)"
        self.preferences = "ignore_prefer_validation" in parameters and not has_plugin


def kind_name(idle: str) -> str:
    """It begins with a letter, so that Slurm takes it for no number."""
    return f"k{zlib.crc32(idle.encode(errors='replace')):08x}"


def parse_extra(text: str) -> Optional[Dict[str, Any]]:
    """None if it is not a JSON object."""
    try:
        extra = json.loads(text or "{}")
    except ValueError:
        return None
    return extra if isinstance(extra, dict) else None
