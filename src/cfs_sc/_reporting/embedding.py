"""The cells' principal components on the panel and on highly variable genes, stored for the report."""

import numpy as np
import pandas as pd

from .._arrays.sparse import take_columns
from .._evaluation.baselines import select_highly_variable
from .._pipeline import Result
from .._preprocessing.embedding import compute_plot_components

CELLS_PER_GROUP = 1000
MAX_VALUE_COUNT = 4_000_000


def build_embedding_table(result: Result, seed: int) -> pd.DataFrame:
    """Project some cells of each group on the first two principal components of both sets of genes."""
    cells, genes, rng = result.cells, result.panel.genes, np.random.default_rng([seed, 5])
    groups = (np.flatnonzero(cells.design.is_target == group) for group in (False, True))
    rows = np.concatenate([rng.permutation(group)[:CELLS_PER_GROUP] for group in groups])
    # Deep cells show which genes vary in fewer of them.
    subsample = rows[:: 1 + len(rows) * cells.matrix.nnz // len(cells.rows) // MAX_VALUE_COUNT]
    eligible = np.isfinite(result.scores)
    variable = select_highly_variable(cells.normalize(rows=subsample), eligible, len(genes), logged=cells.is_counts)
    table = {"is_target": cells.design.is_target[rows]}
    for name, panel in (("panel", genes), ("variable", variable)):
        scores = compute_plot_components(take_columns(result.data.values, panel, rows), 2, rng)
        table[f"{name}_1"], table[f"{name}_2"] = scores.T.astype(np.float32)
    return pd.DataFrame(table).rename(index=str)
