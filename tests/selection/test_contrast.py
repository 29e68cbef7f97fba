"""What the default method finds. The studies are those of the benchmarks, with other seeds."""

from functools import partial

import numpy as np
import pytest
import scanpy as sc

import cfs_sc as cfs

from common import chosen, pick_genes, plant, thin
from planted import batch_decoy, one_donor_decoy, run

simulate = cfs.datasets.simulate
START_ONLY = cfs.Training(steps=0)


def slots(adata, column="planted", **options):
    return adata.var[column][chosen(adata, **options)].sum()


@pytest.mark.parametrize("responders", [0.3, 1])
def test_planted_response_takes_the_panel(responders):
    adata = simulate(1000, 1000, 2000, responders=responders)
    assert slots(adata) >= 15
    assert adata.uns["cfs"]["contrast_pvalue"] <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("fold_change", [(2, 3), (0.05, 0.25)])
def test_faint_shift_in_all_cells_is_found_in_either_direction(fold_change):
    assert slots(simulate(responders=1, fold_change=fold_change)) >= 10


@pytest.mark.slow
def test_one_percent_of_responders_is_found_without_a_warning():
    assert slots(simulate(4000, responders=0.01)) >= 8


@pytest.mark.slow
def test_rare_state_survives_sampling():
    rng = np.random.default_rng(0)
    adata = simulate(40_000, 30_000, 400, n_programmes=0, depth=200)
    genes = pick_genes(adata, 30, rng, 0.2, 1)
    responders = np.isin(np.arange(adata.n_obs), rng.choice(np.arange(30_000, 70_000), 40, replace=False))
    plant(adata, responders, genes, rng, (200, 400))
    assert chosen(adata, max_cells=1000)[genes].sum() >= 5
    assert adata.uns["cfs"]["preprocessing"]["n_rare"] >= 20


@pytest.mark.slow
@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize("shallow", ["target", "background"])
def test_depth_is_not_biology(shallow, logged):
    adata = simulate(1000, 1000, 2000)
    thin(adata, adata.obs["background"].to_numpy() == (shallow == "background"), 1 / 3, np.random.default_rng(0))
    if logged:
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    assert slots(adata) >= 15
    deep = "target" if shallow == "background" else "background"
    assert adata.uns["cfs"]["preprocessing"][f"{deep}_counts_kept"] == pytest.approx(1 / 3, abs=0.03)


def test_every_programme_gets_a_gene_early():
    adata = simulate(1500, 1500, 2000, n_programmes=4, responders=0.15)
    cfs.tl.select_genes(adata, "background")
    assert adata.var["programme"][adata.var["cfs_rank"] < 8].nunique() == 4


@pytest.mark.slow
@pytest.mark.parametrize("responders", [0.3, 1])
def test_sample_key_prefers_what_recurs_to_one_donors_own(responders):
    adata = one_donor_decoy(np.random.default_rng(0), responders)
    assert slots(adata, sample_key="donor") >= 15
    assert adata.var["decoy"][adata.var["cfs_selected"]].sum() == 0
    assert adata.uns["cfs"]["replicates"] == "donors"
    assert slots(adata, "decoy") >= 2


@pytest.mark.slow
def test_batch_key_keeps_a_confounded_shift_out():
    adata = batch_decoy(np.random.default_rng(0))
    assert slots(adata, batch_key="batch") >= 12
    assert adata.var["decoy"][adata.var["cfs_selected"]].sum() == 0
    assert slots(adata, "decoy") >= 2


@pytest.mark.slow
@pytest.mark.parametrize(("donor_effect", "sample_key"), [(0, None), (0.3, "donor")])
def test_no_contrast_warns(donor_effect, sample_key):
    make = partial(simulate, 400, 400, 500, n_programmes=0, donor_effect=donor_effect)
    assert run(make, 10, sample_key=sample_key, training=START_ONLY)["warned"] >= 8


def test_healthy_donors_differ_when_cells_are_the_replicates():
    adata = simulate(400, 400, 500, n_programmes=0, donor_effect=0.3)
    cfs.tl.select_genes(adata, "background", training=START_ONLY)
    assert adata.uns["cfs"]["contrast_pvalue"] <= 0.05


def test_too_few_donors_leave_the_pvalue_missing(monkeypatch):
    messages = []
    monkeypatch.setattr(sc.logging, "warning", messages.append)
    adata = simulate(300, 300, 500, n_donors=2)
    cfs.tl.select_genes(adata, "background", sample_key="donor", training=START_ONLY)
    assert np.isnan(adata.uns["cfs"]["contrast_pvalue"])
    assert any("Too few donors" in message for message in messages)


def test_donors_in_both_groups_are_paired():
    adata = simulate(600, 600, 500)
    adata.obs["person"] = adata.obs["donor"].cat.codes % 6
    assert slots(adata, sample_key="person") >= 15
    assert adata.uns["cfs"]["contrast_pvalue"] == pytest.approx(1 / 2**6)


@pytest.mark.slow
def test_large_panel_ends_with_the_shared_cell_types():
    adata = simulate(1000, 1000, 2000)
    cfs.tl.select_genes(adata, "background", n_genes=100)
    panel = cfs.get.panel(adata).join(adata.var)
    contrast, context = panel[panel["role"] == "contrast"], panel[panel["role"] == "context"]
    assert context["rank"].min() == 20
    assert contrast["planted"].mean() >= 0.75
    assert context["marker_of"].notna().mean() >= 0.75
    assert context["marker_of"].nunique() == 5


def test_included_genes_are_complemented():
    adata = simulate(1000, 1000, 2000, n_programmes=2)
    included = adata.var_names[adata.var["programme"] == "programme 1"][:30]
    cfs.tl.select_genes(adata, "background", n_genes=35, include=included)
    assert (adata.var["programme"][adata.var["cfs_rank"] >= 30] == "programme 2").sum() >= 4


def test_the_seed_decides_the_result(small):
    first, again, other = (cfs.tl.select_genes(small, "background", rng=seed, inplace=False) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_interferon_genes_lead_on_covid(real_task):
    adata = real_task("covid")
    genes = set(adata.var_names[chosen(adata)])
    assert len(genes & {"IFI27", "IFITM3", "LY6E", "MX1", "ISG15", "IFI44L", "IFI6", "XAF1"}) >= 2
    assert not any(gene.startswith(("MT-", "RPS", "RPL", "MALAT1")) for gene in genes)
