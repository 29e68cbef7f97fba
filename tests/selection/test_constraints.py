"""Limits on the genes, and the smallest problems, for every method."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from data_access.test_input_arrays import panel, select, with_matrix

import cfs_sc as cfs
from cfs_sc._settings import METHODS


@pytest.fixture(params=METHODS)
def method(request):
    return {"method": request.param, "training": cfs.Training.for_method(request.param, steps=20, hidden_width=32)}


@pytest.fixture
def with_ids(small):
    small.var["gene_symbols"] = ["MT-CO1", "TWIN", "TWIN", *small.var_names[3:]]
    small.var_names = [f"ENSG{i:011}.2" for i in range(small.n_vars)]
    return small


def tiny(values):
    return AnnData(values, obs=pd.DataFrame({"condition": ["healthy"] * 20 + ["disease"] * 20}).rename(index=str))


def test_all_limits_hold_together(small, method):
    planted = small.var_names[small.var["planted"]]
    included, excluded = ["gene7", "gene3"], planted[:10].difference(["gene7", "gene3"])
    small.var["allowed"] = ~small.var_names.isin(planted[10:15].difference(included))
    limits = {"mask_var": "allowed", "min_detection": 0.2, "max_mean": 2.5}
    select(small, include=included, exclude=excluded, **limits, **method)
    table = cfs.get.panel(small)
    assert table.index[:2].tolist() == table.index[table["role"] == "included"].tolist() == included
    assert table.index.nunique() == 20
    offered = {*table.index, *table.filter(regex=r"backup_\d").to_numpy().ravel()}
    assert not offered & {*excluded, *small.var_names[~small.var["allowed"]]}
    assert (table[["detection_target", "detection_background"]].iloc[2:].max(axis=1) >= 0.2).all()
    assert (table[["mean_target", "mean_background"]].iloc[2:].max(axis=1) <= 2.5).all()
    assert small.var.loc[excluded, "cfs_score"].isna().all()


def test_include_overrides_technical_silent_and_limited_genes(with_ids, method):
    values = with_ids.X.toarray()
    values[:, 9] = 0
    adata = with_matrix(with_ids, values)
    loudest = int(values.sum(axis=0).argmax())
    chosen = panel(adata, include=["MT-CO1", "gene9", f"gene{loudest}"], max_mean=3, min_detection=0.1, **method)
    assert chosen[:3] == [0, 9, loudest]
    assert len(chosen) == 20


def test_the_panel_can_be_just_the_included_genes(small, method):
    assert panel(small, include=["gene9", "gene2", "gene9"], n_genes=2, **method) == [9, 2]


def test_the_panel_can_be_every_eligible_gene(small, method):
    mask = small.var["planted"].to_numpy()
    assert sorted(panel(small, mask_var=mask, n_genes=30, **method)) == np.flatnonzero(mask).tolist()


def test_the_panel_can_be_one_gene(small, method):
    assert len(panel(small, n_genes=1, **method)) == 1


@pytest.mark.parametrize(("n_vars", "n_genes"), [(2, 1), (2, 2), (3, 2), (10, 10)])
@pytest.mark.slow
def test_tiny_matrices_work(method, n_vars, n_genes):
    values = np.random.default_rng(0).poisson(8, (40, n_vars))
    assert len(panel(tiny(values), n_genes=n_genes, **method)) == n_genes


@pytest.mark.parametrize("rows", [slice(20), slice(20, 40)], ids=["background", "target"])
def test_a_group_may_be_constant(method, rows):
    values = np.random.default_rng(0).poisson(8, (40, 10))
    values[rows] = values[0]
    result = select(tiny(values), n_genes=4, inplace=False, **method)
    assert result["cfs_selected"].sum() == 4
    assert np.isfinite(result["cfs_score"]).all()


def test_ties_are_broken_the_same_way_every_time(method):
    adata = tiny(np.tile(np.random.default_rng(0).poisson(8, (40, 3)), 4))
    chosen = panel(adata, n_genes=8, **method)
    assert len(chosen) == 8
    assert panel(adata, n_genes=8, **method) == chosen


def test_the_rest_complement_the_included_genes():
    adata = cfs.datasets.simulate(400, 400, 500, n_programmes=2, programme_size=20, depth=800)
    programme = adata.var["programme"]
    chosen = panel(adata, include=adata.var_names[programme == "programme 1"][:15], n_genes=20)
    assert (programme.iloc[chosen[15:]] == "programme 2").sum() >= 4


@pytest.mark.parametrize("name", ["gene5", "ENSG00000000005.2", "ENSG00000000005", "ENSG00000000005.9", " gene5 "])
def test_a_gene_goes_by_any_of_its_names(with_ids, name):
    assert panel(with_ids, include=name)[0] == 5
    assert np.isnan(select(with_ids, exclude=[name], inplace=False)["cfs_score"].iloc[5])


def test_ids_are_found_in_a_column(small):
    small.var["gene_ids"] = [f"ENSMUSG{i:011}" for i in range(small.n_vars)]
    assert panel(small, include="ENSMUSG00000000005")[0] == 5


def test_symbols_in_a_column_are_found_beside_names_made_unique(small):
    small.var["feature_name"] = small.var_names
    small.var_names = [f"{name}_ENSG{i:011}" for i, name in enumerate(small.var_names)]
    assert panel(small, include="gene5")[0] == 5


def test_a_set_of_genes_is_included_in_a_fixed_order(small):
    assert panel(small, include={f"gene{i}" for i in range(10)})[:10] == list(range(10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "mt-co1"}, "include: 'mt-co1' is not among the genes. Did you mean 'MT-CO1'"),
        ({"include": ["gene5", "gene5x"]}, "include: 'gene5x'.*'gene5'"),
        ({"exclude": np.arange(500) < 4}, "names, not a mask"),
        ({"include": [""]}, "'' is not among the genes"),
        ({"include": "TWIN"}, "ambiguous.*'ENSG00000000001.2', 'ENSG00000000002.2'"),
        ({"include": "gene5", "exclude": "ENSG00000000005"}, "'gene5' cannot be in both"),
        ({"include": "gene5", "mask_var": np.arange(500) > 5}, "'gene5', which mask_var rules out"),
        ({"include": ["gene5", "gene6"], "n_genes": 1}, "2 genes.*n_genes=1"),
        ({"mask_var": np.arange(500) < 4}, "n_genes=20, but only 3"),
        ({"mask_var": np.zeros(500, bool)}, "n_genes=20, but only 0"),
        ({"mask_var": np.ones(499, bool)}, "500 booleans"),
        ({"mask_var": np.ones(500, int)}, "500 booleans"),
        ({"mask_var": "programme"}, "500 booleans"),
        ({"mask_var": pd.array([True] * 499 + [None])}, "none missing"),
        ({"min_detection": 5}, "from 0 to 1"),
        ({"max_mean": 0}, "only 0 genes"),
    ],
)
def test_limits_that_cannot_be_met_are_explained(with_ids, options, message):
    with pytest.raises(ValueError, match=message):
        select(with_ids, **options)


def test_a_mask_in_another_order_is_refused(small):
    with pytest.raises(ValueError, match="another order"):
        select(small, mask_var=small.var["planted"].iloc[::-1])
