#!/usr/bin/python3
"""An example verifier; bindd.json(5) describes what it reads and what it may answer.

Users may not take whole sockets, may not take the last free core, and are placed tightly.
"""

import json
import sys
from typing import Any


def judge(question: dict[str, Any]) -> dict[str, Any]:
    request = question["request"]
    unit = request.get("bunit", "C")
    if question["uid"] == 0:
        return {"action": "accept"}
    if unit in ("S", "ES"):
        return {"action": "reject", "message": "ask for cores or L3 caches, not whole sockets"}
    if unit == "C" and question["available"]["C"] == 1:
        return {"action": "busy", "message": "the last free core is kept for maintenance"}
    if "bstrategy" not in request:
        return {"action": "change", "request": {"bstrategy": "tight"}}
    return {"action": "accept"}


if __name__ == "__main__":
    json.dump(judge(json.load(sys.stdin)), sys.stdout)
