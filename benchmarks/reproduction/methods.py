"""Run any of the compared methods on what a selector may see."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

import cfs_sc as cfs
from cfs_sc._config import ModelConfig
from cfs_sc._request.design import Design
from cfs_sc._selection.layers import ConcreteGates
from cfs_sc._selection.paper import fit_paper

from . import filters, networks
from .plan import DEFAULT, DEFAULT_ON_SAME_GENES, VARIANTS, Run
from .studies import Visible


class Selection(NamedTuple):
    """The chosen columns of the loaded data and, for the paper's variants, the background representation."""

    columns: np.ndarray
    represent: Callable[[np.ndarray], np.ndarray] | None = None


def select(run: Run, data: Visible, settings: cfs.Training) -> Selection:
    if run.method == DEFAULT:
        return Selection(_default(run, data, data.loaded.X, normalize=sp.issparse(data.loaded.X)))
    target, background, k, rng = data.target, data.background, run.k, np.random.default_rng(run.seed)
    if run.method in VARIANTS:
        return _variant(run, data, settings, rng)
    selectors = {
        DEFAULT_ON_SAME_GENES: lambda: _default(run, data, np.vstack([target, background]), normalize=False),
        "Laplacian": lambda: filters.laplacian_score(target, k),
        "MCFS": lambda: filters.multi_cluster(target, k),
        "PFA": lambda: filters.principal_features(target, k, run.seed),
        "CAE": lambda: networks.concrete_autoencoder(target, k, settings, rng),
        "Gated Laplacian": lambda: networks.gated_laplacian(target, k, settings, rng),
        "Variances": lambda: filters.variances(target, background, k),
        "Supervised Concrete": lambda: networks.supervised_concrete(target, background, k, settings, rng),
    }
    return Selection(data.columns[selectors[run.method]()])


def _default(run: Run, data: Visible, values: np.ndarray | sp.csr_matrix, *, normalize: bool) -> np.ndarray:
    obs = data.loaded.obs
    selector = cfs.ContrastiveSelector(background=True, n_genes=run.k, normalize=normalize, drop_technical=False)
    return selector.set_params(rng=run.seed).fit(values, obs["background"], samples=obs.get("donor")).get_support(True)


def _variant(run: Run, data: Visible, settings: cfs.Training, rng: np.random.Generator) -> Selection:
    """Train what `select_genes(method=...)` trains, on every column, and keep its ``g_z``."""
    values = np.vstack([data.target, data.background])
    rows, columns = (np.arange(size) for size in values.shape)
    design = Design(rows, rows < len(data.target), np.zeros(len(rows), int))
    matrix = sp.csr_array(values)
    genes, _, g_z = fit_paper(
        run.method.lower(), matrix, design, columns, 0, run.k, settings, ModelConfig(), rng, networks.HOST
    )

    @torch.no_grad()
    def represent(x: np.ndarray) -> np.ndarray:
        return x[:, g_z.select_columns()] if isinstance(g_z, ConcreteGates) else g_z(torch.from_numpy(x)).numpy()

    return Selection(data.columns[genes], represent)
