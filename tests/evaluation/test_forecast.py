"""`evaluate` without a label."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.naive_bayes import GaussianNB
from stats.test_effects import QUICK, TYPES, cohort

import cfs_sc as cfs
from cfs_sc._evaluation import panel_comparison

pytestmark = pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")


def chosen(adata, **options):
    cfs.tl.select_genes(adata, "control", n_genes=8, **QUICK | options)
    return adata


@pytest.fixture(scope="module")
def study():
    return chosen(cohort(lambda obs: dict.fromkeys(range(6), np.where(obs["ill"] & (obs["cell_type"] == "NK"), 4, 1))))


def own_auc(table):
    return table.query("panel == 'cfs' and sensitivity == 1 and n_genes == 8")["auc"].mean()


def test_the_forecast_finds_the_state_and_falls_with_size_and_sensitivity(study):
    table = cfs.tl.evaluate(study, panels={"mine": ["g100", "g110", "g120"]})
    assert table["panel"].unique().tolist() == ["cfs", "differentially expressed", "pseudobulk and markers", "mine"]
    assert len(table) == (3 * 3 + 1) * 2 * 3 * len(TYPES)
    scores = table.groupby(["panel", "sensitivity", "n_genes", "state"])[["auc", "recall"]].mean()
    auc = scores["auc"]["cfs"]
    assert auc[1, 8, "NK"] > 0.97 > auc[0.25, 8, "NK"] > auc[0.25, 2, "NK"]
    assert auc[1, 8, "T"] == pytest.approx(0.5, abs=0.08)
    assert scores["recall"]["mine", 1].min() > 0.9 > scores["recall"]["differentially expressed", 1].mean()
    line = cfs.pl.evaluation(table, ax=Figure().add_subplot()).child_axes[0].lines[1]
    np.testing.assert_allclose(line.get_ydata(), auc[1].groupby("n_genes").mean())


def test_knowing_the_donors_earns_nothing():
    factors = np.random.default_rng(0).lognormal(0, 1, (60, 12))
    adata = chosen(cohort(lambda obs: {gene: row[obs["donor"]] for gene, row in enumerate(factors)}))
    assert own_auc(cfs.tl.evaluate(adata)) < 0.65 < 0.8 < own_auc(cfs.tl.evaluate(adata, sample_key=False))


def test_knowing_the_batch_earns_nothing():
    first = [0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16]
    adata = cohort(lambda obs: dict.fromkeys(range(20), np.where(obs["donor"].isin(first), 6, 1)), n_donors=24)
    adata.obs["batch"] = adata.obs["donor"].isin(first)
    table = cfs.tl.evaluate(chosen(adata, batch_key="batch"), panels={"batch": ["g0", "g1", "g2"]})
    assert table.query("panel == 'batch'")["auc"].mean() == pytest.approx(0.5, abs=0.06)


def test_each_selection_is_blind_to_a_third_of_each_groups_donors(study, monkeypatch):
    seen, real = [], panel_comparison.reselect_genes
    monkeypatch.setattr(panel_comparison, "reselect_genes", lambda r, c, d, g: seen.append(d) or real(r, c, d, g))
    cfs.tl.evaluate(study, sizes=8, sensitivities=1, classifier=GaussianNB())
    assert [design.donor_counts for design in seen] == [[4, 4]] * 3
    assert np.bincount(np.concatenate([design.rows for design in seen])).tolist() == [2] * study.n_obs


def test_a_result_from_a_gpu_is_evaluated_without_one(study):
    adata = study.copy()
    adata.uns["cfs"]["params"]["device"] = adata.uns["cfs"]["device"] = "cuda:7"
    adata.uns["cfs"]["params"]["training"]["steps"] = 2
    assert own_auc(cfs.tl.evaluate(adata)) > 0.6


def test_without_donors_it_says_that_cells_were_held_out(study, log):
    assert set(cfs.tl.evaluate(study, sample_key=False, reselect=False)["held_out"]) == {"cells"}
    assert "overstates" in log.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [4, 9]}, "the panel has 8 genes"),
        ({"sizes": []}, "at least 1"),
        ({"sensitivities": 2}, "from 0.001 to 1"),
        ({"n_folds": 7}, "target has 6 and the background 6"),
        ({"sample_key": "ill"}, "target has 1 and the background 1"),
        ({"label_key": "cell_type", "sizes": 4}, "belong to the forecast"),
    ],
)
def test_mistakes_are_named(study, options, message):
    with pytest.raises(ValueError, match=message):
        cfs.tl.evaluate(study, **options)
