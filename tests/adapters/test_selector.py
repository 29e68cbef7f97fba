"""The scikit-learn selector."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from data_access.test_input_arrays import QUICK, select
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cfs_sc as cfs

pytestmark = pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")

CANNOT_APPLY = {"check_fit2d_1sample": "One row is refused as a group without cells, in other words than expected."}


@parametrize_with_checks(
    [cfs.ContrastiveSelector(1, n_genes=1, normalize=False, training=cfs.Training(steps=0))],
    expected_failed_checks=lambda _: CANNOT_APPLY,
)
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    # The checks fit groups of 3 to 15 rows, which would all be refused as too small.
    monkeypatch.setattr("cfs_sc._request.design.MIN_CELL_COUNT", 2)
    check(estimator)


@pytest.fixture
def selector():
    return cfs.ContrastiveSelector("healthy", training=QUICK["training"])


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_matrix, sp.coo_matrix, lambda X: X.toarray().tolist()])
def test_it_gives_the_panel_of_select_genes(small, selector, convert):
    select(small)
    selector.fit(convert(small.X), small.obs["condition"])
    np.testing.assert_array_equal(selector.ranking_, small.var["cfs_rank"])
    np.testing.assert_array_equal(selector.scores_, small.var["cfs_score"])
    assert selector.contrast_pvalue_ == small.uns["cfs"]["contrast_pvalue"]
    assert (selector.transform(small.X) != small.X[:, small.var["cfs_selected"].to_numpy()]).nnz == 0


def test_donors_and_batches_are_passed_on(small, selector):
    select(small, sample_key="donor", batch_key="batch")
    selector.fit(small.X, small.obs["condition"], samples=small.obs["donor"], batches=small.obs["batch"])
    np.testing.assert_array_equal(selector.scores_, small.var["cfs_score"])


@pytest.mark.parametrize(("background", "others"), [("healthy", ["a", "b", "c"]), (0, [1, 2, 3]), (-1.0, [0.5, 2.5])])
def test_labels_other_than_the_background_are_ignored(small, selector, background, others):
    expected = clone(selector).fit(small.X, small.obs["condition"]).scores_
    labels = np.where(small.obs["background"], background, np.resize(others, small.n_obs))
    np.testing.assert_array_equal(selector.set_params(background=background).fit(small.X, labels).scores_, expected)


def test_a_data_frame_keeps_its_names_and_loses_technical_genes(small, selector):
    frame = small.to_df()
    first = frame.columns[np.nanargmin(selector.fit(frame, small.obs["condition"]).ranking_)]
    frame = frame.rename(columns={first: "MT-CO1"})
    result = selector.set_output(transform="pandas").fit_transform(frame, small.obs["condition"])
    assert result.shape == (600, 20)
    assert "MT-CO1" not in result
    pd.testing.assert_frame_equal(result, frame[selector.get_feature_names_out()])


def test_dense_measurements_are_used_as_they_are(selector):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 30)), np.repeat(["healthy", "disease"], 200)
    X[:, :5] += 4 * rng.normal(size=(400, 1))
    X[200:, 10:14] += 2 * rng.normal(size=(200, 1))
    with pytest.raises(ValueError, match="normalize=False"):
        selector.fit(X, y)
    assert set(selector.set_params(normalize=False, n_genes=3).fit(X, y).get_support(indices=True)) < {10, 11, 12, 13}


def test_it_works_in_a_grid_search(small, selector):
    labels = np.where(small.obs["background"], "healthy", small.obs["response"])
    pipeline = make_pipeline(selector, MaxAbsScaler(), LogisticRegression(alpha=0.01, max_iter=500))
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    grid = {"contrastiveselector__n_genes": [1, 10]}
    search = GridSearchCV(pipeline, grid, cv=folds, scoring="balanced_accuracy", error_score="raise")
    assert search.fit(small.X, labels).best_params_ == {"contrastiveselector__n_genes": 10}
    assert search.best_score_ > 0.55


def test_it_can_be_cloned_and_pickled(small, selector):
    selector.set_params(training=cfs.Training(steps=5)).fit(small.X, small.obs["condition"])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(selector)).get_support(), selector.get_support())
    fresh = clone(selector)
    assert fresh.get_params() == selector.get_params()
    with pytest.raises(NotFittedError):
        fresh.get_support()


def test_mistakes_are_explained_in_its_own_terms(small, selector):
    y = small.obs["condition"]
    with pytest.raises(ValueError, match="requires y"):
        selector.fit(small.X, None)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        selector.fit(small.X, y[1:])
    with pytest.raises(ValueError, match=r"'control' is not a value of y\. It holds 'healthy'"):
        selector.set_params(background="control").fit(small.X, y)
    with pytest.raises(ValueError, match=r"No batch in batches .* pass samples= instead"):
        selector.set_params(background="healthy").fit(small.X, y, batches=small.obs["donor"])
    with pytest.raises(NotFittedError):
        selector.transform(small.X)
