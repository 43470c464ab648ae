"""The error that users are meant to see."""

import importlib
from types import ModuleType


class IcedetError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra of icedet installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise IcedetError(
            f'{error.name} is not installed. In icedet\'s folder, run: pip install ".[{extra}]"'
        ) from error
