"""`covariate_keys`, and a list as `batch_key`, from the arguments to the stored tables."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cfs_sc as cfs
from cfs_sc import _pipeline
from cfs_sc._cli import main

pytestmark = pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")
COVARIATE_GENES, DISEASE_GENES = [f"g{i}" for i in range(10)], [f"g{i}" for i in range(10, 16)]


def simulate_cohort(covariate, donor_count=48, cell_count=40, disease_fold=1.6, seed=0, one_type=False):
    """Two thirds of the patients and one third of the controls are male, or old. `covariate` raises ten genes."""
    rng = np.random.default_rng(seed)
    is_ill, index = np.arange(donor_count) % 2 == 0, np.arange(donor_count) // 2
    is_exposed = index % 3 < np.where(is_ill, 2, 1)
    age = np.where(is_exposed, 70, 35) + rng.normal(0, 5, donor_count)
    donors = pd.DataFrame({"donor": range(donor_count), "control": ~is_ill, "age": age})
    donors["sex"] = np.where(is_exposed, "male", "female")
    obs = donors.loc[donors.index.repeat(cell_count)].reset_index(drop=True).rename(index=str)
    obs["cell_type"] = cell_type = np.arange(len(obs)) % 2
    rates = rng.lognormal(0, 0.08, (donor_count, 300))[obs["donor"]]
    rates *= np.where((np.arange(300) - 100) // 10 == cell_type[:, None], 8, 1)
    exposure = is_exposed if covariate == "sex" else (age - 35) / 35
    rates[:, :10] *= (6.0 ** (exposure[obs["donor"]] * (cell_type if one_type else 1)))[:, None]
    rates[~obs["control"], 10:16] *= disease_fold
    var = pd.DataFrame(index=[f"g{i}" for i in range(300)])
    return ad.AnnData(sp.csr_array(rng.poisson(rates), dtype="f4"), obs, var)


def select_panel(adata, **options):
    defaults = {"sample_key": "donor", "n_genes": 10, "training": cfs.Training(steps=0)}
    cfs.tl.select_genes(adata, "control", **defaults | options)
    return set(cfs.get.panel(adata).index)


@pytest.fixture
def cohort():
    return simulate_cohort("sex", donor_count=12)


@pytest.mark.parametrize("covariate", ["sex", "age"])
@pytest.mark.parametrize("one_type", [False, True])
@pytest.mark.parametrize("options", [{}, {"cell_type_key": "cell_type"}, {"sample_key": False}])
def test_a_covariates_genes_take_no_slot_once_it_is_named(covariate, one_type, options):
    adata, options = simulate_cohort(covariate, one_type=one_type, seed=1), options | {"n_genes": 20}
    assert select_panel(adata, n_context=0, **options) & set(COVARIATE_GENES)
    training = cfs.Training() if one_type == (covariate == "sex") else cfs.Training(steps=0)
    panel = select_panel(adata, covariate_keys=covariate, training=training, **options)
    assert not panel & set(COVARIATE_GENES)
    assert len(panel & set(DISEASE_GENES)) >= 5


@pytest.mark.parametrize("covariate", ["sex", "age"])
def test_the_effects_are_adjusted(covariate):
    adata, rows = simulate_cohort(covariate), []
    for keys in (None, [covariate]):
        select_panel(adata, covariate_keys=keys, include=["g0", "g10"])
        rows.append(cfs.get.effects(adata).query("state == 'all cells'").set_index("gene"))
    unadjusted, adjusted = rows
    assert unadjusted.loc["g0", "log2_fold_change"] > 0.5
    assert abs(adjusted.loc["g0", "log2_fold_change"]) < 0.15
    assert adjusted.loc["g0", "qvalue"] > 0.05 > adjusted.loc["g10", "qvalue"]
    assert adjusted.loc["g10", "log2_fold_change"] == pytest.approx(np.log2(1.6), abs=0.2)


def test_values_that_are_not_counts_are_adjusted_too():
    adata = simulate_cohort("sex")
    select_panel(adata, covariate_keys="sex", include="g0", normalize=False)
    assert abs(cfs.get.effects(adata).iloc[0]["log2_fold_change"]) < 0.15


@pytest.mark.parametrize("covariate", ["sex", "age"])
def test_the_adjusted_permutation_test_is_calibrated_and_has_power(covariate):
    def compute_pvalue(**options):
        adata = simulate_cohort(covariate, donor_count=24, cell_count=20, **options)
        selector = cfs.ContrastiveSelector(n_genes=2, training=cfs.Training(steps=0))
        selector.fit(adata.X, adata.obs["control"], samples=adata.obs["donor"], covariates=adata.obs[covariate])
        return selector.contrast_pvalue_

    pvalues = np.array([compute_pvalue(disease_fold=1, seed=seed) for seed in range(20)])
    assert (pvalues <= 0.05).sum() <= 3
    assert 0.3 < pvalues.mean() < 0.7
    assert compute_pvalue(disease_fold=2) <= 0.05


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["sex", "treated", "age"], r"covariate obs\['treated'\] is confounded.*Remove it from covariate_keys"),
        (["age", "sex", "shifted_age"], r"covariates obs\['age'\] and obs\['shifted_age'\] together are confounded"),
        ("cell_type", r"obs\['cell_type'\] varies within a sample"),
        ("infinite", r"obs\['infinite'\] holds infinite"),
    ],
)
def test_an_unusable_covariate_is_named(cohort, keys, message):
    obs = cohort.obs
    cohort.obs = obs.assign(treated=~obs["control"], shifted_age=obs["age"] + obs["control"], infinite=np.inf)
    with pytest.raises(ValueError, match=message):
        select_panel(cohort, covariate_keys=keys)


def test_a_per_cell_measurement_is_rejected_without_donors(cohort):
    cohort.obs["score"] = np.linspace(0, 1, cohort.n_obs)
    with pytest.raises(ValueError, match=r"obs\['score'\].*must describe samples"):
        select_panel(cohort, covariate_keys="score", sample_key=False)


def test_an_unknown_column_is_named(cohort):
    with pytest.raises(KeyError, match=r"covariate_keys='ages'.*Did you mean 'age'"):
        select_panel(cohort, covariate_keys=["sex", "ages"])


def test_cells_with_a_missing_value_are_left_out(cohort, log):
    cohort.obs["age"] = cohort.obs["age"].round().astype("Int64").mask(cohort.obs["donor"] == 0)
    select_panel(cohort, covariate_keys="age")
    assert "Left out 40 cells with no value in obs['age']" in log.getvalue()
    assert cohort.uns["cfs"]["preprocessing"]["n_target"] == 200


def test_a_covariate_that_is_redundant_with_paired_donors_changes_nothing(cohort):
    cohort.obs = cohort.obs.assign(donor=cohort.obs["donor"] // 2, sex=cohort.obs["donor"] // 2 % 2 == 0)
    select_panel(cohort, cell_type_key="cell_type")
    expected = cfs.get.effects(cohort)
    select_panel(cohort, cell_type_key="cell_type", covariate_keys="sex")
    pd.testing.assert_frame_equal(cfs.get.effects(cohort), expected)


def test_a_state_in_which_the_groups_are_not_estimable_is_skipped(cohort):
    obs = cohort.obs
    is_confounded = (obs["sex"] == "male") != obs["control"]
    obs["label"] = np.where(is_confounded & (obs["cell_type"] == 1), "confounded", "common")
    select_panel(cohort, covariate_keys="sex", cell_type_key="label")
    assert set(cfs.get.effects(cohort)["state"]) == {"all cells", "common"}


def test_several_batch_columns_act_as_their_combination(cohort):
    obs = cohort.obs
    obs["lane"], obs["site"] = np.arange(len(obs)) // 2 % 2, obs["donor"] // 6
    obs["combined"] = 2 * obs["site"] + obs["lane"]
    select_panel(cohort, batch_key="combined")
    expected = cfs.get.effects(cohort)
    select_panel(cohort, batch_key=("site", "lane"))
    pd.testing.assert_frame_equal(cfs.get.effects(cohort), expected)


def test_stability_and_evaluate_replay_the_saved_columns(tmp_path, monkeypatch):
    adata = simulate_cohort("sex", donor_count=24)
    adata.obs["lane"], adata.obs["site"] = np.arange(adata.n_obs) // 2 % 2, adata.obs["donor"] // 12
    select_panel(adata, covariate_keys=["sex", "age"], batch_key=["site", "lane"])
    adata.write_h5ad(tmp_path / "study.h5ad")
    adata, designs, select = ad.read_h5ad(tmp_path / "study.h5ad"), [], _pipeline.select_panel
    monkeypatch.setattr(
        _pipeline, "select_panel", lambda data, *rest: designs.append(data.design) or select(data, *rest)
    )
    cfs.tl.stability(adata, n_rounds=2)
    cfs.tl.evaluate(adata)
    assert [(design.covariates.shape[1], len(set(design.batch))) for design in designs] == [(2, 4)] * 5
    cfs.io.write_report(adata, tmp_path / "report.html")
    assert "sex, age" in (tmp_path / "report.html").read_text("utf-8")


def test_the_selector_and_the_command_take_covariates(tmp_path):
    adata = simulate_cohort("sex")
    adata.obs["lane"], adata.obs["site"] = np.arange(adata.n_obs) // 2 % 2, adata.obs["donor"] // 24
    obs, selector = adata.obs, cfs.ContrastiveSelector(n_genes=10, training=cfs.Training(steps=0))
    selector.fit(adata.X, obs["control"], samples=obs["donor"], covariates=obs[["sex", "age"]])
    assert set(adata.var_names[selector.get_support()]) == select_panel(adata, covariate_keys=["sex", "age"])

    adata.write_h5ad(tmp_path / "study.h5ad")
    options = "--background-key control --sample-key donor --covariate-keys sex age --batch-key site lane --steps 0"
    assert main(["select", str(tmp_path / "study.h5ad"), *options.split(), "-n", "10", "-o", str(tmp_path)]) == 0
    expected = select_panel(adata, covariate_keys=["sex", "age"], batch_key=["site", "lane"])
    assert set(pd.read_csv(tmp_path / "panel.csv")["gene"]) == expected
