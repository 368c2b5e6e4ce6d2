"""The reference's pages: one for each public module, which mkdocstrings fills, and the parameters."""

import importlib
import inspect
import re
import sys
from collections import defaultdict
from pathlib import Path

import griffe

MODULES = [
    "dualgap",
    *(
        f"dualgap.{name}"
        for name in (
            "svm", "formulations", "kernels", "strings", "selection", "analysis", "extensions",
            "plot", "solvers", "problems", "datasets", "errors",
        )
    ),
]  # fmt: skip
_DOCS = Path(__file__).parents[1]
# scikit-learn's plumbing for meta-estimators, which its own manual explains.
_ROUTING = re.compile(r"set_\w+_request|get_metadata_routing")


def public_names(module):
    """An error is listed under `dualgap.errors` alone."""
    found = importlib.import_module(module)
    own = (name for name, each in vars(found).items() if getattr(each, "__module__", "") == module)
    names = {name: getattr(found, name) for name in getattr(found, "__all__", own)}
    return {
        name: each
        for name, each in sorted(names.items(), key=lambda item: item[0].lower())
        if name[0] != "_" and (each.__module__ == "dualgap.errors") == (module == "dualgap.errors")
    }


def _listed(target, kind):
    """The meaning of each name in the docstring's "parameters" or "attributes"."""
    sections = griffe.Docstring(target.__doc__ or "").parse("google", warnings=False)
    return {
        entry.name.lstrip("*"): " ".join(entry.description.split())
        for section in sections
        if section.kind.value == kind
        for entry in section.value
    }


def members_of(target, package="dualgap"):
    """The methods that a class has from `package`, and the properties not among its attributes."""
    listed, found = _listed(target, "attributes"), {}
    for kind in reversed(getattr(target, "__mro__", ())):
        for name, member in vars(kind).items():
            member = getattr(member, "fn", member)  # scikit-learn's `available_if` wraps it
            found.pop(name, None)
            if name[0] == "_" or name in listed or _ROUTING.fullmatch(name):
                continue
            if not kind.__module__.startswith(package):
                continue
            if isinstance(member, classmethod | staticmethod):
                found[name] = getattr(target, name)
            elif inspect.isfunction(member) or hasattr(member, "fget") or hasattr(member, "func"):
                found[name] = member
    return dict(sorted(found.items()))


def shown_members(target):
    """Those shown in full; and links to the methods that a public base class explains."""
    links = {
        key: f"[`{key}`]({module}.md#{module}.{name}.{key})"
        for module in MODULES
        for name, base in public_names(module).items()
        if base in getattr(target, "__mro__", ())[1:]
        for key, member in shown_members(base)[0].items()
        if callable(member)
    }
    members = {key: each for key, each in members_of(target).items() if key not in links}
    return members, sorted(links.values())


def _guide_link(found):
    path = _DOCS / found[1]
    if not path.exists():
        raise FileNotFoundError(f"A docstring names the guide {found[1]}, which is not in docs/.")
    title = re.search(r"^# (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)[1]
    return f"[{title}](../{found[1]}{found[2] or ''})"


def prose(text):
    """A docstring as Markdown: outside code its signs are not markup, and a guide's name is a link."""
    pieces = re.split(r"(`[^`]*`|^    .*$)", text, flags=re.MULTILINE)
    pieces[::2] = [
        re.sub(r"([*_|\[\]$])", r"\\\1", each).replace("<", "&lt;") for each in pieces[::2]
    ]
    return re.sub(r"`([a-z-]+\.md)(#[\w-]+)?`", _guide_link, "".join(pieces))


def source_path(module, name):
    """To a reader of the source, a file hides the function that has its name."""
    path = f"{module}.{name}"
    return f"{path}.{name}" if path in sys.modules else path


def _entry(module, name, members):
    path = source_path(module, name)
    options = {"members": list(members), "inherited_members": list(members)}
    if path == f"{module}.{name}":
        return f"::: {path}\n    options: {options}"
    options |= {"show_root_heading": False, "show_root_toc_entry": False}
    return f"## {name} {{#{module}.{name} .doc-heading}}\n\n::: {path}\n    options: {options}"


def page(module):
    blocks = [f"# {module}", prose(importlib.import_module(module).__doc__)]
    for name, target in public_names(module).items():
        members, links = shown_members(target)
        blocks.append(_entry(module, name, members))
        if links:
            blocks.append(f"Methods of its base class: {', '.join(links)}.")
        if borrowed := [f"`{key}`" for key in members_of(target, "sklearn")]:
            blocks.append(f"From scikit-learn: {', '.join(borrowed)}.")
    return "\n\n".join(blocks)


def parameter_index():
    """Each parameter's meanings, with the classes and functions that take it."""
    takers = defaultdict(lambda: defaultdict(list))
    for module in MODULES:
        for name, target in public_names(module).items():
            for key, meaning in _listed(target, "parameters").items():
                takers[key][meaning].append(f"[`{name}`]({module}.md#{module}.{name})")
    blocks = [
        "# Parameters",
        "Follow a link for the default, which can differ from one to another.",
    ]
    for key in sorted(takers, key=str.lower):
        blocks.append(f"## `{key}` {{#{key}}}")
        blocks += [f"{prose(text)} In {', '.join(links)}." for text, links in takers[key].items()]
    return "\n\n".join(blocks)
