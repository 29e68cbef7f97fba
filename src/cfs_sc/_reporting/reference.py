"""Annotated cells with whole counts, for a vendor's design tool."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from anndata import AnnData

from .._arrays.sparse import replace_data
from .._data.cells import load_cells
from .._pipeline import preprocess_sample
from .._preprocessing.states import get_reported_states
from .._request.build import stored_request
from .._request.names import GeneNames
from .._stats.state_profiles import build_state_profiles
from .._store import read_result
from .tables import DisplayNames


def sample_reference_cells(
    adata: AnnData, key: str, cell_type_key: str | None, max_cells: int, max_value_count: int
) -> tuple[sp.csr_array, np.ndarray, list[str], GeneNames]:
    """Return some cells' counts in all genes, their rows in `adata`, their types or states, and the features' names."""
    request, names, _ = stored_request(adata, key, cell_type_key=cell_type_key)
    options, result = request.options, read_result(adata, key)
    if request.design.cell_type is not None:
        cell_limit = max(max_value_count // max(result["genes_per_cell"], 1), options.max_cells)
        request = replace(request, options=replace(options, max_cells=min(max_cells, cell_limit)))
    cells = load_cells(request)
    if cells.design.cell_type is None:
        data = preprocess_sample(cells, options)
        state = get_reported_states(data.design, data.states)[0]
        profiles = build_state_profiles(cells, data, request.source.is_gene)
        state_names = DisplayNames(profiles, request.legend, names).states
    else:
        state, state_names = cells.design.cell_type, dict(enumerate(request.legend.cell_types))
    rows = np.sort(
        np.random.default_rng(options.seed).permutation(np.flatnonzero(cells.is_random & (state >= 0)))[:max_cells]
    )
    counts = cells.matrix if len(rows) == len(state) else cells.matrix[rows]
    counts = counts if names.is_gene.all() else counts[:, names.is_gene]
    integers = np.rint(counts.data).astype(np.int32)
    # Large counts come back from float32 logarithms only nearly whole.
    recovered = cells.is_counts and "fractional" not in cells.notes["input"] and np.mean(integers == counts.data) > 0.8
    if integers.min(initial=0) < 0 or not (recovered or (integers == counts.data).all()):
        raise ValueError(
            "A reference needs whole counts, and this matrix has none. Select again with layer= on the raw counts."
        )
    return replace_data(counts, integers), cells.rows[rows], [state_names[code] for code in state[rows]], names
