"""The right answer where the truth is known: conditions, cell types, roles, depth and the statistics' honesty."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import cfs_sc as cfs
from conftest import SHARED, needs_shared

from common import chosen, pick_genes, plant, thin
from planted import one_lineage, real

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")]
START_ONLY = cfs.Training(steps=0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def null(n_cells=1000, n_genes=1500, **options):
    return cfs.datasets.simulate(n_cells, n_cells, n_genes, n_programmes=0, **options)


def target(adata):
    return ~adata.obs["background"].to_numpy()


def keep_share(adata, cells, genes, share, rng):
    counts = adata.X.toarray()
    counts[np.ix_(cells, genes)] = rng.binomial(counts[np.ix_(cells, genes)].astype(int), share)
    adata.X = type(adata.X)(counts)


def table(adata, **options):
    chosen(adata, **options)
    return cfs.get.panel(adata).join(adata.var)


@pytest.mark.parametrize(("study", "gene", "among"), [("cystic_fibrosis", "CFTR", 20), ("her2", "ERBB2", 5)])
def test_the_gene_that_defines_a_real_study_is_chosen(study, gene, among):
    if not (path := SHARED / "data" / "cohorts" / f"{study}.h5ad").exists():
        pytest.skip(f"{path.name} is not in ../shared")
    assert gene in table(ad.read_h5ad(path), sample_key="donor").index[:among]


@pytest.mark.parametrize("share", [0.05, 0])
def test_silenced_genes_are_the_contrast_and_the_rest_is_filler(rng, share):
    adata = null()
    genes = pick_genes(adata, 8, rng, 7, 25)
    keep_share(adata, target(adata), genes, share, rng)
    panel = table(adata)
    assert set(panel.index[:8]) == set(adata.var_names[genes])
    assert set(panel["direction"][:8]) == {"down"}
    assert (panel["role"][:8] == "contrast").all()
    assert (panel["role"][8:] == "filler").sum() >= 10


def test_thirty_target_cells_are_enough(rng):
    adata = cfs.datasets.simulate(30, 1500, 1500, n_programmes=0)
    genes = pick_genes(adata, 20, rng, 1, 3)
    plant(adata, target(adata), genes, rng, (8, 15))
    assert chosen(adata)[genes].sum() >= 17


def test_a_poor_lane_is_no_contrast_and_hides_none(rng):
    pvalues = []
    for seed in range(6):
        adata = null(600, 800, rng=seed)
        thin(adata, target(adata) & (rng.random(adata.n_obs) < 0.3), 0.2, rng)
        assert (table(adata, training=START_ONLY)["role"] == "contrast").sum() <= 3
        pvalues.append(adata.uns["cfs"]["contrast_pvalue"])
    assert sum(pvalue <= 0.05 for pvalue in pvalues) <= 1
    adata = cfs.datasets.simulate(1000, 1000, 1500)
    thin(adata, target(adata) & (rng.random(adata.n_obs) < 0.3), 0.2, rng)
    assert table(adata)["planted"].sum() >= 18


@needs_shared
@pytest.mark.parametrize("seed", range(4))
def test_no_filler_takes_the_slot_of_a_gene_that_has_changed(seed):
    """A poor lane leaves faint programmes among real cells, whose genes add more than a response's tenth gene."""
    adata = real("pbmc", 0, rng := np.random.default_rng(seed))
    plant(adata, target(adata) & (rng.random(adata.n_obs) < 0.2), pick_genes(adata, 20, rng), rng, (8, 12))
    thin(adata, target(adata) & (rng.random(adata.n_obs) < 0.3), 0.2, rng)
    roles = table(adata, training=START_ONLY)["role"].tolist()
    assert roles.count("contrast") >= 10
    assert roles == sorted(roles)


@pytest.mark.parametrize("sizes", [(150, 30), (30, 150)])
def test_the_pvalue_holds_its_level_for_unequal_donors_and_depths(rng, sizes):
    alarms = 0
    for seed in range(15):
        adata = cfs.datasets.simulate(6 * sizes[0], 6 * sizes[1], 300, n_programmes=0, donor_effect=0.2, rng=seed)
        thin(adata, target(adata), 0.5, rng)
        chosen(adata, sample_key="donor", training=START_ONLY)
        alarms += adata.uns["cfs"]["contrast_pvalue"] <= 0.05
    assert alarms <= 2


@pytest.mark.parametrize("sample_key", [False, "donor"])
def test_noise_is_not_explained(sample_key):
    for seed in range(3):
        chosen(adata := null(400, 800, rng=seed), sample_key=sample_key, training=START_ONLY)
        assert cfs.get.explained(adata)["explained"].max() < 0.1


def test_responses_of_very_different_sizes_each_get_a_slot(rng):
    adata = null(1500)
    genes, which = pick_genes(adata, 80, rng, 1, 3).reshape(4, 20), rng.choice(5, 3000, p=[0.3, 0.1, 0.05, 0.02, 0.53])
    for response, response_genes in enumerate(genes):
        plant(adata, target(adata) & (which == response), response_genes, rng, (8, 15))
    assert chosen(adata)[genes].any(axis=1).all()


@pytest.mark.parametrize("options", [{}, {"cell_type_key": "cell_type", "n_context": 0}])
def test_a_change_in_one_small_type_is_found(rng, options):
    adata = null(2500, donor_effect=0.1)
    genes = pick_genes(adata, 8, rng, 5, 12)
    plant(adata, target(adata) & (adata.obs["cell_type"] == "type 5").to_numpy(), genes, rng, (3, 3.1))
    assert chosen(adata, sample_key="donor", **options)[genes].sum() >= 7


def test_markers_of_the_responding_lineage_are_not_contrast(rng):
    panel = table(one_lineage(null(2000), rng))
    assert panel["planted"].sum() >= 15
    assert panel.query("role == 'contrast'")["marker_of"].notna().sum() <= 1


def test_a_housekeeping_gene_is_passed_over_unless_a_group_has_lost_it(rng):
    adata = null()
    mild, lost = np.argsort(-adata.X.sum(axis=0).A1 * adata.var["marker_of"].isna().to_numpy())[:2]
    keep_share(adata, target(adata), [mild], 0.6, rng)
    keep_share(adata, target(adata), [lost], 0.05, rng)
    assert chosen(adata)[[mild, lost]].tolist() == [False, True]
    assert chosen(adata, drop_technical=False)[[mild, lost]].all()


def test_unnamed_loci_are_passed_over_but_count_toward_depth(small):
    before = table(small, training=START_ONLY)
    unnamed = ["LOC107984974", "AC004556.1", "RP11-34P13.7", "Gm12345", "1700019D03Rik", "ENSG00000285952"]
    named = ["LOX", "ACO2", "RP2", "GM2A", "GRIK1", "C1orf162"]
    small.var = small.var.rename(dict(zip(before.index, unnamed + named, strict=False)))
    after = table(small, training=START_ONLY)
    assert set(after.index) & {*unnamed, *named} == set(named)
    np.testing.assert_allclose(after.loc[named, "mean_target"], before["mean_target"][6:12])


def test_a_small_faint_condition_gets_its_genes(rng):
    adata = cfs.datasets.simulate(2000, 1500, 1500, n_programmes=3)
    faint = target(adata) & (adata.obs["response"] == "none").to_numpy() & (rng.random(adata.n_obs) < 0.15)
    genes = pick_genes(adata, 5, rng, 4, 8)
    plant(adata, faint, genes, rng, (2.5, 2.6))
    adata.obs["group"] = np.where(faint, "mild", adata.obs["condition"])
    cfs.tl.select_genes(adata, "group", background="healthy")
    assert adata.var["cfs_selected"].iloc[genes].any()
    assert not chosen(adata)[genes].any()


def test_each_of_ten_knockouts_gets_its_gene(rng):
    adata = null(2000)
    genes, guide = pick_genes(adata, 10, rng, 7, 25), rng.integers(10, size=adata.n_obs)
    for number, gene in enumerate(genes):
        keep_share(adata, target(adata) & (guide == number), [gene], 0.1, rng)
    adata.obs["guide"] = np.where(target(adata), guide.astype(str), "control")
    cfs.tl.select_genes(adata, "guide", background="control", n_genes=12)
    assert adata.var["cfs_selected"].iloc[genes].all()


@pytest.mark.parametrize("cell_type_key", [None, "cell_type"])
@pytest.mark.parametrize("n_context", [0, 6, 20])
def test_n_context_sets_the_slots(small, cell_type_key, n_context):
    context = table(small, cell_type_key=cell_type_key, n_context=n_context).query("role == 'context'")
    assert len(context) == n_context
    assert context["marker_of"].nunique() >= min(n_context, 4)


def test_cell_types_bring_context_and_survive_gaps_and_a_tiny_type(rng):
    adata = cfs.datasets.simulate(1000, 1000, 1500)
    assert set(table(adata)["role"]) == {"contrast"}
    adata.obs["label"] = np.where(rng.random(adata.n_obs) < 0.2, None, adata.obs["cell_type"])
    adata.obs.iloc[-3:, adata.obs.columns.get_loc("label")] = "doublet"
    panel = table(adata, cell_type_key="label", sample_key="donor")
    assert adata.uns["cfs"]["preprocessing"]["n_fitted"] == 2000
    assert panel.query("role == 'context'")["marker_of"].nunique() >= 4
    assert panel["planted"].sum() >= 6
    assert (panel["planted"] | panel["marker_of"].notna()).sum() >= 18


def test_a_type_that_only_the_target_has_is_contrast():
    adata = null()
    adata = adata[target(adata) | (adata.obs["cell_type"] != "type 4")].copy()
    roles = table(adata, cell_type_key="cell_type", sample_key="donor").query("marker_of == 'type 4'")["role"]
    assert set(roles) == {"contrast"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_context": 21}, "only 20 slots"),
        ({"n_context": -1}, "n_context must"),
        ({"n_context": 2, "method": "gates"}, "Leave n_context out"),
        ({"cell_type_key": "empty"}, "no label for any"),
        ({"cell_type_key": "barcode"}, "600 values for 600 cells"),
    ],
)
def test_bad_context_arguments_are_explained(small, options, message):
    small.obs = small.obs.assign(empty=None, barcode=small.obs_names)
    with pytest.raises(ValueError, match=message):
        chosen(small, **options)


def test_donors_that_were_not_named_are_pointed_out_once(small, monkeypatch):
    monkeypatch.setattr(sc.logging, "warning", (messages := []).append)
    chosen(small, training=START_ONLY)
    cfs.tl.stability(small, n_rounds=2)
    for sample_key in ("donor", False):
        chosen(small, sample_key=sample_key, training=START_ONLY)
    small.obs["donor"] = small.obs["condition"]
    chosen(small, training=START_ONLY)
    assert len(messages) == 1
    assert "sample_key='donor'" in messages[0]


def test_settings_that_are_not_given_follow_the_method(small):
    chosen(small, method="gates", training=cfs.Training(steps=2, hidden_width=64))
    expected = cfs.Training.for_method("gates", steps=2, hidden_width=64)
    assert cfs.Training(**small.uns["cfs"]["params"]["training"]).hidden_widths == [64, 64]
    assert small.uns["cfs"]["params"]["training"]["start_temperature"] == expected.start_temperature == 10


def test_the_selector_takes_cell_types_too(small):
    selector = cfs.ContrastiveSelector(n_context=5).fit(
        small.X, small.obs["background"], cell_types=small.obs["cell_type"]
    )
    assert pd.Series(selector.get_support()).eq(chosen(small, cell_type_key="cell_type", n_context=5)).all()
