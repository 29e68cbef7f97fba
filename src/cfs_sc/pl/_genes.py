"""Plots with a row for each gene of the panel. They read the stored tables, not the matrix."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .. import get
from .._store import read_result
from ._rows import Dots, dot_area, gene_chart
from ._style import GREY, dot, percent, shorten


def panel(adata: AnnData, *, key: str = "cfs", ax: Axes | None = None) -> Axes:
    """Plot each gene's mean expression in the target beside the background, in rank order.

    A dot's area grows with the share of cells in which the gene is detected. Genes of other roles than
    ``contrast`` are shaded.

    Parameters
    ----------
    adata
        The object that :func:`cfs_sc.tl.select_genes` ran on.
    key
        The selection's ``key_added``.
    ax
        The Axes to draw on. By default, those of a new figure that is sized to the panel. More than 50 genes are
        wrapped into blocks, which are the Axes' ``child_axes``.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that hold the plot.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", n_genes=5)
    >>> len(cfs.pl.panel(adata).get_yticklabels())
    5
    """
    table = get.panel(adata, key=key)
    target, background = (
        Dots(group, table[f"mean_{group}"], table[f"detection_{group}"]) for group in ("target", "background")
    )
    sizes = [(dot(GREY, size=dot_area(share) ** 0.5), f"detected in {share:.0%}") for share in (0.1, 0.9)]
    xlabel = "Mean log expression" if read_result(adata, key)["params"]["normalize"] else "Mean value"
    # The direction is that of one state, and the dots are means over all cells.
    states = [shorten(row.state, 16) if row.direction != "same" else "" for row in table.itertuples()]
    notes = {"in target": table["direction"].tolist(), "where": states}
    return gene_chart(ax, table, target, background, notes, xlabel, sizes)[0]


def evidence(adata: AnnData, *, key: str = "cfs", ax: Axes | None = None) -> Axes:
    """Plot the share of the contrast that each gene explains alone, and what it adds to the genes before it.

    The axis has a square-root scale. Beside each gene are its share of the panel's counts, the number of donors in
    which it responds (after a selection with ``sample_key``) and any flag.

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
    >>> cfs.tl.select_genes(adata, "background", sample_key="donor")
    >>> cfs.pl.evidence(adata).get_xlabel()
    'Share of the contrast (square-root scale)'
    """
    table = get.panel(adata, key=key)
    added = Dots("adds to the genes before it", table["added"].clip(lower=0))
    alone = Dots("explains alone", table["score"].clip(lower=0))
    notes = {
        "counts": [f"{share:.1%}" for share in table["count_share"]],
        "donors": _whole_numbers(table["responding_donors"]),
        "flag": table["flag"].tolist(),
    }
    ax, blocks = gene_chart(ax, table, added, alone, notes, "Share of the contrast (square-root scale)")
    largest = np.nanmax([1e-4, added.values.max(), alone.values.max()])
    top = MaxNLocator(4).tick_values(0, largest)[-1]
    for block in blocks:
        # The first few genes explain far more than the rest, which a linear scale would press against the axis.
        block.set_xscale("function", functions=(lambda x: np.sign(x) * np.abs(x) ** 0.5, lambda x: x * np.abs(x)))
        block.set_xlim(-top / 1000, top)
        block.set_xticks(top * np.array([0, 0.25, 1] if len(blocks) > 2 else [0, 0.05, 0.25, 0.5, 1]))
        block.xaxis.set_major_formatter(percent)
    return ax


def stability(adata: AnnData, *, key: str = "cfs", ax: Axes | None = None) -> Axes:
    """Plot how often each gene, or one of its backups, was chosen by :func:`cfs_sc.tl.stability`.

    Beside each gene is the number of donors in which it responds, marked where it rests on one.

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
    >>> cfs.tl.stability(adata, n_rounds=3)
    >>> cfs.pl.stability(adata).get_xlabel()
    'Chosen in 3 draws of cells'
    """
    table, stored = get.stability(adata, key=key), read_result(adata, key)["stability"]
    itself, either = Dots("the gene", table["frequency"]), Dots("the gene or a backup", table["frequency_with_backups"])
    donors = np.where(table["one_donor"], "only 1 ◀", _whole_numbers(table["responding_donors"])).tolist()
    xlabel = f"Chosen in {stored['n_rounds']} draws of {stored['resampled']}"
    ax, blocks = gene_chart(ax, table, itself, either, {"donors": donors}, xlabel)
    for block in blocks:
        block.set(xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
        block.xaxis.set_major_formatter(percent)
    return ax


def _whole_numbers(values: pd.Series) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.0f}" for value in values]
