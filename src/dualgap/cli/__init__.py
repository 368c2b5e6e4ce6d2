"""The `dualgap` command. Subcommands import the library only when they run."""

import warnings
from typing import Any

import click

from dualgap import __version__
from dualgap.cli.certify import certify
from dualgap.cli.check import check
from dualgap.cli.export import export
from dualgap.cli.predict import predict
from dualgap.cli.scale import scale
from dualgap.cli.train import train
from dualgap.cli.tune import tune
from dualgap.errors import DualgapWarning, InputError, SolverError


class _Refusal(click.ClickException):
    exit_code = 2  # 1 is for a check that ran and did not pass


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        said: set[str] = set()

        def say_once(message: Any, *_: Any, **__: Any) -> None:
            if (opening := str(message)[:40]) not in said:
                said.add(opening)
                click.echo(f"Warning: {message}", err=True)

        with warnings.catch_warnings():
            warnings.simplefilter("always", DualgapWarning)
            warnings.showwarning = say_once
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise
            except (InputError, SolverError, OSError) as error:
                raise _Refusal(str(error)) from error
            except MemoryError as error:
                raise _Refusal(f"out of memory. {error}") from error


@click.group(cls=_Commands, commands=[check, train, predict, scale, certify, tune, export])
@click.version_option(__version__, prog_name="dualgap")
def main() -> None:
    """Support vector machines as convex programs, each answer with its duality gap."""
