"""Reads the manual pages, for the tests that run their examples."""

import re

ESCAPES = {"-": "-", "e": "\\", "\\": "\\", "&": "", "(aq": "'", "(dq": '"', "(ti": "~",
           "(ha": "^", "(ga": "`", "(rs": "\\", " ": " ", "~": " ", "%": "", ":": ""}


def plain(roff):
    roff = re.sub(r"\\f[BIRP]", "", roff)
    return re.sub(r"\\(\(..|.)", lambda escape: ESCAPES.get(escape[1], escape[0]), roff)


def example_blocks(roff):
    """The text of each .EX block."""
    return [plain(block) for block in re.findall(r"^\.EX\n(.*?)^\.EE$", roff, re.M | re.S)]
