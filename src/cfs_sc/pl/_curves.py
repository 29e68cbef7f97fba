"""Plots against the training step and against the panel's size."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .. import get
from .._store import read_result
from ._style import BLUE, FONT_SIZE, GREEN, GREY, RED, add_legend, percent, prepare, tidy

SIZE = (6.5, 3.6)


def training(adata: AnnData, *, key: str = "cfs", ax: Axes | None = None) -> Axes:
    """Plot the loss at each training step and, on a second axis, the temperature and the gates' sharpness.

    Sharpness reaches 1 when every gate has settled. A selection that trained nothing gives a note instead of curves.

    Parameters
    ----------
    adata, key, ax
        As in :func:`panel`.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that hold the plot.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background")
    >>> cfs.pl.training(adata).get_ylabel()
    'Loss'
    """
    history = read_result(adata, key)["history"]
    ax = prepare(ax, SIZE)
    _label(ax, "Step", "Loss")
    if not len(history["loss"]):
        ax.text(0.5, 0.5, "No gates were trained for this panel.", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax
    steps, temperature = np.arange(1, len(history["loss"]) + 1), np.asarray(history["temperature"])
    right = tidy(ax.twinx())
    right.spines["right"].set_visible(True)
    (loss,) = ax.plot(steps, history["loss"], color=BLUE, lw=1.6)
    (sharpness,) = right.plot(steps, history["sharpness"], color=RED, lw=0.7)
    (cooling,) = right.plot(steps, temperature / temperature.max(), color=GREEN, ls="--")
    right.set_ylim(0, 1.03)
    right.set_ylabel("Sharpness, and temperature over its peak", fontsize=FONT_SIZE)
    schedule = f"temperature, {temperature[0]:.3g} to {temperature[-1]:.3g}"
    add_legend(ax, [(loss, "loss"), (sharpness, "gate sharpness"), (cooling, schedule)])
    return ax


def explained(adata: AnnData, *, key: str = "cfs", ax: Axes | None = None) -> Axes:
    """Plot :func:`cfs_sc.get.explained`, with lines at the panel's size and at the size that is enough.

    Parameters
    ----------
    adata, key, ax
        As in :func:`panel`.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that hold the plot.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background")
    >>> cfs.pl.explained(adata).get_xlabel()
    'Genes'
    """
    curve, result = get.explained(adata, key=key), read_result(adata, key)
    size, enough = len(result["panel"]), result["n_enough"]
    ax = prepare(ax, SIZE)
    _label(ax, "Genes", "Contrast explained in held-out cells")
    ax.plot(curve.index, curve["explained"], color=BLUE, lw=1.8, marker="o" if len(curve) < 30 else "", ms=3)
    # A curve that is enough only at its last point may just have run out of genes.
    flat = f"enough: {enough}" if enough < len(curve) else f"still rising at {len(curve)}"
    marks = [
        (ax.axvline(size, color=RED, lw=1.2), f"this panel: {size}"),
        (ax.axvline(enough, color=GREY, lw=1.2, ls="--"), flat),
    ]
    ax.set_xlim(left=0)
    ax.set_ylim(bottom=np.nanmin([0, curve["explained"].min()]))
    ax.yaxis.set_major_formatter(percent)
    add_legend(ax, marks)
    return ax


def _label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, fontsize=FONT_SIZE)
    ax.set_ylabel(y, fontsize=FONT_SIZE)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
