#!/usr/bin/python3 -BES
"""Grid Engine's load sensor: reports what fits on the host for each line that it is sent."""

import sys

import bindd_adapter as adapter
import bindd_fit as fit


def main() -> None:
    for line in sys.stdin:
        if line.strip() == "quit":
            return
        values = [f"{adapter.host_name()}:{name}:{n}" for name, n in fit.publication().items()]
        print("begin", *values, "end", sep="\n", flush=True)


if __name__ == "__main__":
    main()
