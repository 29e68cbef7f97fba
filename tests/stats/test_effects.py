"""Fold changes, q-values, states and reasons."""

import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.special import stdtr
from scipy.stats import false_discovery_control

import cfs_sc as cfs
from cfs_sc._stats.multiple_testing import compute_qvalues

from effects import against_pydeseq2

pytestmark = pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")
TYPES = ["T", "NK", "monocyte"]
QUICK = {"sample_key": "donor", "cell_type_key": "cell_type", "training": cfs.Training(steps=0)}


def cohort(fold=lambda obs: {}, n_donors=12, n_cells=120, seed=0):
    """Even donors are patients. Genes 100 to 129 mark the types, and `fold` gives some genes a factor for each cell."""
    rng = np.random.default_rng(seed)
    donor, kind = np.repeat(np.arange(n_donors), n_cells), np.arange(n_donors * n_cells) % 3
    obs = pd.DataFrame({"donor": donor, "cell_type": np.array(TYPES)[kind], "ill": donor % 2 == 0}).rename(index=str)
    rates = rng.lognormal(0, 0.08, (n_donors, 300))[donor] * np.where(
        (np.arange(300) - 100) // 10 == kind[:, None], 8, 1
    )
    for gene, factor in fold(obs).items():
        rates[:, gene] *= factor
    obs["control"] = ~obs["ill"]
    return ad.AnnData(
        sp.csr_matrix(rng.poisson(rates), dtype="f4"), obs, pd.DataFrame(index=[f"g{i}" for i in range(300)])
    )


def planted(obs):
    nk, mono = (obs["ill"] & (obs["cell_type"] == name) for name in ("NK", "monocyte"))
    return {
        0: np.where(nk, 8, 1),
        1: np.where(mono, 0.25, 1),
        2: np.where(obs["ill"], 3, 1),
        3: np.where(obs["donor"] == 0, 12, 1),
    }


@pytest.fixture(scope="module")
def study():
    adata = cohort(planted)
    cfs.tl.select_genes(adata, "control", n_genes=8, include="g3", n_context=3, **QUICK)
    return adata


def test_a_reason_names_the_state_the_size_and_the_donors(study):
    panel = cfs.get.panel(study)
    for gene, word, fold, cells in [
        ("g0", "Up", 8, "NK cells"),
        ("g1", "Down", 4, "monocytes"),
        ("g2", "Up", 3, "all cells"),
    ]:
        match = re.fullmatch(rf"{word} (\S+)-fold in {cells}, in 6 of 6 patients", panel.loc[gene, "reason"])
        assert float(match[1]) == pytest.approx(fold, rel=0.2)
        assert (panel.loc[gene, "direction"], panel.loc[gene, "responding_donors"]) == (word.lower(), 6)
        assert panel.loc[gene, "qvalue"] < 0.001
    for gene, row in panel.query("role == 'context'").iterrows():
        assert row["reason"].startswith(f"Marks {TYPES[(int(gene[1:]) - 100) // 10]}")


def test_the_panel_repeats_the_numbers_of_the_effects(study):
    panel, effects = cfs.get.panel(study), cfs.get.effects(study)
    assert set(effects["gene"]) == {*panel.index, *panel.filter(regex=r"backup_\d").to_numpy().ravel()}
    assert (effects.groupby("gene").size() == 4).all()
    both = panel.reset_index().merge(effects, on=["gene", "state", "condition"], suffixes=("", "_own"))
    np.testing.assert_array_equal(both[["log2_fold_change", "qvalue"]], both[["log2_fold_change_own", "qvalue_own"]])
    assert len(both) == len(panel)
    row = effects.query("gene == 'g0' and state == 'NK'").iloc[0]
    cells = study[study.obs["cell_type"] == "NK", "g0"]
    assert row["detection_background"] == pytest.approx((cells.X[cells.obs["control"].to_numpy()] > 0).mean())


def test_one_donor_is_not_significant(study):
    assert cfs.get.effects(study).query("gene == 'g3'")["qvalue"].min() > 0.5
    assert cfs.get.effects(study).query("gene == 'g3' and state == 'all cells'")["agreeing_donors"].item() <= 2


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(3, 60), st.integers(0, 300))
def test_qvalues_are_those_of_all_genes(seed, df, n_untested):
    rng = np.random.default_rng(seed)
    t = np.abs(rng.standard_t(df, 200) + 6 * (rng.random(200) < 0.1))
    p = 2 * stdtr(df, -t)
    expected = false_discovery_control(np.append(p, np.ones(n_untested)))
    np.testing.assert_allclose(compute_qvalues(p[:20], [(t, df)], 200 + n_untested), expected[:20], rtol=0.03)


@pytest.mark.parametrize(("n_donors", "sample_key"), [(12, False), (4, "donor"), (2, "donor")])
def test_pvalues_never_come_from_cells(n_donors, sample_key):
    adata = cohort(planted, n_donors)
    cfs.tl.select_genes(adata, "control", n_genes=5, n_context=0, **QUICK | {"sample_key": sample_key})
    assert cfs.get.effects(adata)[["pvalue", "qvalue"]].isna().all(axis=None)
    assert cfs.get.panel(adata).loc["g0", "state"] == "NK"


def test_pairs_and_batches_are_respected():
    def factors(obs):
        obs["ill"], obs["batch"] = np.arange(len(obs)) % 2 == 0, 0
        return {0: 2.0 ** (obs["donor"] - 3) * np.where(obs["ill"], 1.5, 1)}

    paired = cohort(factors, n_donors=6, n_cells=600)
    cfs.tl.select_genes(paired, "control", include="g0", **QUICK)
    row = cfs.get.effects(paired).iloc[0]
    assert (2 ** row["log2_fold_change"], row["agreeing_donors"]) == (pytest.approx(1.5, rel=0.1), 6)
    assert row["pvalue"] < 0.001

    batched = cohort(lambda obs: {0: np.where(obs["donor"].isin([0, 1, 2, 4, 6, 8]), 6, 1)})
    batched.obs["batch"] = batched.obs["donor"].isin([0, 1, 2, 4, 6, 8])
    for options, fold in (({"batch_key": "batch"}, 1), ({}, 2.8)):
        cfs.tl.select_genes(batched, "control", include="g0", **QUICK | options)
        assert 2 ** cfs.get.effects(batched).iloc[0]["log2_fold_change"] == pytest.approx(fold, rel=0.15)


@pytest.mark.parametrize("levels", [[0.01, 0.01, 0.01, 0.01, 2, 40], [0.01] * 5 + [30], [1, 2, 4, 8, 16, 32]])
def test_the_fold_change_is_that_of_the_means_however_patients_differ(levels):
    adata = cohort(lambda obs: {0: np.where(obs["ill"], np.array(levels)[obs["donor"] // 2], 0.1)})
    cfs.tl.select_genes(adata, "control", include="g0", **QUICK)
    assert cfs.get.effects(adata)["log2_fold_change"][0] == pytest.approx(np.log2(np.mean(levels) / 0.1), abs=0.4)


def test_one_outlier_among_many_donors_does_not_set_the_fold_change():
    adata = cohort(lambda obs: {0: np.where(obs["donor"] == 1, 60, np.where(obs["ill"], 2, 1))}, n_donors=16)
    cfs.tl.select_genes(adata, "control", include="g0", **QUICK)
    assert cfs.get.effects(adata)["log2_fold_change"][0] == pytest.approx(1, abs=0.2)


def test_samples_too_small_to_sum_give_no_made_up_reason():
    adata = cohort(planted, n_donors=40, n_cells=4)
    cfs.tl.select_genes(adata, "control", n_genes=2, n_context=0, **QUICK)
    assert cfs.get.effects(adata).empty
    assert cfs.get.panel(adata)["reason"].str.contains("too few cells").all()


def test_every_cell_counts_although_the_fit_is_on_a_sample(study):
    adata = study.copy()
    cfs.tl.select_genes(adata, "control", n_genes=8, include="g0", max_cells=400, **QUICK)
    ours, whole = (cfs.get.effects(each).query("gene == 'g0'")["log2_fold_change"] for each in (adata, study))
    np.testing.assert_allclose(ours, whole, rtol=1e-4)
    assert cfs.get.states(adata)["cells_target"].tolist() == [240] * 3


def test_a_change_in_the_mix_is_in_the_states_and_not_in_their_genes():
    adata = cohort()
    adata = adata[~(adata.obs["ill"] & (adata.obs["cell_type"] == "T") & (np.arange(adata.n_obs) % 4 > 0))].copy()
    cfs.tl.select_genes(adata, "control", include="g100", **QUICK)
    states = cfs.get.states(adata).set_index("name")
    assert states.loc["T", ["share_target", "share_background"]].tolist() == pytest.approx([1 / 9, 1 / 3])
    assert all(100 <= int(marker[1:]) < 110 for marker in states.loc["T", "markers"].split(", "))
    assert cfs.get.effects(adata).query("gene == 'g100' and qvalue < 0.05")["state"].tolist() == ["all cells"]
    assert "mix of cells" in cfs.get.panel(adata).loc["g100", "reason"]


def test_found_states_are_named_by_their_markers():
    adata = cohort(planted)
    cfs.tl.select_genes(adata, "control", **QUICK | {"cell_type_key": None})
    assert cfs.get.states(adata)["name"].is_unique
    assert re.fullmatch(r"(g11\d\+ ?)+( \(\d+\))?", cfs.get.panel(adata).loc["g0", "state"])


@pytest.mark.parametrize(("n_patients", "who"), [(3, "3 patients have"), (1, "1 patient has")])
def test_a_state_that_only_patients_have(n_patients, who):
    def factors(obs):
        row = obs["donor"].isin([0, 2, 4][:n_patients]) & (obs["cell_type"] == "T")
        obs.loc[row, "cell_type"] = "blast"
        return dict.fromkeys(range(5), np.where(row, 10, 0.3))

    adata = cohort(factors)
    cfs.tl.select_genes(adata, "control", include="g0", **QUICK)
    row = cfs.get.panel(adata).iloc[0]
    assert row["reason"].endswith(f"Marks blasts, a state that only {who}")
    assert (np.isnan(row["qvalue"]), row["flag"]) == (True, "one donor" * (n_patients == 1))


def test_each_condition_has_its_own_rows():
    adata = cohort(lambda obs: {0: np.where(obs["donor"] % 3 == 2, 5, 1)}, n_donors=15)
    adata.obs["severity"] = np.array(["healthy", "mild", "critical"])[adata.obs["donor"] % 3]
    cfs.tl.select_genes(adata, "severity", background="healthy", **QUICK)
    assert "in critical, in 5 of 5 patients" in cfs.get.panel(adata).loc["g0", "reason"]
    assert cfs.get.effects(adata).query("gene == 'g0' and condition == 'mild'")["qvalue"].min() > 0.05
    assert len(cfs.pl.effects(adata, condition="mild", ax=Figure().add_subplot()).get_xticklabels()) == 4


def test_a_gene_that_is_hardly_detected_is_not_variable():
    adata = cohort(lambda obs: dict.fromkeys(range(40), 0.003))
    cfs.tl.select_genes(
        adata, "control", n_genes=300, drop_technical=False, mask_var=None, include=adata.var_names[:40], **QUICK
    )
    assert "variable" not in set(cfs.get.panel(adata)["direction"][:40])


def test_the_plots_show_the_stored_numbers(study):
    effects = cfs.get.effects(study)
    points = cfs.pl.effects(study, genes=["g0"], ax=Figure().add_subplot()).collections[0]
    np.testing.assert_allclose(points.get_array(), effects.query("gene == 'g0'")["log2_fold_change"])
    ax = cfs.pl.donors(study, "g0", ax=Figure().add_subplot())
    cells = study[(study.obs["cell_type"] == "NK") & (study.obs["donor"] == int(ax.get_xticklabels()[-1].get_text()))]
    assert ax.collections[0].get_offsets()[-1, 1] == pytest.approx(1e4 * cells.X[:, 0].sum() / cells.X.sum(), rel=1e-4)
    with pytest.raises(KeyError, match="Did you mean 'NK'"):
        cfs.pl.donors(study, "g0", state="nk")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "design", "state"), [("her2", "~donor + control", "all cells"), ("covid_liu", "~control", "NK")]
)
def test_fold_changes_agree_with_pydeseq2(real_task, name, design, state):
    adata = real_task(name, "cohorts")
    cfs.tl.select_genes(
        adata, "background", n_genes=50, **QUICK | {"cell_type_key": None if name == "her2" else "cell_type"}
    )
    ours = cfs.get.effects(adata).query("state == @state")
    cells = adata if name == "her2" else adata[adata.obs["cell_type"] == state].copy()
    match = against_pydeseq2(cells, ours, design, n_others=200)
    assert match["correlation"] > 0.95
    assert (match["significant"] > 20, match["other sign"]) == (True, 0)


def test_cftr_is_down_in_secretory_cells(real_task):
    adata = real_task("cystic_fibrosis", "cohorts")
    cfs.tl.select_genes(adata, "background", **QUICK)
    assert re.search("Down .* in Secretory cells", cfs.get.panel(adata).loc["CFTR", "reason"])
