"""Adds up a folder of JUnit reports, and exits 1 if anything failed or nothing ran."""

import sys
from pathlib import Path
from xml.etree import ElementTree

CAUSE_LENGTH = 600


def main(folder: Path) -> int:
    passed, skipped = 0, 0
    failed: list[str] = []
    for report in sorted(folder.glob("*.xml")):
        for case in ElementTree.parse(report).iter("testcase"):
            if faults := case.findall("failure") + case.findall("error"):
                cause = " ".join(faults[0].get("message", "").split())
                failed.append(f"{report.stem}: {case.get('name')} {cause[:CAUSE_LENGTH]}")
            elif case.find("skipped") is not None:
                skipped += 1
            else:
                passed += 1
    for name in failed:
        print("FAILED", name)
    if skipped:
        print(f"{skipped} skipped")
    print(f"{passed} passed, {len(failed)} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
