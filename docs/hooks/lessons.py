"""A stored notebook as a page."""

import json
import re

from mathml import unlike_tags

_NOTICE = """!!! note "This page is a still copy of a notebook"
    Sliders, buttons and the checks of your answers work only in the notebook itself.
    Run `make lab` and open `{name}`."""


def _output(output):
    data = {kind: "".join(text) for kind, text in output.get("data", {}).items()}
    if "image/png" in data:
        source = data["image/png"].replace("\n", "")
        return f'<p><img src="data:image/png;base64,{source}" alt="The figure that this code draws"></p>'
    if "text/markdown" in data:
        return data["text/markdown"]
    if "text/latex" in data:
        return data["text/latex"]
    if "application/vnd.jupyter.widget-view+json" in data:
        return "*This output is interactive, and appears only in the notebook.*"
    if "text/html" in data:
        plain = re.sub(
            r"<style.*?</style>|\sborder=\S+ class=\"dataframe\"",
            "",
            data["text/html"],
            flags=re.DOTALL,
        )
        return f'<div class="output">{plain}</div>'
    text = data.get("text/plain") or "".join(output["text"])
    return f"```{{.text .output}}\n{text.rstrip()}\n```"


def page(path):
    blocks = []
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            source = re.sub(r"\]\((\d\d-[\w-]+)\.ipynb", r"](\1.md", source)
            source = unlike_tags(source.replace("](../docs/", "](../"))
            blocks.append(source.replace("<details>", '<details markdown="1">'))
        elif "check" in cell["metadata"].get("tags", []):
            # Its stored output is the verdict on an empty answer.
            blocks.append(f"```py\n{source}\n```")
        else:
            blocks += [f"```py\n{source}\n```", *map(_output, cell["outputs"])]
    title, _, rest = "\n\n".join(blocks).partition("\n")
    return "\n\n".join([title, _NOTICE.format(name=path.name), rest])
