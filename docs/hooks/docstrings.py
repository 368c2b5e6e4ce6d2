"""An extension of Griffe, the reader of source code that mkdocstrings uses."""

import inspect

import griffe
from reference import MODULES, members_of, prose, public_names, source_path

from dualgap.formulations import Formulation

_LEADING = ("formulation", "C", "nu", "epsilon")


def _itself(source):
    return source.final_target if source.is_alias else source


def _as_markdown(docstring):
    for section in docstring.parsed:
        if section.kind.value == "text":
            section.value = prose(section.value)
        elif section.kind.value == "admonition":
            section.value.description = prose(section.value.description)
        elif section.kind.value != "examples":
            for entry in section.value:
                entry.description = prose(entry.description)


def _show_values_of_defaults(source, target):
    """The source says `DEFAULT_MEMORY_MB` where a reader needs the number."""
    if source.parameters:
        for each in inspect.signature(target).parameters.values():
            if each.name in source.parameters and type(each.default) in (int, float, str):
                source.parameters[each.name].default = repr(each.default)


def _lead_with_the_price(source):
    """A dataclass puts its base's keywords first, which would leave `C` last of twenty."""
    if source.is_class and "__init__" in source.members:
        ordered = sorted(
            source.parameters,
            key=lambda each: each.kind.value == "keyword-only" and each.name not in _LEADING,
        )
        _itself(source.members["__init__"]).parameters = griffe.Parameters(*ordered)


def _make_attribute(source):
    """Griffe takes dualgap's own `cached_property` for a method."""
    method = _itself(source)
    attribute = griffe.Attribute(method.name, annotation=method.returns, docstring=method.docstring)
    method.parent.members[method.name] = attribute
    attribute.parent = method.parent


def _inherit_docstring(source, owner):
    """An override that says nothing of itself means what the method that it overrides means."""
    for base in owner.mro():
        if not source.docstring and source.name in base.members:
            source.docstring = base.members[source.name].docstring


def _mathematics(kind):
    return griffe.DocstringSectionText(
        "Its primal and dual, in the notation of [the formulations](../formulations.md):\n\n"
        f"$$\n{kind().latex}\n$$"
    )


class ForTheSite(griffe.Extension):
    """Makes the public docstrings fit for the site, and gives each formulation its mathematics."""

    def on_package(self, *, pkg, **_):
        docstrings, formulations = set(), []
        for module in MODULES:
            for name, target in public_names(module).items():
                source = pkg.modules_collection[source_path(module, name)]
                _show_values_of_defaults(source, target)
                _lead_with_the_price(source)
                docstrings.add(source.docstring)
                for key, member in members_of(target).items():
                    if callable(member):
                        _show_values_of_defaults(source[key], member)
                    elif source[key].is_function:
                        _make_attribute(source[key])
                    _inherit_docstring(source[key], source)
                    docstrings.add(source[key].docstring)
                if Formulation in getattr(target, "__mro__", ()) and not inspect.isabstract(target):
                    formulations.append((source.docstring, target))
        for docstring in docstrings - {None}:
            _as_markdown(docstring)
        for docstring, kind in formulations:
            docstring.parsed.insert(1, _mathematics(kind))
