#!/usr/bin/python3
"""Counts the instructions of placement decisions with callgrind."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

BASELINE = Path(__file__).with_name("instructions_baseline.json")
DECISIONS = 400
ALLOWED_GROWTH = 1.25


class Row(NamedTuple):
    name: str
    work: str
    target: int


ROWS = (
    Row("pack", "Decision, -bamount 4", 2_500),
    Row("pack_8192", "The same on 8,192 threads", 10_000),
    Row("sort_filter_window", "With -bsort NSX, a filter and a window", 25_000),
    Row("tight", "-bstrategy tight, 1 to 32 cores, mean", 50_000),
    Row("refusal", "Refusing more than is free", 300),
    Row("refusal_8192", "The same refusal on 8,192 threads", 300),
)


class CannotMeasure(Exception):
    pass


def find_program(build: Path) -> Path:
    program = build / "bench" / "bench_decisions"
    if not program.exists():
        raise CannotMeasure(f"{program} is missing; build it first")
    options = json.loads((build / "meson-info" / "intro-buildoptions.json").read_text())
    level = next(option["value"] for option in options if option["name"] == "optimization")
    if level != "2":
        raise CannotMeasure(f"{build} has optimization={level}, and the counts are for 2")
    return program.resolve()


def count_instructions(program: Path, row: Row) -> int:
    """The mean for one decision."""
    with tempfile.NamedTemporaryFile("r", prefix="callgrind.") as profile:
        command = ["valgrind", "--quiet", "--tool=callgrind", "--toggle-collect=*counted_decision*"]
        command += [f"--callgrind-out-file={profile.name}", str(program), row.name, str(DECISIONS)]
        subprocess.run(command, check=True)
        total = re.search(r"^totals: ([1-9]\d*)", Path(profile.name).read_text(), re.MULTILINE)
    if total is None:
        raise CannotMeasure(f"callgrind counted nothing for {row.name}")
    return round(int(total[1]) / DECISIONS)


def print_table(counts: dict[str, int]) -> None:
    print(f"{'Work':<42}{'Instructions':>13}{'Target':>9}")
    for row in ROWS:
        verdict = "" if counts[row.name] <= row.target else "  missed"
        print(f"{row.work:<42}{counts[row.name]:>13,}{row.target:>9,}{verdict}")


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
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="fail if a count grew by a quarter")
    mode.add_argument("--update", action="store_true", help=f"rewrite {BASELINE.name}")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    try:
        program = find_program(arguments.build)
        counts = {row.name: count_instructions(program, row) for row in ROWS}
    except (CannotMeasure, OSError, subprocess.CalledProcessError) as error:
        print(f"instructions.py: {error}", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps([{**row._asdict(), "instructions": counts[row.name]} for row in ROWS]))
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
