"""Writes each built-in formulation's derived primal and dual after its marker in the manual.

The copy is stored because GitHub shows the pages unbuilt.
"""

import re
from math import inf
from pathlib import Path

from dualgap import formulations

MARKER = r"<!-- derived: (\w+)(, hard)? -->\n"


def _block(found):
    kind = getattr(formulations, found[2])
    return f"{found[1]}```math\n{(kind(C=inf) if found[3] else kind()).latex}\n```\n"


def refreshed(text):
    return re.sub(rf"({MARKER})(```math\n.*?```\n)?", _block, text, flags=re.DOTALL)


if __name__ == "__main__":
    for path in Path(__file__).parents[1].glob("*.md"):
        stored = path.read_text(encoding="utf-8")
        if (fresh := refreshed(stored)) != stored:
            path.write_text(fresh, encoding="utf-8")
