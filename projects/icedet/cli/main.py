"""The ``icedet`` command."""

import importlib
import pkgutil
import sys
from collections.abc import Callable

import typer

from icedet.cli import commands
from icedet.core.errors import IcedetError


def run(program: Callable[[], object]) -> None:
    """Run a command line, turning bad input into one message and exit status 1."""
    try:
        program()
    except (IcedetError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Find sea-ice floes in satellite scenes and ice on power lines in drone imagery.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    run(build_app())
