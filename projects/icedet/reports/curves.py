"""Loss and mAP over the epochs of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import MaxNLocator

from icedet.reports.plots import new_figure, save_figure, series_style

History = Sequence[Mapping[str, Any]]

_PANELS = {
    "loss": {"loss": "training", "val_loss": "validation"},
    "mAP on validation": {"mAP50": "mAP50", "mAP50_95": "mAP50-95"},
}


def series(history: History, key: str, along: str = "epoch") -> tuple[list[float], list[float]]:
    """Return x and y for the epochs that recorded ``key``."""
    rows = [row for row in history if row.get(key) is not None]
    return [row[along] for row in rows], [row[key] for row in rows]


def write_learning_curves(history: History, out_dir: Path) -> None:
    """Write ``learning_curves.png`` from the rows of ``history.json``."""
    figure, panels = new_figure(9, 3.6, len(_PANELS))
    for axes, (title, lines) in zip(panels, _PANELS.items(), strict=True):
        for index, (key, label) in enumerate(lines.items()):
            epochs, values = series(history, key)
            if values:
                marker = "." if len(values) <= 40 else None
                axes.plot(epochs, values, label=label, marker=marker, **series_style(index))
        axes.set(xlabel="epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if axes.lines:
            axes.legend(frameon=False, fontsize=9)
    panels[1].set_ylim(0, 1)
    save_figure(figure, out_dir / "learning_curves.png")
