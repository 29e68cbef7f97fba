import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import cfs_sc as cfs
from cfs_sc._evaluation import panel_comparison
from cfs_sc._evaluation.baselines import select_differentially_expressed, select_highly_variable
from cfs_sc._evaluation.label_folds import split_label_folds


def quick(adata, label_key="response", **options):
    return cfs.tl.evaluate(adata, label_key, **{"n_folds": 2, "reselect": False, "classifier": GaussianNB()} | options)


@pytest.fixture
def logged(small):
    sc.pp.filter_genes(small, min_cells=1)
    sc.pp.normalize_total(small, target_sum=1e4)
    sc.pp.log1p(small)
    return small


def test_highly_variable_genes_are_scanpys_among_the_eligible(logged):
    eligible = np.arange(logged.n_vars) % 3 > 0
    subset = logged[:, eligible].copy()
    sc.pp.highly_variable_genes(subset, n_top_genes=25)
    actual = logged.var_names[select_highly_variable(logged.X, eligible, 25)]
    assert set(actual) == set(subset.var_names[subset.var["highly_variable"]])


def test_values_that_are_not_log_counts_rank_by_variance():
    values = sp.csr_matrix(np.random.default_rng(0).normal(size=(200, 4)) * [1, 9, 0, 3])
    assert select_highly_variable(values, np.ones(4, bool), 4).tolist() == [1, 3, 0, 2]


def test_differential_genes_are_planted_whichever_group_is_higher(logged):
    eligible, controls = np.arange(logged.n_vars) % 3 > 0, logged.obs["background"].to_numpy()
    for side in (controls, ~controls):
        genes = select_differentially_expressed(logged.X, side, eligible, 5)
        assert eligible[genes].all()
        assert logged.var["planted"].iloc[genes].all()


@pytest.mark.parametrize("shift", [0, -0.5])
def test_differential_genes_are_scanpys(logged, shift):
    logged.X = sp.csr_matrix(logged.X.toarray() + shift * (np.arange(logged.n_vars) % 2))
    sc.tl.rank_genes_groups(logged, "condition", groups=["disease"], method="wilcoxon", rankby_abs=True)
    genes = select_differentially_expressed(
        logged.X, ~logged.obs["background"].to_numpy(), np.ones(logged.n_vars, bool), 30
    )
    assert logged.var_names[genes].tolist() == logged.uns["rank_genes_groups"]["names"]["disease"][:30].tolist()


def test_scores_are_tidy_and_nothing_is_written(selected):
    before = selected.copy()
    markers = selected.var_names[selected.var["marker_of"].notna()][:7]
    lists = {"markers": markers, "reversed": cfs.get.panel(selected).index[::-1]}
    scores = cfs.tl.evaluate(selected, "response", panels=lists, n_folds=2, reselect=False)

    assert list(scores.columns) == ["panel", "n_genes", "fold", "accuracy", "balanced_accuracy", "selected_on", "auc"]
    assert scores["panel"].unique().tolist() == ["cfs", "highly variable", "differentially expressed", "random", *lists]
    assert scores["fold"].tolist() == [0, 1] * 6
    assert scores["n_genes"].tolist() == [20] * 8 + [7, 7, 20, 20]
    assert scores["selected_on"][:6].str.startswith("600 target and background cells").all()
    mean = scores.groupby("panel")["balanced_accuracy"].mean()
    assert mean["cfs"] == mean["reversed"] > 0.9
    assert mean["markers"] < 0.65
    assert set(selected.uns["cfs"]) == set(before.uns["cfs"])
    assert selected.var.equals(before.var)
    assert selected.obs.equals(before.obs)
    assert (selected.X != before.X).nnz == 0


def test_cells_are_held_out(selected):
    selected.obs["coin"] = np.random.default_rng(0).choice(["heads", "tails"], selected.n_obs)
    assert cfs.tl.evaluate(selected, "coin", n_folds=2)["accuracy"].max() < 0.65


class Majority(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.label_ = np.bincount(y).argmax()
        return self

    def predict(self, x):
        return np.full(len(x), self.label_)


def test_only_target_cells_are_scored(selected):
    scores = quick(selected, classifier=Majority())
    assert scores["accuracy"].tolist() == pytest.approx([0.7] * 8)
    assert scores["balanced_accuracy"].tolist() == pytest.approx([0.5] * 8)


def test_a_backed_file_gives_the_same_scores(selected, tmp_path):
    selected.write_h5ad(tmp_path / "study.h5ad")
    backed = ad.read_h5ad(tmp_path / "study.h5ad", backed="r")
    pd.testing.assert_frame_equal(quick(backed), quick(selected))
    backed.file.close()


def test_folds_keep_donors_apart():
    labels, donors = np.arange(90) % 2, np.arange(90) // 30
    folds = split_label_folds(labels, donors, None, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(90))
    assert len(folds) == 3
    assert not any(set(donors[train]) & set(donors[test]) for train, test in folds)


def test_the_selections_donors_are_the_default(selected):
    selected.uns["cfs"]["params"]["sample_key"] = "donor"
    with pytest.raises(ValueError, match="coincide with donors"):
        quick(selected, "donor")
    assert len(quick(selected, "donor", sample_key=False)) == 8


def test_labels_that_cannot_be_learnt_are_left_out(selected):
    labels = selected.obs["response"].astype(str).to_numpy(object)
    labels[-1], labels[-2], labels[-20:-2] = "lone", None, "private"
    selected.obs["label"] = labels
    scores = quick(selected, "label", sample_key="donor", classifier=Majority())
    assert scores["balanced_accuracy"].tolist() == pytest.approx([0.5] * 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_key": "respons"}, "Did you mean 'response'"),
        ({"label_key": "condition"}, "two labels or more.*'disease'"),
        ({"label_key": "number"}, "300 labels for 300 target cells"),
        ({"sample_key": "condition"}, "from one donor"),
        ({"sample_key": "donor", "n_folds": 7}, "n_folds=7.*6 donors"),
        ({"n_folds": 1}, "at least 2"),
        ({"key": "other"}, "holds no panel"),
        ({"panels": {"random": ["gene1"]}}, "another name"),
        ({"panels": {"mine": []}}, "no genes under 'mine'"),
        ({"panels": {"mine": ["Gene1"]}}, r"panels\['mine'\].*Did you mean 'gene1'"),
        ({"panels": ["gene1"]}, "must be a dict"),
    ],
)
def test_mistakes_are_named(selected, options, message):
    selected.obs["number"] = np.linspace(0, 1, selected.n_obs)
    with pytest.raises((ValueError, KeyError, TypeError), match=message):
        quick(selected, **options)


def test_a_subset_may_lose_some_labels_of_a_group(small):
    controls = small.obs.loc[small.obs["background"], "donor"].unique().tolist()
    cfs.tl.select_genes(small, "donor", background=controls, training=cfs.Training(steps=0))
    subset = small[~small.obs["donor"].isin(["donor 1", "donor 12"])].copy()
    seen = quick(subset).groupby("panel")["selected_on"].first()
    assert (seen["cfs"][:4], seen["highly variable"][:4]) == ("600 ", "500 ")
    with pytest.raises(ValueError, match="background='donor 1' is not a value"):
        quick(small[~small.obs["background"]].copy())


@pytest.mark.parametrize("sample_key", ["donor", False])
@pytest.mark.slow
def test_reselecting_hides_the_held_out_cells_from_every_selection(selected, monkeypatch, sample_key):
    selected_on, tested, real = [], [], panel_comparison.reselect_genes
    monkeypatch.setattr(
        panel_comparison, "reselect_genes", lambda r, c, d, g: selected_on.append(d.rows) or real(r, c, d, g)
    )
    monkeypatch.setattr(
        "cfs_sc.tl._evaluate.split_label_folds", lambda *a: tested.extend(split_label_folds(*a)) or tested
    )
    selected.obs["donor"] = np.arange(selected.n_obs) % 3  # every donor has controls too
    scores = cfs.tl.evaluate(selected, "response", sample_key=sample_key, n_folds=3)
    tested = [np.flatnonzero(~selected.obs["background"])[test] for _, test in tested]

    assert sorted(np.concatenate(tested)) == list(np.flatnonzero(~selected.obs["background"]))
    for fold, (rows, test) in enumerate(zip(selected_on, tested, strict=True)):
        assert not set(rows) & set(test)
        assert len(rows) == (400 if sample_key else 500)
        described = scores.loc[(scores["fold"] == fold) & (scores["panel"] != "random"), "selected_on"]
        assert set(described) == {f"{len(rows)} target and background cells, without the labels"}
    assert scores.loc[scores["panel"] == "cfs", "auc"].min() > 0.95


def test_auc_is_one_half_for_a_guess_and_missing_without_probabilities(selected):
    assert (cfs.tl.evaluate(selected, "response", classifier=DummyClassifier(), reselect=False)["auc"] == 0.5).all()
    assert cfs.tl.evaluate(selected, "response", classifier=RidgeClassifier(), reselect=False)["auc"].isna().all()
