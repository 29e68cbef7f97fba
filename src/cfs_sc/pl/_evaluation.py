"""Plots of what `cfs.tl.evaluate` returns."""

from itertools import cycle
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._evaluation.forecast_summary import average_scores, is_forecast
from .._messages import listing
from ._style import (
    BLUE,
    FONT_SIZE,
    GREY,
    LIGHT_GREY,
    PALETTE,
    PLAIN,
    RED,
    add_legend,
    dot,
    percent,
    prepare,
    shorten,
    tidy,
)


def evaluation(
    table: pd.DataFrame,
    *,
    metric: Literal["accuracy", "balanced_accuracy", "auc"] = "accuracy",
    key: str = "cfs",
    ax: Axes | None = None,
) -> Axes:
    """Plot the held-out accuracy of each panel, best first: a bar for the mean and a dot for each fold.

    Parameters
    ----------
    table
        What :func:`cfs_sc.tl.evaluate` returned for a label. A forecast is passed on to :func:`forecast`.
    metric
        The column to plot.
    key
        The panel to highlight.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that hold the plot.

    Examples
    --------
    >>> import pandas as pd
    >>> import cfs_sc as cfs
    >>> table = pd.DataFrame({"panel": ["random", "cfs"], "n_genes": 20, "accuracy": [0.5, 0.9]})
    >>> [label.get_text() for label in cfs.pl.evaluation(table).get_yticklabels()]
    ['cfs (20)', 'random (20)']
    """
    if is_forecast(table):
        return forecast(table, key=key, ax=ax)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"table must be the DataFrame that cfs.tl.evaluate returns, not a {type(table).__name__}.")
    if missing := [name for name in ("panel", "n_genes", metric) if name not in table]:
        raise KeyError(f"table has no column {listing(missing)}. Columns: {listing(table.columns)}.")
    panels = table.groupby("panel", sort=False, observed=True)
    means = panels[metric].mean().sort_values(ascending=False, kind="stable")
    sizes, rows = panels["n_genes"].max(), np.arange(len(means))

    ax = prepare(ax, (6.5, 1.2 + 0.35 * len(means)))
    bars = ax.barh(rows, means, 0.7, color=np.where(means.index == key, RED, LIGHT_GREY).tolist(), alpha=0.6)
    ax.scatter(table[metric], means.index.get_indexer(table["panel"]), 16, facecolors="none", edgecolors=BLUE)
    ax.set_yticks(rows, [f"{shorten(name, 32)} ({sizes[name]})" for name in means.index], **PLAIN)
    for row, mean in enumerate(means):
        ax.text(1.02, row, f"{mean:.3f}", va="center", fontsize=FONT_SIZE)
    ax.set(xlim=(0, 1.01), ylim=(len(means) - 0.5, -0.5))
    ax.set_xlabel(f"Held-out {metric.replace('_', ' ')}", fontsize=FONT_SIZE)
    ax.set_ylabel("Panel (genes)", fontsize=FONT_SIZE)
    add_legend(ax, [(dot(BLUE, filled=False, size=4), "one fold"), *[(bar, "mean") for bar in bars[-1:]]])
    return ax


def forecast(table: pd.DataFrame, *, key: str = "cfs", ax: Axes | None = None) -> Axes:
    """Plot the forecast against panel size: the AUC of case against control, and the recall of the states.

    Each is a mean over states and folds. Dashed lines are the least sensitive assay.

    Parameters
    ----------
    table
        What :func:`cfs_sc.tl.evaluate` returned without a label.
    key
        The panel to highlight.
    ax
        The Axes to draw in. By default, those of a new figure. The two plots are its ``child_axes``.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that hold the plot.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", sample_key="donor")
    >>> cfs.pl.forecast(cfs.tl.evaluate(adata)).child_axes[0].get_xlabel()
    'Genes'
    """
    if not is_forecast(table):
        raise TypeError("table must be the DataFrame that cfs.tl.evaluate returns without a label_key.")
    scores, ax = average_scores(table).sort_values("n_genes", kind="stable"), prepare(ax, (9.5, 3.9))
    ax.set_axis_off()
    others = cycle(colour for colour in PALETTE if colour != RED)
    colours = {name: RED if name == key else next(others) for name in table["panel"].unique()}
    dashes = {scores["sensitivity"].min(): "--", scores["sensitivity"].max(): "-"}
    titles = {"auc": "Case against control (AUC)", "recall": "Cells of each state recognised"}
    for left, (measure, title) in zip((0.05, 0.56), titles.items(), strict=True):
        side = tidy(ax.inset_axes((left, 0, 0.43, 1)))
        for (name, share), rows in scores[scores["sensitivity"].isin(dashes)].groupby(["panel", "sensitivity"]):
            style: dict = {"color": colours[name], "lw": 2.2 if name == key else 1.1, "ls": dashes[share], "ms": 4}
            side.plot(rows["n_genes"], rows[measure], "o", mfc=None if dashes[share] == "-" else "white", **style)
        side.set_xlabel("Genes", fontsize=FONT_SIZE)
        side.set_ylabel(title, fontsize=FONT_SIZE)
        side.set_xticks(scores["n_genes"].unique())
        if measure == "auc":
            side.axhline(0.5, color=LIGHT_GREY, lw=0.8)
        side.yaxis.set_major_formatter(percent)
    entries = [(dot(colour), shorten(name, 32)) for name, colour in colours.items()]
    entries += [(Line2D([], [], color=GREY, ls="--"), f"{min(dashes):.0%} of the counts")] * (len(dashes) > 1)
    add_legend(ax, entries, lift=4, ncols=min(len(entries), 5))
    return ax
