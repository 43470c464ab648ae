"""The plots of a comparison. A model has one colour in all of them."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from icedet.evaluation.comparison import MAP_KEYS, Comparison
from icedet.evaluation.metric import SCORES
from icedet.reports.curves import series
from icedet.reports.evaluation import pr_figure
from icedet.reports.plots import add_legend, new_figure, series_style


def figures(comparison: Comparison) -> dict[str, Figure]:
    """Return the plots by their headings."""
    if not comparison.finished:
        return {}
    curves = [
        (model.name, np.mean([run.evaluation.mean_pr_curve() for run in model.runs], 0), style)
        for model, style in zip(comparison.finished, _styles(comparison), strict=True)
    ]
    return {
        "Accuracy against latency": _against_latency(comparison),
        "Learning curves, a line per seed": _learning_curves(comparison),
        "Precision against recall, averaged over classes and seeds": pr_figure(curves),
    }


def _styles(comparison: Comparison) -> list[dict[str, Any]]:
    return [series_style(index) for index in range(len(comparison.finished))]


def _height_in(comparison: Comparison) -> float:
    """Leave room for a legend of one column."""
    return max(3.8, 0.23 * len(comparison.finished) + 0.2)


def _against_latency(comparison: Comparison) -> Figure:
    """Points carry numbers, since colours alone cannot tell twenty models apart."""
    figure, panels = new_figure(8.4, _height_in(comparison), len(MAP_KEYS))
    rows = [row for row in comparison.rows if row["seeds"]]
    timed = [(index, row) for index, row in enumerate(rows) if row["latency_ms"]]
    latencies = [row["latency_ms"] for _, row in timed]
    for axes, key in zip(panels, MAP_KEYS, strict=True):
        points = []
        for index, row in timed:
            place, colour = (row["latency_ms"], row[key]), series_style(index)["color"]
            axes.errorbar(*place, yerr=row[f"std_{key}"], color=colour, capsize=3, linewidth=1)
            points += axes.plot(*place, "osD^"[index // 10 % 4], color=colour)
            axes.annotate(str(index + 1), place, (5, 3), textcoords="offset points", size=8)
        axes.set(xlabel="latency (ms)", ylabel=SCORES[key])
        axes.margins(0.08)
        if latencies and max(latencies) > 5 * min(latencies):
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
    if timed:
        add_legend(figure, points, [f"{index + 1}. {row['model']}" for index, row in timed])
    return figure


def _learning_curves(comparison: Comparison) -> Figure:
    """Losses are left out: each kind of head has its own, and they cannot be compared."""
    figure, panels = new_figure(8.4, _height_in(comparison), 2)
    for axes, along, unit in zip(panels, ("epoch", "seconds"), (1, 60), strict=True):
        lines = []
        for model, style in zip(comparison.finished, _styles(comparison), strict=True):
            for run in model.runs:
                x, y = series(run.history, "mAP50_95", along)
                marker = "." if len(x) < 10 else None
                (line,) = axes.plot(np.divide(x, unit), y, marker=marker, linewidth=1.2, **style)
            lines.append(line)
        axes.set(xlabel="epoch" if unit == 1 else "minutes", ylabel="mAP50-95 on validation")
        axes.set(xlim=(0, None), ylim=(0, None))
    panels[0].xaxis.set_major_locator(MaxNLocator(6, integer=True))
    add_legend(figure, lines, [model.name for model in comparison.finished])
    return figure
