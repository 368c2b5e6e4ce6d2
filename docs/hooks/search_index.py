"""Arranges the built site's search, so that a task finds its guide and a name its reference entry.

Zensical's search has no weights. It takes each word as a prefix, and ranks by how many of the words
are in the title and how early, then likewise in the path and the text, then by the order of the index.
"""

import json
import re

from reference import MODULES

# What a reader may come to do, in the words that they may use.
TASKS = {
    "tutorial": ["Get started: train a first SVM model or classifier"],
    "estimators": [
        "Use a scikit-learn (sklearn) pipeline",
        "Predict or get class probabilities",
        "Handle imbalanced or unbalanced classes with class weights",
    ],
    "deploying": ["Deploy or export a model to ONNX", "Save and load a model"],
    "command-line": ["Train and predict from a CSV file in the shell or terminal"],
    "extending": [
        "Add, write, define or create your own new, custom formulation",
        "Add, write or use your own new, custom loss function",
        "Derivative constraints: add one, or make a fit monotone",
        "Add or write your own new, custom solver",
    ],
    "duals": ["Derive, see, show or print the dual of a formulation"],
    "selection": [
        "Choose, select or tune C, gamma and other hyperparameters",
        "Cross-validation: run a grid search",
    ],
    "analysis": ["Compress a model, or make it smaller with fewer support vectors"],
    "studies": ["Compare models or formulations, and make a LaTeX table for a paper"],
    "large": [
        "Train on large or big data sets, or when out of memory",
        "Resume a long fit from a checkpoint",
    ],
    "pictures": ["Plot or draw a decision boundary"],
    "certificate": ["Read or check a certificate: what the duality gap proves or means"],
    "solvers": ["Choose or select a solver"],
    "differences": ["Migrate, move or switch from scikit-learn (sklearn) or LIBSVM"],
}


def _named(item):
    """An entry of the reference, with its name first in the title, the path and the text."""
    page, _, anchor = item["location"].partition("#")
    module = page.removeprefix("reference/").removesuffix(".html")
    owner, _, name = (anchor or module).rpartition(".")
    where = f"{name} in {owner}" if owner else f"{name}, a parameter"
    text = item["text"]
    if not re.sub(r"<.*?>", "", text).lstrip().startswith(name):
        text = f"<p>{name}</p>{text}"
    # A shorter name precedes those that begin with it. Case is ignored, so among equals the
    # order is the classes and functions, module by module, then a parameter, then the rest.
    kinds = [*MODULES, ""]
    rank = (len(name), kinds.index(owner) if owner in kinds else len(kinds))
    return rank, item | {"title": name, "path": [where], "text": text}


def _task(title, opening):
    return opening | {"title": title, "text": f"<p>{title}.</p> {opening['text']}"}


def arranged(items):
    names, rest = [], []
    for item in items:
        if re.match(r"reference/(.*#|dualgap\.\w+\.html$)", item["location"]):
            names.append(_named(item))
        else:
            rest.append(item)
    openings = {item["location"]: item for item in rest}
    tasks = [
        _task(title, openings[f"{guide}.html"])
        for guide, titles in TASKS.items()
        for title in titles
    ]
    names.sort(key=lambda each: each[0])
    rest.sort(key=lambda item: item["location"].startswith("course/"))
    return [*(item for _, item in names), *tasks, *rest]


def arrange(site):
    index = json.loads((site / "search.json").read_text(encoding="utf-8"))
    text = json.dumps(index | {"items": arranged(index["items"])})
    (site / "search.json").write_text(text, encoding="utf-8")
    # A page opened from a folder may not fetch a file, but may load a script.
    (site / "search.js").write_text(f"var __index = {text};", encoding="utf-8")
