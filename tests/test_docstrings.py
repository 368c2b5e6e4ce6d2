"""Every public docstring explains its parameters, and its example runs as it is printed."""

import doctest
import importlib
import inspect
import re
import subprocess
import sys

import pytest

from dualgap.formulations import Formulation

SUBMODULES = (
    "svm", "formulations", "kernels", "strings", "selection", "analysis", "extensions",
    "plot", "solvers", "problems", "datasets", "errors",
)  # fmt: skip
MODULES = ["dualgap", *(f"dualgap.{name}" for name in SUBMODULES)]


def public_names(module_name):
    module = importlib.import_module(module_name)
    defined_here = [
        name
        for name, each in vars(module).items()
        if getattr(each, "__module__", "") == module_name
    ]
    names = getattr(module, "__all__", defined_here)
    return {f"{module_name}.{name}": getattr(module, name) for name in names if name[0] != "_"}


def is_ours(target):
    return getattr(target, "__module__", "").startswith("dualgap")


def definitions(kind, name):
    """A method or property as each class in the family defines it, the nearest first."""
    for base in kind.__mro__:
        member = vars(base).get(name)
        # scikit-learn's `available_if`, static and class methods, and the two kinds of property.
        for wrapped in ("fn", "__func__", "fget", "func"):
            member = getattr(member, wrapped, member)
        if inspect.isfunction(member):
            yield member


def members(kind):
    """An override with no docstring is represented by the method that explains it."""
    for name in dir(kind) if inspect.isclass(kind) else ():
        found = list(definitions(kind, name))
        if name[0] != "_" and found and name not in entries(kind, "Attributes"):
            explained = next((each for each in found if each.__doc__), found[0])
            if is_ours(explained):
                yield explained


def entries(target, heading):
    """The names under a heading of a Google-style docstring."""
    text = inspect.cleandoc(target.__doc__ or "")
    section = re.search(rf"^{heading}:\n((?: .*\n?)+)", text, re.MULTILINE)
    return set(re.findall(r"^ {4}\**(\w+): \S", section[1], re.MULTILINE)) if section else set()


def parameters(target):
    if inspect.isclass(target) and issubclass(target, BaseException | str):
        return set()
    names = inspect.signature(target).parameters.keys() - {"self", "cls"}
    return {name for name in names if name[0] != "_"}


PUBLIC = {name: each for module in MODULES for name, each in public_names(module).items()}
MEMBERS = {
    f"{member.__module__}.{member.__qualname__}": member
    for each in PUBLIC.values()
    for member in members(each)
}
DOCUMENTED = PUBLIC | MEMBERS
WITH_EXAMPLES = [name for name, each in DOCUMENTED.items() if ">>>" in (each.__doc__ or "")]
FORMULATIONS = [
    name for name, each in PUBLIC.items() if Formulation in getattr(each, "__mro__", ())[1:]
]


@pytest.mark.parametrize("name", DOCUMENTED)
def test_it_explains_each_parameter_and_no_other(name):
    target = DOCUMENTED[name]
    assert (target.__doc__ or "").strip(), "it has no docstring"
    taken, arguments = parameters(target), entries(target, "Args")
    assert not taken - arguments - entries(target, "Attributes"), "these are not explained"
    assert not arguments - taken, "these are not parameters"


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_runs_in_an_empty_namespace(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, {}, name, None, None)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


@pytest.mark.parametrize("name", FORMULATIONS)
def test_a_formulation_has_an_example_and_its_primal(name):
    kind = PUBLIC[name]
    assert kind.__name__ in kind.__doc__.partition(">>>")[2]
    assert inspect.isabstract(kind) or "minimise" in kind.__doc__


def test_python_without_docstrings():
    subprocess.run([sys.executable, "-OO", "-c", "import dualgap.formulations"], check=True)
