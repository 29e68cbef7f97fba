"""The loaders on the publishers' own files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cfs_sc as cfs

RAW = Path(__file__).parents[2] / "shared" / "data" / "raw"
pytestmark = pytest.mark.skipif(not RAW.exists(), reason="the publishers' files are not in ../shared")


@pytest.mark.slow
def test_aml_agrees_with_the_authors_totals_and_calls():
    adata = cfs.datasets.aml(cache=RAW)
    assert adata.shape == (10_478, 27_899)
    assert adata.obs.groupby("condition", observed=True)["donor"].nunique().to_dict() == {"AML": 8, "healthy": 3}
    folder = RAW / "vangalen_2019"
    notes = pd.concat(pd.read_table(path, index_col=0) for path in folder.glob("*.anno.*")).loc[adata.obs_names]
    assert list(adata.X.getnnz(axis=1)) == list(notes["NumberOfGenes"])
    assert list(adata.X.sum(axis=1).A1) == list(notes["TranscriptomeUMIs"])
    assert list(adata.obs["cell_type"]) == list(notes["CellType"])
    assert list(adata.obs["malignancy"]) == list(notes["PredictionRefined"])
    table = pd.read_table(folder / "GSM3587996_BM1.dem.txt.gz", index_col=0).T
    np.testing.assert_array_equal(adata[table.index, table.columns].X.toarray(), table)


@pytest.mark.parametrize(("split", "n_target"), [("text", 525), ("table", 555)])
def test_mice_agree_with_the_tables_own_columns(split, n_target):
    adata = cfs.datasets.mice_protein(split=split, cache=RAW)
    assert adata.shape == (n_target + 135, 77)
    assert adata.obs["background"].sum() == 135
    assert set(adata.obs["mouse"].value_counts()) == {15}
    assert 0 <= adata.X.min() < adata.X.max() <= 1
    table = pd.read_csv(RAW / "Data_Cortex_Nuclear.csv", index_col=0).loc[adata.obs_names]
    for ours, theirs in {"genotype": "Genotype", "treatment": "Treatment", "condition": "Behavior"}.items():
        assert list(adata.obs[ours]) == list(table[theirs])


@pytest.mark.slow
def test_grassy_mnist_gives_pixels_where_digits_are_drawn():
    adata = cfs.datasets.grassy_mnist(cache=RAW)
    assert adata.shape == (15_000, 784)
    assert list(adata.obs["label"][:5]) == [*"72104"]
    assert adata.obs["background"].sum() == 5000
    cfs.tl.select_genes(adata, "background", normalize=False)
    chosen = adata.var.loc[adata.var["cfs_selected"], ["row", "column"]].to_numpy()
    assert ((chosen >= 4) & (chosen < 25)).all()
