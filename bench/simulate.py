#!/usr/bin/env python3
"""Prints the simulator's tables: what each strategy does to a busy host, and how cost grows."""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workload import HOST, SIZES, WEIGHTS, workload

CANDIDATES = "pack,bsort=SX,bsort=sX,tight,spread,energy,cache"


@dataclass
class Run:
    report: dict[str, Any]
    cpu_seconds: float
    peak_mib: float


def simulate(build: Path, trace: Path, hosts: int, *flags: str, host: str = HOST) -> Run:
    command = [str(build / "bindctl-tools"), "simulate", "-json", "-topology", host,
               "-hosts", str(hosts), "-trace", str(trace), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        report = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(report["error"])
    return Run(report, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def write_trace(trace: Path, jobs: int, hosts: int, load: float = 0.85,
                distinct: bool = False) -> None:
    with trace.open("w") as file:
        file.writelines(workload(jobs, hosts, load, distinct=distinct))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def strategies(build: Path, trace: Path) -> None:
    results = []
    for load in (0.85, 0.89):
        write_trace(trace, 100_000, 1, load=load)
        results.append(simulate(build, trace, 1, "-compare", CANDIDATES).report["results"])
    print_heading("Request", "Split L3s", "Crossed sockets", "Dies awake, of 24",
                  "Split, up to 89% full", "Crossed, up to 89% full")
    for usual, fuller in zip(*results):
        print_row(f"`{usual['name']}`", f"{usual['split_l3']:.1%}",
                  f"{usual['crossed_sockets']:.1%}", f"{usual['dies_awake']:.1f}",
                  f"{fuller['split_l3']:.1%}", f"{fuller['crossed_sockets']:.1%}")
    print("\nMean load:", " and ".join(f"{run[0]['utilisation']:.0%}" for run in results))


def unsplit_wait(build: Path, trace: Path) -> None:
    """A full queue of jobs of 5 to 30 seconds. The waits are 1%, 3% and 10% of their mean."""
    generator = random.Random(1)
    jobs = ({"submit": 0, "cpus": generator.choices(SIZES, WEIGHTS)[0],
             "runtime": round(generator.uniform(5, 30), 3)} for _ in range(30_000))
    trace.write_text("".join(json.dumps(job) + "\n" for job in jobs))
    print_heading("Longest wait, as a share of the mean run time", "0", "1%", "3%", "10%", "any")
    for hosts, caches in (4, 4), (16, 12):
        results = simulate(build, trace, hosts, "-unsplit_wait", "0,0.175,0.525,1.75,1d",
                           host=("S" + ("X" + "C" * 8) * caches) * 2).report["results"]
        for key, label in ("split_l3", "split L3s"), ("utilisation", "cores in use"):
            print_row(f"{hosts} hosts of {16 * caches} cores: {label}",
                      *(f"{result[key]:.1%}" for result in results))


def scaling(build: Path, trace: Path) -> None:
    print_heading("Dispatch", "Jobs", "Hosts", "CPU time", "Ratio", "Peak memory",
                  "Hosts asked, per job")
    sizes = ((100_000, 100), (1_000_000, 1000))
    for jobs, hosts in sizes:
        write_trace(trace.with_name(str(jobs)), jobs, hosts)
    for dispatch in ("count", "fit"):
        turns = [[simulate(build, trace.with_name(str(jobs)), hosts, "-dispatch", dispatch)
                  for jobs, hosts in sizes] for _ in range(5)]
        times = [statistics.median(run.cpu_seconds for run in runs) for runs in zip(*turns)]
        for (jobs, hosts), seconds, run in zip(sizes, times, turns[0]):
            print_row(f"`{dispatch}`", f"{jobs:,}", f"{hosts:,}", f"{seconds:.2f} s",
                      f"{seconds / times[0]:.1f}", f"{run.peak_mib:.0f} MiB",
                      f"{run.report['decisions'] / jobs:.2f}")


def all_different(build: Path, trace: Path) -> None:
    print_heading("Different jobs", "Hosts", "CPU time", "Hosts asked")
    for jobs in (20, 40, 80, 160):
        write_trace(trace, jobs, jobs // 2, distinct=True)
        runs = [simulate(build, trace, jobs // 2) for _ in range(20)]
        print_row(jobs, jobs // 2, f"{1000 * min(run.cpu_seconds for run in runs):.1f} ms",
                  runs[0].report["decisions"])


def main() -> None:
    tables = {table.__name__: table
              for table in (strategies, unsplit_wait, scaling, all_different)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--only", choices=tables)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name in [arguments.only] if arguments.only else tables:
            tables[name](arguments.build, Path(directory, "trace.swf"))


if __name__ == "__main__":
    main()
