"""Stored results: tidy DataFrames, and the model."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ._model.panel_model import PanelModel, deserialize_model
from ._store import has_part, read_part, read_result

__all__ = ["effects", "explained", "model", "panel", "stability", "states"]


def panel(adata: AnnData, *, key: str = "cfs") -> pd.DataFrame:
    """Return the panel in rank order, indexed by ``var_names``, with the reasons for each gene.

    Parameters
    ----------
    adata
        The object that :func:`cfs_sc.tl.select_genes` ran on.
    key
        The selection's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        A row for each gene: its ``rank``, ``symbol`` and ``role``; a ``reason`` in words, with the ``state``,
        ``direction``, ``log2_fold_change`` and ``qvalue`` behind it; its expression, any ``flag``, and three backups.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> cfs.tl.select_genes(adata, "background", n_genes=3)
    >>> cfs.get.panel(adata)["direction"].tolist()
    ['up', 'up', 'up']
    """
    return read_result(adata, key)["panel"].set_index("gene")


def model(adata: AnnData, *, key: str = "cfs") -> PanelModel:
    """Return the model that was trained with the panel. It reads the panel's genes and those of any base.

    Parameters
    ----------
    adata, key
        As in :func:`panel`.

    Returns
    -------
    PanelModel
        The model, for :func:`cfs_sc.tl.predict` and :func:`cfs_sc.io.write_model`.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", sample_key="donor", n_genes=10)
    >>> cfs.get.model(adata).genes == cfs.get.panel(adata).index.tolist()
    True
    """
    result = read_result(adata, key)
    if not has_part(result, "model"):
        raise KeyError(
            "This panel has no model, as it was selected with steps=0 or by a release without models. Train one for "
            "the same genes with cfs.tl.fit_model(adata, cfs.get.panel(adata).index, ...), or select again."
        )
    return deserialize_model(result["model"])


def effects(adata: AnnData, *, key: str = "cfs") -> pd.DataFrame:
    """Return how each panel gene and backup differs from the background, in each state and condition.

    The donors are the replicates. Without enough of them, ``pvalue`` and ``qvalue`` are missing. The q-values allow
    for every gene that could have been chosen, in every state and condition.

    Parameters
    ----------
    adata, key
        As in :func:`panel`.

    Returns
    -------
    pandas.DataFrame
        A row for each ``gene``, ``state`` and ``condition``, with ``symbol``, ``log2_fold_change``, ``pvalue``,
        ``qvalue``, the detection in both groups, and ``agreeing_donors`` of ``target_donors``. The state
        ``"all cells"`` pools the others.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> cfs.tl.select_genes(adata, "condition", background="healthy", sample_key="donor", n_genes=3)
    >>> first = cfs.get.effects(adata).iloc[0]
    >>> first["state"], first["condition"], bool(first["qvalue"] < 0.05)
    ('all cells', 'disease', True)
    """
    table = read_part(adata, key, "effects").reset_index(drop=True)
    return table.astype(dict.fromkeys(["gene", "symbol", "state", "condition"], str))


def states(adata: AnnData, *, key: str = "cfs") -> pd.DataFrame:
    """Return the cell states in which the groups were compared: your cell types, or clusters named by their markers.

    Parameters
    ----------
    adata, key
        As in :func:`panel`.

    Returns
    -------
    pandas.DataFrame
        A row for each state: its ``name`` and ``markers``, and its cells, share and donors in each group.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> cfs.tl.select_genes(adata, "background", cell_type_key="cell_type")
    >>> int(cfs.get.states(adata)["cells_target"].sum())
    500
    """
    return read_part(adata, key, "states").reset_index(drop=True)


def explained(adata: AnnData, *, key: str = "cfs") -> pd.DataFrame:
    """Return the share of the contrast that 1, 2, ... genes explain in held-out donors or cells.

    The genes are chosen one by one on two thirds of the study, and scored on the rest. ``enough`` is true
    from the size at which the share stops rising.

    Parameters
    ----------
    adata, key
        As in :func:`panel`.

    Returns
    -------
    pandas.DataFrame
        ``explained`` and ``enough``, indexed by the number of genes.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> cfs.tl.select_genes(adata, "background")
    >>> bool(cfs.get.explained(adata).loc[20, "explained"] > 0.4)
    True
    """
    result = read_result(adata, key)
    sizes = pd.Index(np.arange(1, len(result["explained"]) + 1), name="n_genes")
    return pd.DataFrame({"explained": result["explained"], "enough": sizes >= result["n_enough"]}, index=sizes)


def stability(adata: AnnData, *, key: str = "cfs") -> pd.DataFrame:
    """Return the table that :func:`cfs_sc.tl.stability` stored, in rank order.

    Parameters
    ----------
    adata, key
        As in :func:`panel`.

    Returns
    -------
    pandas.DataFrame
        A row for each gene: the share of rounds that chose it (``frequency``) or else a backup of it
        (``frequency_with_backups``), its ``responding_donors``, and whether it rests on ``one_donor``.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> cfs.tl.select_genes(adata, "background", n_genes=10)
    >>> cfs.tl.stability(adata, n_rounds=4)
    >>> float(cfs.get.stability(adata)["frequency"].iloc[0])
    1.0
    """
    result = read_result(adata, key)
    if "stability" not in result:
        raise KeyError(f"adata.uns[{key!r}] holds no stability table. Run cfs.tl.stability first.")
    return result["stability"]["table"].set_index("gene")
