"""The reasons given for each gene, the size curve, and stability."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc

import cfs_sc as cfs

from planted import one_donor_decoy


def test_table_agrees_with_var_and_with_scanpy(selected):
    panel = cfs.get.panel(selected)
    assert panel.index.tolist() == selected.var["cfs_rank"].dropna().sort_values().index.tolist()
    counts = selected[:, panel.index].X.toarray()
    np.testing.assert_allclose(panel["count_share"], counts.sum(axis=0) / counts.sum(), rtol=1e-5)
    sc.pp.normalize_total(selected, target_sum=1e4)
    sc.pp.log1p(selected)
    for name, cells in (("background", selected.obs["background"]), ("target", ~selected.obs["background"])):
        values = selected[cells, panel.index].X.toarray()
        np.testing.assert_allclose(panel[f"mean_{name}"], values.mean(axis=0), rtol=1e-4)
        np.testing.assert_allclose(panel[f"detection_{name}"], (values > 0).mean(axis=0))
    assert panel["added"].iloc[0] == pytest.approx(panel["score"].iloc[0], rel=0.05)
    assert 0.4 < panel["added"].sum() <= 1


def test_directions_follow_the_groups():
    adata = cfs.datasets.simulate(500, 500, 2000, responders=1)
    for background, expected in (("healthy", "up"), ("disease", "down")):
        cfs.tl.select_genes(adata, "condition", background=background, n_genes=10)
        planted = cfs.get.panel(adata).join(adata.var).query("planted")
        assert len(planted) >= 5
        assert set(planted["direction"]) == {expected}


def test_backups_come_from_the_same_programme_and_outside_the_panel():
    adata = cfs.datasets.simulate(1000, 1000, 1000, n_programmes=3)
    cfs.tl.select_genes(adata, "background", n_genes=9)
    panel, programme = cfs.get.panel(adata), adata.var["programme"]
    assert programme[panel["backup_1"]].tolist() == programme[panel.index].tolist()
    assert not panel.filter(regex=r"backup_\d").isin(list(panel.index)).any(axis=None)


def test_stress_and_hla_genes_are_flagged(small):
    small.var_names = ["FOS", "HLA-DRA", "H2-Aa", "FOSL2", *small.var_names[4:]]
    cfs.tl.select_genes(small, "background", include=small.var_names[:4])
    assert cfs.get.panel(small)["flag"][:4].tolist() == ["stress", "HLA", "HLA", ""]


def test_curve_levels_off_before_the_programme_is_used_up(selected):
    curve = cfs.get.explained(selected)
    assert curve["explained"][1] + 0.1 < curve["explained"][20] < 1
    assert 5 <= curve["enough"].idxmax() <= 30


@pytest.mark.slow
def test_stability_flags_genes_of_one_donor_only():
    adata = one_donor_decoy(np.random.default_rng(1), responders=0.3)
    cfs.tl.select_genes(adata, "background")
    cfs.tl.stability(adata, sample_key="donor", n_rounds=12)
    table = cfs.get.stability(adata).join(adata.var)
    decoys, common = table[table["decoy"]], table[table["planted"]]
    assert min(len(decoys), len(common)) >= 2
    assert decoys["one_donor"].mean() >= 0.5
    assert not common["one_donor"].any()
    assert (common["responding_donors"] >= 5).all()
    assert decoys["frequency"].mean() < 0.8 < common["frequency_with_backups"].mean()
    assert (table["frequency_with_backups"] >= table["frequency"]).all()


@pytest.mark.slow
def test_stability_on_cells_is_stored_and_dropped_by_a_new_selection(selected, tmp_path):
    returned = cfs.tl.stability(selected, n_rounds=4, inplace=False)
    assert "stability" not in selected.uns["cfs"]
    assert returned["frequency"][:5].mean() >= 0.75
    cfs.tl.stability(selected, n_rounds=4)
    selected.write_h5ad(tmp_path / "saved.h5ad")
    np.testing.assert_array_equal(
        cfs.get.stability(ad.read_h5ad(tmp_path / "saved.h5ad"))["frequency"], returned["frequency"]
    )
    cfs.tl.select_genes(selected, "background")
    with pytest.raises(KeyError, match=r"Run cfs\.tl\.stability"):
        cfs.get.stability(selected)


def test_stability_needs_two_target_donors(selected):
    with pytest.raises(ValueError, match="fewer than two donors"):
        cfs.tl.stability(selected, sample_key="condition")
