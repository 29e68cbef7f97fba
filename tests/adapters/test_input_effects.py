"""What a selection writes, says and leaves alone."""

import pickle
import random
from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import torch
from data_access.test_input_arrays import panel, select, stored_bytes
from matplotlib.figure import Figure

import cfs_sc as cfs

FILES = ["h5ad", "zarr"]
TRAINED = {"training": cfs.Training(steps=5)}


def snapshot(adata):
    frames = [(frame.to_csv(), str(frame.dtypes)) for frame in (adata.obs, adata.var)]
    matrices = [stored_bytes(matrix) for matrix in (adata.X, *adata.layers.values())]
    return frames, matrices, repr(dict(adata.uns)), list(adata.obsm), list(adata.varm)


def random_states():
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002


@pytest.mark.parametrize("method", ["salient", "pretrained", "joint"])
def test_only_the_result_is_written(small, method):
    small.layers["logged"] = small.X.log1p()
    small.var["highly_variable"] = np.arange(small.n_vars) % 2 == 0
    before, states = snapshot(small), random_states()
    select(small, layer="logged", method=method, training=cfs.Training.for_method(method, steps=5, hidden_width=8))
    assert random_states() == states
    small.var = small.var.drop(columns=["cfs_selected", "cfs_rank", "cfs_score"])
    del small.uns["cfs"]
    assert snapshot(small) == before


def test_inplace_false_returns_the_columns_and_writes_nothing(small):
    before = snapshot(small)
    columns = select(small, inplace=False)
    assert snapshot(small) == before
    select(small)
    pd.testing.assert_frame_equal(columns, small.var[["cfs_selected", "cfs_rank", "cfs_score"]])


def test_a_seed_or_generator_gives_the_same_panel_again(small):
    first, second = (panel(small, rng=np.random.default_rng(5), **TRAINED) for _ in range(2))
    assert first == second
    select(small, rng=None, **TRAINED)
    again = panel(small, rng=small.uns["cfs"]["params"]["seed"], **TRAINED)
    assert small.var_names[again].tolist() == cfs.get.panel(small).index.tolist()


def test_a_second_run_replaces_the_first(small):
    fresh = small.copy()
    select(small, n_genes=30, sample_key="donor", include="gene1")
    cfs.tl.stability(small, n_rounds=2)
    for adata in (small, fresh):
        select(adata, n_genes=5)
    assert snapshot(small) == snapshot(fresh)


def test_results_under_two_keys_stand_side_by_side(small):
    select(small, n_genes=5, key_added="five")
    with pytest.raises(KeyError, match="key= with one of 'five'"):
        cfs.get.panel(small)
    select(small)
    assert small.var["five_selected"].sum() == len(cfs.get.panel(small, key="five")) == 5
    assert small.var["cfs_selected"].sum() == 20


@pytest.mark.parametrize("key", ["", "a/b", "a\\b", "..", 3, "log1p", "taken"])
def test_a_key_that_would_lose_something_is_refused(small, key):
    small.uns["log1p"] = {"base": None}
    small.var["taken_score"] = 1.0
    with pytest.raises(ValueError, match="key_added"):
        select(small, key_added=key)


def test_the_selection_works_as_a_mask_in_scanpy(selected):
    sc.pp.pca(selected, n_comps=3, mask="var.cfs_selected")
    np.testing.assert_array_equal(selected.varm["PCs"].any(axis=1), selected.var["cfs_selected"])


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize(
    ("case", "suffix"), [("plain", "h5ad"), ("paper", "h5ad"), *product(["duplicate names", "every option"], FILES)]
)
@pytest.mark.slow
def test_the_result_survives_a_file(small, tmp_path, case, suffix):
    options = {}
    if case == "duplicate names":
        small.var_names = [f"gene{i // 2}" for i in range(small.n_vars)]
    elif case == "paper":
        options = {"method": "gates", "training": cfs.Training.for_method("gates", steps=5, hidden_width=8)}
    elif case == "every option":
        small.obs["condition"] = small.obs["condition"].cat.rename_categories({"healthy": "a/b"})
        options = TRAINED | {"background": ("a/b",), "target": {"disease"}, "sample_key": "donor", "batch_key": "batch"}
        options |= {"include": ("gene1",), "exclude": [], "mask_var": pd.Series(True, small.var_names)}
        options |= {"n_genes": np.int64(7), "max_mean": np.float32(9), "rng": np.random.default_rng(0)}
    select(small, **options)
    path = tmp_path / f"result.{suffix}"
    getattr(small, f"write_{suffix}")(path)
    again = getattr(ad, f"read_{suffix}")(path)
    assert cfs.get.panel(again).to_csv() == cfs.get.panel(small).to_csv()
    pd.testing.assert_frame_equal(cfs.get.explained(again), cfs.get.explained(small))
    for adata in (small, again):
        cfs.tl.stability(adata, n_rounds=2)
    assert cfs.get.stability(again).to_csv() == cfs.get.stability(small).to_csv()
    again.write_h5ad(tmp_path / "again.h5ad")


def test_a_later_format_is_refused(selected):
    selected.uns["cfs"]["format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade"):
        cfs.get.panel(selected)


def test_a_stored_panel_follows_reordered_genes_but_not_lost_ones(selected):
    table = cfs.tl.stability(selected[:, ::-1].copy(), n_rounds=2, inplace=False)
    assert table["frequency"].iloc[:5].mean() > 0.5
    with pytest.raises(ValueError, match="only 19 of the panel's 20"):
        cfs.tl.stability(selected[:, selected.var["cfs_rank"] != 0].copy())


@pytest.mark.parametrize(
    "options",
    [
        {"background": "well"},
        {"include": "gene"},
        {"n_genes": 400, "min_detection": 0.9},
        {"key_added": "a/b"},
        {"device": "cuda:99"},
        {"layer": "broken"},
    ],
)
def test_errors_come_before_training_and_change_nothing(selected, monkeypatch, options):
    monkeypatch.setattr("cfs_sc._pipeline.select_panel", lambda *_: pytest.fail("Training began."))
    selected.layers["broken"] = selected.X * np.nan
    before = snapshot(selected)
    with pytest.raises(ValueError, match=r"\w"):
        select(selected, **options)
    assert snapshot(selected) == before


def interrupt(*_, **__):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "step",
    [
        "_data.blocks.canonical",
        "_preprocessing.count_recovery.detect_encodings",
        "_pipeline.select_panel",
        "tl._select.build_evidence_tables",
    ],
)
def test_ctrl_c_changes_nothing(selected, monkeypatch, step):
    monkeypatch.setattr(f"cfs_sc.{step}", interrupt)
    before = snapshot(selected)
    with pytest.raises(KeyboardInterrupt):
        select(selected, n_genes=3)
    assert snapshot(selected) == before


@pytest.mark.parametrize("key", ["cfs", "new"])
def test_ctrl_c_just_after_the_last_write_changes_nothing(selected, key):
    class Interrupting(dict):
        armed = False

        def __setitem__(self, name, value):
            super().__setitem__(name, value)
            if self.armed:
                self.armed = False
                interrupt()

    selected.uns = Interrupting(selected.uns)
    selected.uns.armed = True
    before = snapshot(selected)
    with pytest.raises(KeyboardInterrupt):
        select(selected, n_genes=3, key_added=key)
    assert snapshot(selected) == before


def test_what_is_left_out_is_logged_at_scanpys_verbosity(small, log, capsys):
    values = small.X.toarray()
    values[:, 10:13] = values[100:104] = 0
    small.X = values
    small.var_names = ["MT-CO1", *small.var_names[1:]]
    small.var["feature_types"] = ["Gene Expression"] * 498 + ["CRISPR Guide Capture"] * 2
    small.obs["condition"] = [None] * 5 + ["other"] * 6 + small.obs["condition"].tolist()[11:]
    sc.settings.verbosity = 1
    select(small, target="disease", sample_key=False)
    assert log.getvalue() == ""
    assert capsys.readouterr().out == ""
    sc.settings.verbosity = 2
    select(small, target="disease", sample_key=False)
    for part in ["5 cells with no value", "6 cells that are neither", "4 empty", "2 features", "'MT-CO1'", "constant"]:
        assert part in log.getvalue()


def test_ids_without_symbols_get_a_warning_that_can_be_silenced(small, log):
    small.var_names = [f"ENSG{i:011}" for i in range(small.n_vars)]
    sc.settings.verbosity = 0
    select(small)
    assert log.getvalue() == ""
    sc.settings.verbosity = 1
    select(small)
    assert "gene_symbols=" in log.getvalue()


def test_later_steps_do_not_repeat_the_selections_log(selected, log):
    sc.settings.verbosity = 3
    cfs.tl.stability(selected, n_rounds=2)
    cfs.tl.evaluate(selected, "response", n_folds=2)
    cfs.pl.embedding(selected, basis="pca", ax=Figure().add_subplot())
    with pytest.raises(KeyError, match="holds no panel"):
        cfs.tl.stability(selected, key="other")
    assert (log.getvalue(), sc.settings.verbosity) == ("", 3)
