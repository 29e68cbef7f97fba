"""The main call."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._messages import listing, log_info, log_warning
from .._model.panel_model import serialize_model
from .._pipeline import fit_selected_model, run_selection
from .._reporting.evidence import build_evidence_tables
from .._request.build import as_seed, build_request
from .._request.columns import flagged, list_column_keys, normalize_batch_key
from .._request.groups import likely_donors
from .._settings import MAX_CELLS, Method, Options, Training
from .._store import check_key, write_result
from .._wording import arg

type Genes = str | Iterable[str] | pd.DataFrame | Path


def select_genes(
    adata: AnnData,
    background_key: str,
    *,
    background: Any = None,
    target: Any = None,
    n_genes: int = 20,
    n_context: int | None = None,
    method: Method = "salient",
    layer: str | None = None,
    normalize: bool | Literal["auto"] = "auto",
    sample_key: str | Literal[False] | None = None,
    batch_key: str | Sequence[str] | None = None,
    covariate_keys: str | Sequence[str] | None = None,
    cell_type_key: str | None = None,
    drop_technical: bool = True,
    mask_var: str | ArrayLike | None = None,
    base: Genes | None = None,
    orderable: Genes | None = None,
    include: Genes | None = None,
    exclude: Genes | None = None,
    min_detection: float | None = None,
    max_mean: float | None = None,
    max_abundance: float | None = None,
    gene_symbols: str | None = None,
    max_cells: int = MAX_CELLS,
    training: Training | None = None,
    key_added: str = "cfs",
    device: str = "auto",
    rng: int | np.random.Generator | None = 0,
    inplace: bool = True,
) -> pd.DataFrame | None:
    """Choose the genes that best capture what the target cells have and the background cells lack.

    Parameters
    ----------
    adata
        Cells by genes: in memory, backed, or lazy. Its matrices are never changed.
    background_key
        The column of ``obs`` that tells controls from the target.
    background
        The value or values that mark controls. Omit it for a boolean column, where `True` does.
    target
        The value or values to explain. By default, every other label. Each is contrasted with the background.
    n_genes
        The size of the panel, up to 2,000. A `base` does not count.
    n_context
        The slots for telling cell states apart. By default the data decide, and without `cell_type_key` the first
        20 slots all go to the contrast.
    method
        ``"salient"``, or the paper's ``"pretrained"``, ``"gates"``, ``"joint"`` or ``"stop_gradient"``.
    layer
        The layer to read instead of ``X``.
    normalize
        `True`: match the groups' depths, then normalise and take log1p. ``"auto"``: the same, after
        recovering the counts from values that are already logged. `False`: use the values as they are.
    sample_key
        The column of donors. They then weigh equally, the panel follows what recurs across them, and they are the
        replicates of the p-value. Without it the panel is one for subtypes: say `False` if that is what you want.
    batch_key
        The column of technical batches, or a list of columns whose combinations are the batches. Groups are compared
        within each; one with a single group is left out.
    covariate_keys
        Columns of ``obs`` to adjust the selection, the effects and the p-value for, such as sex and age. Numeric
        columns are continuous, and all others categorical. Each must be constant within a sample, and not be
        confounded with the groups. Cells with a missing value are left out.
    cell_type_key
        The column of cell types, within which the groups are compared and which the panel should tell apart.
        Without it, states are found from the data.
    drop_technical
        Leave mitochondrial, ribosomal, sex and structural-RNA genes out of the depth, the contrast and the panel,
        housekeeping genes and unnamed loci out of the panel, and clonal and genotype genes out of its contrast slots.
    mask_var
        The genes that may be chosen: a boolean column of ``var``, or an array.
    base
        Genes that the assay already has, which the panel should complement. This and the next three take a name,
        several, or a table from :func:`cfs_sc.io.read_genes`.
    orderable
        The genes that the vendor has probes for. Only they are chosen, and their symbols and IDs go into the order.
    include
        Genes that come first and count toward `n_genes`, even technical ones and those beyond the limits.
    exclude
        Genes that are never chosen.
    min_detection
        Choose only genes detected in this share of the cells of at least one group.
    max_mean
        Choose only genes whose mean, as :func:`cfs_sc.get.panel` reports it, is at most this in both groups.
    max_abundance
        Choose only genes with at most this many counts per 10,000, in every state of either group.
    gene_symbols
        The column of ``var`` with the symbols. A usual one is found when the index holds IDs.
    max_cells
        Fit on a sample of this size, plus cells of rare states from a search of all cells.
    training
        Model and training settings. Those that are not given are the method's own.
    key_added
        The key in ``uns`` and the prefix of the columns in ``var``.
    device
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    rng
        A seed or a generator. On a CPU, the same seed gives the same panel.
    inplace
        Write to `adata`. With `False`, return the ``var`` columns and write nothing.

    Returns
    -------
    pandas.DataFrame or None
        Writes ``var["cfs_selected"]``, ``var["cfs_rank"]``, ``var["cfs_score"]`` and ``uns["cfs"]``, which
        holds the model of :func:`cfs_sc.get.model`. With
        ``inplace=False``, a DataFrame of those columns, with ``contrast_pvalue`` in its ``attrs``.

    Warns
    -----
    NoContrastWarning
        If the target does not differ from the background by more than chance.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> cfs.tl.select_genes(adata, "condition", background="healthy", n_genes=10)
    >>> int(adata.var["cfs_selected"].sum())
    10
    """
    options = Options(
        n_genes=n_genes,
        n_context=n_context,
        method=method,
        normalize=normalize,
        max_cells=max_cells,
        training=Training() if training is None else training,
        device=str(device),
        seed=as_seed(rng),
        min_detection=min_detection,
        max_mean=max_mean,
        max_abundance=max_abundance,
    )
    arguments = {
        "background_key": background_key,
        "background": background,
        "target": target,
        "layer": layer,
        "sample_key": None if sample_key is False else sample_key,
        "batch_key": normalize_batch_key(batch_key),
        "covariate_keys": list_column_keys(covariate_keys) or None,
        "cell_type_key": cell_type_key,
        "drop_technical": drop_technical,
        "mask_var": mask_var,
        "base": base,
        "orderable": orderable,
        "include": include,
        "exclude": exclude,
        "gene_symbols": gene_symbols,
    }
    request, lists, parameters = build_request(adata, options, arguments)
    names = lists.names
    if inplace:
        check_key(adata, key_added)

    result = run_selection(request)
    taken = [background_key, *list_column_keys(batch_key), *list_column_keys(covariate_keys), cell_type_key]
    if sample_key is None and (donors := likely_donors(adata.obs, request.design, taken)):
        log_warning(
            f"obs[{donors!r}] looks like donors. Pass {arg('sample_key', donors)} for a panel that holds in new "
            f"patients, or {arg('sample_key', False)} for one that tells these patients apart."
        )
    if layer is None and (zeroed := flagged(adata.var, "feature_is_filtered") & ~result.data.is_variable).any():
        log_warning(
            f"{zeroed.sum():,} genes are zero in X because var['feature_is_filtered'] marks them, so they could not be "
            f"chosen: {listing(names.symbols[zeroed], 5)}. Their counts are in raw: use {arg('raw')}."
        )
    log_info(f"Selected {listing(names.symbols[result.panel.genes])}.")

    columns = {"selected": np.isfinite(result.ranks), "rank": result.ranks, "score": result.scores}
    table = pd.DataFrame(columns, index=adata.var_names).add_prefix(f"{key_added}_")
    entry = {
        "params": parameters,
        "preprocessing": result.notes,
        "genes_per_cell": result.cells.matrix.nnz // len(result.cells.rows),
        "n_obs": adata.n_obs,
        "n_eligible": int(np.isfinite(result.scores).sum()),
        "contrast_pvalue": result.pvalue,
        "replicates": "cells" if request.design.donor is None else "donors",
        "history": result.panel.history,
        "n_changed_by_gates": result.panel.changed_count,
        "explained": result.curve,
        "n_enough": result.plateau_size,
    }
    if inplace:
        model, entry["device"] = fit_selected_model(request, result, names)
        entry["model"] = model and serialize_model(model)
        entry |= build_evidence_tables(result, lists, request.legend, options.seed)
        write_result(adata, key_added, table, entry)
        return None
    table.attrs = {name: entry[name] for name in ("contrast_pvalue", "replicates", "n_enough")}
    return table
