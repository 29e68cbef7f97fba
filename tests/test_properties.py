"""Invariants over generated studies."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from data_access.test_input_arrays import DTYPES, FORMATS, panel, select, with_matrix
from hypothesis import given, settings
from hypothesis import strategies as st

import cfs_sc as cfs
from cfs_sc._settings import METHODS

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)


@st.composite
def studies(draw, most_cells=60):
    n_background, n_target = draw(st.integers(20, most_cells)), draw(st.integers(20, most_cells))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    rates = rng.lognormal(draw(st.sampled_from([-1, 1])), 1, draw(st.integers(3, 40)))
    counts = np.minimum(rng.poisson(rates, (n_background + n_target, len(rates))), 200)
    counts[:, :2] += rng.integers(1, 5, (len(counts), 2))
    condition = rng.permutation(["healthy"] * n_background + ["disease"] * n_target)
    return AnnData(counts, obs=pd.DataFrame({"condition": condition}).rename(index=str))


@pytest.mark.slow
@settings(seeded, max_examples=40)
@given(studies(), st.sampled_from(METHODS), st.data())
def test_the_panel_has_exactly_the_size_asked_for(adata, method, data):
    n_eligible = int(select(adata, n_genes=1, inplace=False)["cfs_score"].notna().sum())
    n_genes = data.draw(st.integers(1, n_eligible))
    training = cfs.Training.for_method(method, steps=3, hidden_width=8)
    select(adata, n_genes=n_genes, method=method, training=training)
    assert sorted(adata.var["cfs_rank"].dropna()) == list(range(n_genes))
    assert adata.var["cfs_selected"].sum() == len(cfs.get.panel(adata)) == n_genes


@seeded
@given(studies(), st.sampled_from(list(FORMATS)), st.sampled_from(DTYPES))
def test_the_array_type_does_not_matter(adata, name, dtype):
    assert panel(with_matrix(adata, FORMATS[name](adata.X.astype(dtype))), n_genes=2) == panel(adata, n_genes=2)


@seeded
@given(studies(most_cells=250), st.booleans(), st.data())
def test_the_dask_chunks_do_not_matter(adata, sparse, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, adata.n_obs), min_size=1, max_size=20)))
    rows = tuple(np.diff([0, *cuts, adata.n_obs]).tolist())
    matrix = da.from_array(adata.X, (rows, data.draw(st.sampled_from([-1, 15]))))
    lazy = with_matrix(adata, matrix.map_blocks(sp.csr_matrix) if sparse else matrix)
    options = {"n_genes": 2, "max_cells": 200, "inplace": False}
    pd.testing.assert_frame_equal(select(lazy, **options), select(adata, **options))
