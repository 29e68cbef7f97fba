"""Results that an earlier release stored must open, whole, in every later one.

cfs-sc 0.1.0 (commit 295578f) wrote the files data/format_1*, and 0.3.0 (commit 1d78b9f) data/format_2*.
Never write them again: add files for a new format.
"""

import re
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

import cfs_sc as cfs
from cfs_sc._store import read_part

DATA = Path(__file__).parents[1] / "data"
PANEL, STABILITY = (
    pd.read_csv(DATA / f"format_1_{name}.csv", index_col="gene", keep_default_na=False)
    for name in ("panel", "stability")
)


@pytest.fixture
def stored():
    return ad.read_h5ad(DATA / "format_1.h5ad")


@pytest.fixture
def ax():
    return Figure().add_subplot()


def assert_holds(table, expected):
    """A later version may add columns."""
    assert table.index.tolist() == expected.index.tolist()
    for name, values in expected.items():
        assert table[name].tolist() == pytest.approx(values.tolist(), nan_ok=True), name


@pytest.mark.parametrize("how", ["memory", "backed", "lazy"])
def test_tables(how):
    path = DATA / "format_1.h5ad"
    if how == "lazy":
        pytest.importorskip("xarray")
    adata = ad.experimental.read_lazy(path) if how == "lazy" else ad.read_h5ad(path, "r" if how == "backed" else None)
    assert_holds(cfs.get.panel(adata), PANEL)
    assert_holds(cfs.get.stability(adata), STABILITY)
    curve = cfs.get.explained(adata)
    assert curve.loc[[1, 2, 57], "explained"].tolist() == pytest.approx([0.02049968, 0.37769635, 0.96950311])
    assert curve.index[curve["enough"]].tolist() == list(range(26, 58))


@pytest.mark.parametrize(
    ("plot", "table", "columns"),
    [
        ("panel", PANEL, ["mean_target", "mean_background"]),
        ("evidence", PANEL, ["added", "score"]),
        ("stability", STABILITY, ["frequency", "frequency_with_backups"]),
    ],
)
def test_gene_plots(stored, ax, plot, table, columns):
    getattr(cfs.pl, plot)(stored, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == table["symbol"].tolist()
    dots = [points.get_offsets()[:, 0] for points in ax.collections if isinstance(points, PathCollection)]
    np.testing.assert_allclose(dots, table[columns].T)


def test_training_plot(stored, ax):
    curves = [line.get_ydata() for side in cfs.pl.training(stored, ax=ax).figure.axes for line in side.lines]
    expected = [[1.1570358, 1.0738707, 0.9375768], [0.26640376, 0.63942736, 0.93299615], [1, 3**-0.5, 1 / 3]]
    np.testing.assert_allclose(curves, expected, rtol=1e-6)


def test_explained_plot(stored, ax):
    curve, size, enough = cfs.pl.explained(stored, ax=ax).lines
    assert (curve.get_ydata()[1], size.get_xdata()[0], enough.get_xdata()[0]) == pytest.approx((0.37769635, 23, 26))


def test_csv_files(stored, tmp_path):
    cfs.io.write_panel(stored, tmp_path / "panel.csv")
    assert_holds(pd.read_csv(tmp_path / "panel.csv", index_col="gene", keep_default_na=False), PANEL)
    cfs.io.write_xenium(stored, tmp_path / "xenium.csv")
    lines = (tmp_path / "xenium.csv").read_text().splitlines()
    assert (len(lines), *lines[1:3]) == (24, "FOS,ENSG00000000000,,forced", "gene42,ENSG00000000042,,")


def test_report(stored, tmp_path):
    cfs.io.write_report(stored, tmp_path / "report.html")
    source = (tmp_path / "report.html").read_text("utf-8")
    text = " ".join(re.sub(r"<[^>]*>|&nbsp;", " ", source).split())
    assert source.count("<img") == 6  # the embedding too, which rebuilds the request from the stored parameters
    for part in [
        "what 120 target cells (condition = disease ) have and 120 background cells (condition = healthy ) lack",
        "The target differs from the background (permutation test, p = 0.0278, with donors as the replicates)",
        "repeated 4 times on resampled donors. These genes rest on one donor: gene42.",
        "recognised as counts",
        "the target was thinned to 93% of its counts. The selection was fitted on 240 cells",
        "batch_key batch",
        "exclude gene3 include FOS mask_var 59 of 60 genes max_cells 12000 max_mean 9",
        "training.steps 3",
        "selected by cfs-sc 0.1.0 on cpu",
    ]:
        assert part in text


@pytest.mark.parametrize("use", [cfs.get.effects, cfs.get.states, cfs.pl.effects, lambda a: cfs.pl.donors(a, "FOS")])
def test_what_needs_the_new_tables_says_to_select_again(stored, use):
    with pytest.raises(KeyError, match=r"stored by cfs-sc 0\.1\.0.*select_genes again"):
        use(stored)


def test_the_selection_can_be_analysed_further(stored):
    table = cfs.tl.stability(stored, n_rounds=2, inplace=False)
    assert_holds(table, STABILITY[["rank", "symbol", "role"]])
    assert table.loc[["FOS", "gene42"], "frequency"].tolist() == [1, 1]
    scores = cfs.tl.evaluate(stored, "batch", n_folds=2, reselect=False).groupby("panel").first()
    assert (scores.loc["cfs", "n_genes"], scores.loc["cfs", "selected_on"][:4]) == (23, "240 ")


@pytest.fixture
def format_2():
    return ad.read_h5ad(DATA / "format_2.h5ad")


def read_format_2_table(name):
    table = pd.read_csv(DATA / f"format_2_{name}.csv", index_col="gene")
    return table.fillna({column: "" for column in ("condition", "flag") if column in table})


def test_format_2_tables(format_2):
    assert_holds(cfs.get.panel(format_2), read_format_2_table("panel"))
    assert_holds(cfs.get.stability(format_2), read_format_2_table("stability"))
    effects = cfs.get.effects(format_2)
    assert (len(effects), effects["log2_fold_change"][0]) == (92, pytest.approx(4.180267))
    assert cfs.get.states(format_2)["cells_target"].tolist() == [87, 46, 24, 29, 14]
    assert cfs.get.explained(format_2).loc[2, "explained"] == pytest.approx(0.453544, abs=1e-6)


@pytest.mark.parametrize("plot", ["panel", "evidence", "stability", "effects"])
def test_format_2_gene_plots(format_2, ax, plot):
    getattr(cfs.pl, plot)(format_2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == read_format_2_table("panel")["symbol"].tolist()


def test_format_2_training_and_donor_plots(format_2, ax):
    losses = cfs.pl.training(format_2, ax=ax).lines[0].get_ydata()
    np.testing.assert_allclose(losses, [1.7865055, 1.792139, 1.5976137], rtol=1e-6)
    assert cfs.pl.donors(format_2, "gene72", ax=Figure().add_subplot()).get_ylabel() == "Counts per 10,000"


def test_format_2_files(format_2, tmp_path):
    cfs.io.write_effects(format_2, tmp_path / "effects.csv")
    assert len(pd.read_csv(tmp_path / "effects.csv")) == 92
    cfs.io.write_xenium(format_2, tmp_path / "xenium.csv")
    assert (tmp_path / "xenium.csv").read_text().splitlines()[1] == "gene72,ENSG00000000072,,"
    cfs.io.write_report(format_2, tmp_path / "report.html")
    source = (tmp_path / "report.html").read_text("utf-8")
    assert all(part in source for part in ["Up 18-fold in all cells", "So were housekeeping", "by cfs-sc 0.3.0"])


def test_format_2_selection_can_be_analyzed_further(format_2):
    assert cfs.tl.stability(format_2, n_rounds=2, inplace=False)["frequency_with_backups"].iloc[0] == 1
    forecast = cfs.tl.evaluate(format_2).query("panel == 'cfs' and sensitivity == 1 and n_genes == 8")
    assert forecast["auc"].mean() > 0.8


@pytest.mark.parametrize("version", [1, 2])
def test_migration_leaves_the_stored_entry_in_its_format(version, tmp_path):
    adata = ad.read_h5ad(DATA / f"format_{version}.h5ad")
    keys, columns = set(adata.uns["cfs"]), adata.uns["cfs"]["panel"].columns.tolist()
    assert {"reason", "state"} <= set(cfs.get.panel(adata))
    cfs.tl.stability(adata, n_rounds=2)
    adata.write_h5ad(tmp_path / "copy.h5ad")
    entry = ad.read_h5ad(tmp_path / "copy.h5ad").uns["cfs"]
    assert (entry["format_version"], set(entry), entry["panel"].columns.tolist()) == (version, keys, columns)
    with pytest.raises(KeyError, match=r"kept no model.*select_genes again"):
        read_part(adata, "cfs", "model")


def test_new_results_have_format_3(selected):
    assert selected.uns["cfs"]["format_version"] == 3
