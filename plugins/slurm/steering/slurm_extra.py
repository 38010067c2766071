"""A job's --extra, judged against a node's Extra as Slurm does it."""

import operator
import re
from typing import Any, Dict

COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
               ">": operator.gt, ">=": operator.ge}


def term_holds(term: str, extra: Dict[str, Any]) -> bool:
    """The node's value decides the type. A missing key, or a text for a number, fails."""
    try:
        key, sign, wanted = re.split(r"([!<>=]+)", term)
        value = extra[key]
        if isinstance(value, bool):
            return bool(COMPARISONS[sign](value, wanted.lower() in ("true", "t", "yes", "y", "on")))
        return bool(COMPARISONS[sign](value, wanted if isinstance(value, str) else float(wanted)))
    except (KeyError, TypeError, ValueError):
        return False


def holds(expression: str, extra: Dict[str, Any]) -> bool:
    def group(found: "re.Match[str]") -> str:  # Slurm allows one operator in each
        return str(int("1" in found[0] if "|" in found[0] else "0" not in found[0]))

    text = re.sub(r"[^&,|()]+", lambda term: str(int(term_holds(term[0], extra))), expression)
    text, reduced = f"({text})", 1
    while reduced:
        text, reduced = re.subn(r"\([^()]*\)", group, text)
    return text == "1"
