#!/usr/bin/python3 -BES
"""Grid Engine's load sensor: reports the host's free units for each line that it is sent."""

import sys

import bindd_adapter as adapter


def main() -> None:
    for line in sys.stdin:
        if line.strip() == "quit":
            return
        values = [f"{adapter.host_name()}:{name}:{n}" for name, n in adapter.free_units().items()]
        print("begin", *values, "end", sep="\n", flush=True)


if __name__ == "__main__":
    main()
