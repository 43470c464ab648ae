"""Messages and progress bars. Names from users' files are never read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
error_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(message: str) -> None:
    """Tell the user something that is not the result, on standard error."""
    error_console.print(message)


def progress_bar(show: bool = True) -> Progress:
    """Return a bar with time left, drawn only on a terminal and removed when done."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=error_console,
        transient=True,
        refresh_per_second=4,
        disable=not (show and error_console.is_terminal),
    )


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print names in the first column and right-aligned values in the others."""
    table = Table(box=None)
    for index, column in enumerate(columns):
        table.add_column(column, justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(str, row))
    console.print(table)
