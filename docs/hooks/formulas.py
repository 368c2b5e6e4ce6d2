"""Copies each primal and dual from `formulations/typeset.py` to its marker in the manual.

The copy is stored because GitHub shows the pages unbuilt.
"""

import re
from pathlib import Path

from dualgap.formulations import typeset


def refreshed(text):
    return re.sub(
        r"(<!-- typeset\.(\w+) -->\n)(```math\n.*?```\n)?",
        lambda found: f"{found[1]}```math\n{getattr(typeset, found[2])}\n```\n",
        text,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for path in Path(__file__).parents[1].glob("*.md"):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
