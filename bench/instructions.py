#!/usr/bin/python3
"""Counts with callgrind the instructions of whole calls to the daemon, and of its decisions."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wall_clock import call, hold_half, host_of, private_agent

BASELINE = Path(__file__).with_name("instructions_baseline.json")
REPETITIONS = 400
JOBS_ALIVE = 7  # each ends some jobs after it began, so the occupancy keeps changing
ALLOWED_GROWTH = 1.25


class CannotMeasure(Exception):
    pass


def callgrind(profile: Path, *options: str) -> list[str]:
    return ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}", *options]


def profile_decisions(build: Path, profile: Path) -> None:
    command = callgrind(profile, "--toggle-collect=*counted_decision*")
    command += [str(build / "bench/bench_decisions"), profile.name, str(REPETITIONS)]
    subprocess.run(command, check=True)


def profile_calls(l3_caches: int, build: Path, profile: Path) -> None:
    """All that the daemon does between two calls of Stats, at each of which callgrind dumps."""
    wrapper = callgrind(profile, "--dump-before=bindd::Stats::report*")
    with private_agent(build, "-topology", host_of(l3_caches), wrapper=wrapper) as agent:
        hold_half(agent, 16 * l3_caches)
        with agent.connect() as line:
            for job in range(JOBS_ALIVE + REPETITIONS):
                if job == JOBS_ALIVE:
                    call(line, "Stats")
                call(line, "Acquire", job=str(100_000 + job), bamount=4)
                if job >= JOBS_ALIVE:
                    call(line, "Release", job=str(100_000 + job - JOBS_ALIVE))
            call(line, "Stats")
    profile.with_suffix(".1").unlink()
    profile.with_suffix(".2").replace(profile)


class Row(NamedTuple):
    name: str
    work: str
    target: int
    of: str = ""  # the row whose count the target multiplies
    profile: Callable[[Path, Path], None] = profile_decisions

    def limit(self, counts: dict[str, int]) -> int:
        return self.target * counts[self.of] if self.of else self.target


ROWS = (
    Row("call", "Acquire and Release, the whole daemon", 125_000, "", partial(profile_calls, 24)),
    Row("call_8192", "The same on 8,192 threads", 2, "call", partial(profile_calls, 256)),
    Row("pack", "Decision, -bamount 4", 2_500),
    Row("pack_8192", "The same on 8,192 threads", 10_000),
    Row("sort_filter_window", "With -bsort NSX, a filter and a window", 25_000),
    Row("tight", "-bstrategy tight, 1 to 32 cores, mean", 25_000),
    Row("refusal", "Refusing more than is free", 300),
    Row("refusal_8192", "The same refusal on 8,192 threads", 300),
)


def check_build(build: Path) -> None:
    for program in ("bindd", "bench/bench_decisions"):
        if not (build / program).exists():
            raise CannotMeasure(f"{build / program} is missing; build it first")
    options = json.loads((build / "meson-info" / "intro-buildoptions.json").read_text())
    level = next(option["value"] for option in options if option["name"] == "optimization")
    if level != "2":
        raise CannotMeasure(f"{build} has optimization={level}, and the counts are for 2")


def count_instructions(build: Path, row: Row, directory: Path) -> int:
    """The mean for one repetition."""
    profile = directory / row.name
    row.profile(build, profile)
    total = re.search(r"^totals: ([1-9]\d*)", profile.read_text(), re.MULTILINE)
    if total is None:
        raise CannotMeasure(f"callgrind counted nothing for {row.name}")
    return round(int(total[1]) / REPETITIONS)


def print_table(counts: dict[str, int]) -> None:
    print(f"{'Work':<42}{'Instructions':>13}{'Target':>9}")
    for row in ROWS:
        count, limit = counts[row.name], row.limit(counts)
        print(f"{row.work:<42}{count:>13,}{limit:>9,}{'' if count <= limit else '  missed'}")


def regressions(counts: dict[str, int]) -> list[str]:
    baseline = json.loads(BASELINE.read_text())
    return [
        f"{name} takes {count:,} instructions, a quarter or more above its {baseline[name]:,}"
        for name, count in counts.items()
        if count >= baseline[name] * ALLOWED_GROWTH
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path, default=Path("build"), help="an -O2 build")
    parser.add_argument("--json", action="store_true", help="print the rows as a JSON array")
    parser.add_argument("--profiles", type=Path, help="keep callgrind's files in this directory")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="fail if a count grew by a quarter")
    mode.add_argument("--update", action="store_true", help=f"rewrite {BASELINE.name}")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    try:
        build = arguments.build.resolve()
        check_build(build)
        with tempfile.TemporaryDirectory() as scratch:
            directory = arguments.profiles or Path(scratch)
            directory.mkdir(exist_ok=True)
            counts = {row.name: count_instructions(build, row, directory) for row in ROWS}
    except (CannotMeasure, OSError, subprocess.CalledProcessError) as error:
        print(f"instructions.py: {error}", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps([{"name": row.name, "work": row.work, "target": row.limit(counts),
                           "instructions": counts[row.name]} for row in ROWS]))
    else:
        print_table(counts)
    if arguments.update:
        BASELINE.write_text(json.dumps(counts, indent=2) + "\n")
    failures = regressions(counts) if arguments.check else []
    for failure in failures:
        print(f"instructions.py: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
