"""Options that several subcommands share."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

import click

from dualgap.errors import InputError

# In the order of LIBSVM's numbers for -s and -t, then the ones that it lacks.
FORMULATIONS = (
    "c-svm",
    "nu-svm",
    "one-class",
    "epsilon-svr",
    "nu-svr",
    "ls-svm",
    "ls-svr",
    "lp-svr",
    "nu-lp-svr",
)
KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed", "laplacian")
_ALIASES = {"polynomial": "poly", "c-svc": "c-svm", "nu-svc": "nu-svm", "eps-svr": "epsilon-svr"}

EXISTING_FILE = click.Path(exists=True, dir_okay=False)
SWITCH = click.IntRange(0, 1)


class NumberedChoice(click.Choice[str]):
    """A name, or LIBSVM's number for it."""

    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        name = str(value).lower().replace("_", "-")
        if name in ("0", "1", "2", "3", "4"):
            return self.choices[int(name)]
        return super().convert(_ALIASES.get(name, name), param, ctx)


class LibsvmCommand(click.Command):
    """Accepts `-wi weight`, whose label i is part of the flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled, words = [], iter(args)
        for word in words:
            if re.fullmatch(r"-w.+", word):
                spelled += ["--weight", f"{word[2:]}={next(words, '')}"]
            else:
                spelled.append(word)
        return super().parse_args(ctx, spelled)


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def formulation_option(**settings: Any) -> Callable[[Any], Any]:
    return click.option("-s", "--formulation", type=NumberedChoice(FORMULATIONS), **settings)


table_options = together(
    click.option(
        "--target", metavar="COLUMN", help="A table's label column: a name, or a number from 1."
    ),
    click.option(
        "--ignore", metavar="COLUMN", multiple=True, help="A column to leave out; may be repeated."
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="A table's decimal mark, where it is ambiguous.",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether a table's first row names its columns, where that is ambiguous.",
    ),
)
encoding_options = together(
    click.option("--encode", is_flag=True, help="One-hot encode a table's text columns."),
    click.option(
        "--categorical",
        metavar="COLUMN",
        multiple=True,
        help="One-hot encode this column, even if it holds numbers.",
    ),
    click.option(
        "--impute", is_flag=True, help="Fill missing cells with the median, or the commonest text."
    ),
)
#: The names of `table_options` and `encoding_options`.
TABLE_SETTINGS = ("target", "ignore", "decimal", "header", "encode", "categorical", "impute")
kernel_options = together(
    click.option(
        "-t",
        "--kernel",
        type=NumberedChoice(KERNELS),
        default="rbf",
        show_default=True,
        help="Or 0 to 4, as in LIBSVM.",
    ),
    click.option(
        "-d", "--degree", type=int, default=3, show_default=True, help="The polynomial's degree."
    ),
    click.option("-g", "--gamma", type=float, help="[default: 1/features]"),
    click.option(
        "-r",
        "--coef0",
        type=float,
        default=0.0,
        show_default=True,
        help="The constant in poly and sigmoid.",
    ),
)
parameter_options = together(
    click.option(
        "-c",
        "-C",
        "--cost",
        "C",
        type=float,
        help="C, which multiplies the sum of losses.  [default: 1]",
    ),
    click.option("-n", "--nu", type=float, help="[default: 0.5]"),
    click.option("-p", "--epsilon", type=float, help="The tube's half-width.  [default: 0.1]"),
)
weight_option = click.option(
    "--weight",
    "weights",
    metavar="LABEL=W",
    multiple=True,
    help="Multiply C by W for one class. Also -wLABEL W.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def on_terminal() -> bool:
    return sys.stderr.isatty()


def check_distinct(output: str, *sources: str) -> None:
    """Swapped or repeated arguments must not cost the user a file."""
    if os.path.isfile(output) and any(os.path.samefile(output, source) for source in sources):
        raise InputError(f"{output} is also an input, and would be overwritten")
