"""Plots of what the genes do in each state and in each donor."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from .._messages import ALPHA, listing, nearest
from .._request.columns import as_list
from .._store import ALL_CELLS, read_part, read_result
from ._rows import dot_area
from ._style import BLUE, FONT_SIZE, GREY, LIGHT_GREY, PLAIN, RED, add_legend, dot, prepare, shorten

MOST_COLUMNS, MOST_NAMED_DONORS = 40, 60
LARGEST_LOG2 = 3


def effects(
    adata: AnnData,
    *,
    genes: str | Iterable[str] | None = None,
    condition: str | None = None,
    key: str = "cfs",
    ax: Axes | None = None,
) -> Axes:
    """Plot genes by states: a dot's colour is the fold change, and its area the share of cells that show the gene.

    That share is the higher of the two groups'. A ring marks q < 0.05. Of more than 40 states and conditions, those
    with the largest changes are shown.

    Parameters
    ----------
    adata, key, ax
        As in :func:`panel`.
    genes
        Panel genes or backups, by index or symbol. By default the whole panel.
    condition
        One of several target conditions. By default each gets its own columns.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that hold the plot.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", sample_key="donor")
    >>> cfs.pl.effects(adata).get_xticklabels()[0].get_text()
    'all cells'
    """
    table, panel = get.effects(adata, key=key), get.panel(adata, key=key)
    known = pd.concat([panel.reset_index(), table])[["gene", "symbol"]].drop_duplicates("gene")
    shown = known.iloc[
        [_position(name, known) for name in dict.fromkeys(panel.index if genes is None else as_list(genes))]
    ]
    shown = shown.drop_duplicates("gene")
    if condition is not None:
        table = table[table["condition"] == _one_of(condition, table["condition"].unique(), "condition")]
    place = table["state"] + (": " + table["condition"] if table["condition"].nunique() > 1 else "")
    detection = table[["detection_target", "detection_background"]].max(axis=1).fillna(0)
    weight = (table["log2_fold_change"].abs() * detection).groupby(place, sort=False).sum()
    places = weight.index[weight.rank(method="first", ascending=False) <= MOST_COLUMNS]
    x, y = places.get_indexer(place), pd.Index(shown["gene"]).get_indexer(table["gene"])
    drawn = (x >= 0) & (y >= 0)

    labels = [shorten(name, 32) for name in places]
    ax = prepare(
        ax, (max(5.5, 3 + 0.3 * len(places)), 1.3 + 0.06 * max(map(len, labels), default=0) + 0.2 * max(len(shown), 6))
    )
    clear = (table["qvalue"] < ALPHA)[drawn]
    style: dict = {"cmap": "RdBu_r", "vmin": -LARGEST_LOG2, "vmax": LARGEST_LOG2, "plotnonfinite": True}
    style |= {"edgecolors": np.where(clear, "black", LIGHT_GREY).tolist(), "linewidths": np.where(clear, 1.1, 0.4)}
    points = ax.scatter(x[drawn], y[drawn], dot_area(detection[drawn], 11), table["log2_fold_change"][drawn], **style)
    ax.set_xticks(range(len(places)), labels, rotation=50, ha="left", rotation_mode="anchor", **PLAIN)
    ax.set_yticks(range(len(shown)), map(shorten, shown["symbol"]), **PLAIN)
    ax.set(xlim=(-0.7, len(places) - 0.3), ylim=(len(shown) - 0.3, -0.7))
    ax.xaxis.tick_top()
    ax.spines[:].set_visible(False)
    height = min(8 / max(len(shown), 1), 0.5)
    bar = ax.figure.colorbar(
        points, cax=ax.inset_axes((1.03, 1 - height, 0.4 / (len(places) + 8), height)), extend="both"
    )
    bar.set_ticks(
        [-3, -1, 0, 1, 3],
        labels=["8-fold down", "2-fold down", "no change", "2-fold up", "8-fold up"],
        size=FONT_SIZE - 1,
    )
    sizes = [(dot(GREY, size=dot_area(share, 11) ** 0.5), f"in {share:.0%} of cells") for share in (0.1, 0.9)]
    where: dict = {"loc": "upper left", "bbox_to_anchor": (1.02, 0.97 - height), "ncols": 1}
    add_legend(ax, [*sizes, (dot("black", filled=False), f"q < {ALPHA}")], **where)
    return ax


def donors(adata: AnnData, gene: str, *, state: str | None = None, key: str = "cfs", ax: Axes | None = None) -> Axes:
    """Plot one panel gene's level in each donor, with a line at each group's median. It needs ``sample_key``.

    Parameters
    ----------
    adata, key, ax
        As in :func:`panel`.
    gene
        A gene of the panel, by index or symbol.
    state
        A name from :func:`cfs_sc.get.states`, or ``"all cells"``. By default the state of the gene's reason.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that hold the plot.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", sample_key="donor")
    >>> len(cfs.pl.donors(adata, cfs.get.panel(adata).index[0], state="all cells").get_xticklabels())
    12
    """
    result, panel = read_result(adata, key), get.panel(adata, key=key).reset_index()
    if "sample_key" not in result["params"]:
        raise ValueError("This panel was chosen without donors. Run cfs.tl.select_genes with sample_key=.")
    stored, rank = read_part(adata, key, "donors"), _position(gene, panel)
    samples = stored["samples"].assign(level=np.asarray(stored["levels"])[:, rank])
    own, measured = panel["state"][rank], samples["state"].unique().tolist()
    state = _one_of(state or (own if own in measured else ALL_CELLS), measured, "state")
    samples = samples[samples["state"] == state].sort_values(["is_target", "condition", "level"]).reset_index()

    ax = prepare(ax, (float(np.clip(2.5 + 0.17 * len(samples), 5, 12)), 3.8))
    colours = np.where(samples["is_target"], RED, BLUE).tolist()
    ax.scatter(samples.index, samples["level"], 28, colours, zorder=3, clip_on=False)
    for condition, rows in samples.groupby("condition", observed=True):
        ax.hlines(rows["level"].median(), rows.index[0] - 0.4, rows.index[-1] + 0.4, colours[rows.index[0]], lw=1)
        above = {"transform": ax.get_xaxis_transform(), "ha": "center", "size": FONT_SIZE, **PLAIN}
        ax.text(np.mean(rows.index), 1.03, shorten(condition), color=colours[rows.index[0]], **above)
    named = samples["donor"].astype(str).map(shorten)[: len(samples) * (len(samples) <= MOST_NAMED_DONORS)]
    ax.set_xticks(named.index, named, rotation=90, **PLAIN)
    ax.set_title(f"{shorten(panel['symbol'][rank])} in {shorten(state, 40)}", pad=20, size=FONT_SIZE + 2, **PLAIN)
    ax.set_ylabel("Counts per 10,000" if result["params"]["normalize"] else "Mean value", size=FONT_SIZE)
    ax.set_ylim(bottom=min(0, samples["level"].min()))
    return ax


def _position(name: str, table: pd.DataFrame) -> int:
    """Find a gene in a table by its index, or else by its symbol."""
    genes, symbols = table["gene"].tolist(), table["symbol"].tolist()
    return genes.index(name) if name in genes else symbols.index(_one_of(name, symbols, "gene"))


def _one_of(value: str, known: Iterable[str], what: str) -> str:
    if value not in (known := list(known)):
        raise KeyError(f"This panel has no {what} {value!r}.{nearest(value, known)} It has {listing(known)}.")
    return value
