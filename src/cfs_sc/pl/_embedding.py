"""The cells as the panel sees them, beside the same cells on highly variable genes."""

from typing import Literal, get_args

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from matplotlib.axes import Axes

from .._data.cells import load_cells
from .._evaluation.baselines import select_highly_variable
from .._messages import listing, without_info
from .._preprocessing.depth import match_depths
from .._preprocessing.embedding import compute_plot_components
from .._request.build import as_seed, get_baseline_genes, stored_request
from .._request.columns import column
from .._store import has_part, read_result
from ._colouring import colour_cells
from ._style import FONT_SIZE, prepare, tidy

Basis = Literal["tsne", "pca"]
TSNE_COMPONENTS = 30


@without_info()
def embedding(
    adata: AnnData,
    *,
    color: str | None = None,
    basis: Basis = "tsne",
    max_cells: int = 2000,
    key: str = "cfs",
    rng: int | np.random.Generator | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the cells on the panel's genes, beside the same cells on as many highly variable genes.

    The cells are read and normalised as for the selection, from memory, disk or Dask.

    Parameters
    ----------
    adata
        The object that :func:`cfs_sc.tl.select_genes` ran on, with its matrix.
    color
        A column of ``obs``, of labels or numbers. By default, target against background.
    basis
        ``"tsne"`` shows clusters. ``"pca"`` is much quicker.
    max_cells
        Draw a sample of this size, evenly from both groups, plus cells of rare states.
    key
        The selection's ``key_added``.
    rng
        A seed or a generator for the sample and the layout.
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
    >>> cfs.tl.select_genes(adata, "background")
    >>> ax = cfs.pl.embedding(adata, color="cell_type", basis="pca")
    >>> [side.get_title() for side in ax.child_axes]
    ['The panel: 20 genes', 'Highly variable: 20 genes']
    """
    if basis not in get_args(Basis):
        raise ValueError(f"basis must be one of {listing(get_args(Basis))}, not {basis!r}.")
    seed = as_seed(rng)
    request, _, genes = stored_request(adata, key, max_cells=max_cells, seed=seed)
    labels = None if color is None else column(adata.obs, color, "color")
    cells = load_cells(request)
    labels = _groups(cells.design.is_target) if labels is None else labels.iloc[cells.rows]
    eligible = get_baseline_genes(request, genes)
    variable = select_highly_variable(cells.normalize(), eligible, len(genes), logged=bool(request.options.normalize))
    values = cells.matrix
    if cells.is_counts:
        values = match_depths(
            values, cells.design, cells.signal, None, np.random.default_rng(seed), request.options.config
        )[0]
    layouts = [_layout(values[:, chosen], basis, seed) for chosen in (genes, variable)]
    return _draw(layouts, len(genes), basis, labels, color, seed, ax)


def stored_embedding(adata: AnnData, *, key: str, ax: Axes) -> Axes:
    """Plot the principal components that the selection stored. Format 1 has none, so its cells are read."""
    if not has_part(result := read_result(adata, key), "embedding"):
        return embedding(adata, key=key, basis="pca", ax=ax)
    table = result["embedding"]
    layouts = [table[[f"{name}_1", f"{name}_2"]].to_numpy() for name in ("panel", "variable")]
    return _draw(layouts, len(result["panel"]), "pca", _groups(table["is_target"].to_numpy()), None, 0, ax)


def _groups(is_target: np.ndarray) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(is_target.astype(int), ["background", "target"]))


def _draw(
    layouts: list[np.ndarray],
    n_genes: int,
    basis: Basis,
    labels: pd.Series,
    color: str | None,
    seed: int,
    ax: Axes | None,
) -> Axes:
    ax = prepare(ax, (10.5, 4.6))
    ax.set_axis_off()
    sides = [tidy(ax.inset_axes((left, 0, 0.46, 1))) for left in (0.03, 0.54)]
    for side, name in zip(sides, ("The panel", "Highly variable"), strict=True):
        side.set(xticks=[], yticks=[])
        side.set_title(f"{name}: {n_genes} gene{'s' * (n_genes != 1)}", fontsize=FONT_SIZE + 1)
        for number, axis in enumerate((side.xaxis, side.yaxis), 1):
            axis.set_label_text(f"{'PC' if basis == 'pca' else 't-SNE'} {number}", fontsize=FONT_SIZE)
    colour_cells(ax, sides, layouts, labels, color, np.random.default_rng(seed))
    return ax


def _layout(values: sp.csr_array, basis: Basis, seed: int) -> np.ndarray:
    """Place the cells in two dimensions."""
    scores = compute_plot_components(values, 2 if basis == "pca" else TSNE_COMPONENTS, np.random.default_rng(seed))
    if basis == "pca" or not scores[:, 1].any():
        return scores[:, :2]
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, len(scores) / 4), max_iter=500, random_state=seed % 2**32).fit_transform(scores)
