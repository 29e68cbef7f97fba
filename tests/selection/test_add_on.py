"""A base panel, the vendor's probes, abundance, wasted slots, and the files of an order."""

from zipfile import ZipFile

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from stats.test_effects import QUICK, cohort

import cfs_sc as cfs
from cfs_sc._cli import main

pytestmark = pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")


def genes(*numbers):
    return [f"g{i}" for span in numbers for i in (span if isinstance(span, range) else [span])]


def choose(adata, **options):
    cfs.tl.select_genes(adata, "control", **{"n_genes": 6} | QUICK | options)
    return cfs.get.panel(adata)


def two_responses(obs):
    nk, mono = (np.where(obs["ill"] & (obs["cell_type"] == name), 3, 1) for name in ("NK", "monocyte"))
    return dict.fromkeys(range(20), nk) | dict.fromkeys(range(20, 40), mono)


@pytest.fixture
def study():
    return cohort(two_responses)


def vendor(numbers, species="G", name="g{}"):
    return pd.DataFrame(
        {"symbol": [name.format(i) for i in numbers], "ensembl_id": [f"ENS{species}{i:011}" for i in numbers]}
    )


@pytest.mark.parametrize("padding", [range(0), range(130, 300)], ids=["small", "large"])
def test_the_new_genes_complement_the_base(study, log, padding):
    base = genes(range(12), range(100, 130), padding)
    alone, panel = choose(study), choose(study, base=[*base, "absent", "missing too"])
    assert (len(panel), study.var["cfs_selected"].sum(), panel.index.isin(base).any()) == (6, 6, False)
    assert "context" in set(alone["role"]) - set(panel["role"])
    assert alone.index.isin(genes(range(20))).any()
    assert panel.index[:4].isin(genes(range(20, 40))).all()
    assert log.getvalue().count("2 of the base panel's") == 1


def test_context_goes_to_the_states_that_the_base_confuses(study):
    panel = choose(study, base=genes(range(100, 110)), n_context=3)
    assert set(panel.query("role == 'context'").index) <= set(genes(range(110, 130)))
    assert cfs.get.states(study).set_index("name")["base_markers"].astype(bool).to_dict() == {
        "T": True,
        "NK": False,
        "monocyte": False,
    }


def test_the_forecast_and_the_report_compare_the_base_alone(study, tmp_path):
    choose(study, base=genes(range(12), range(100, 130)))
    table = cfs.tl.evaluate(study, sizes=6, sensitivities=1)
    auc = table.groupby(["panel", "state"])["auc"].mean()
    assert auc["base", "monocyte"] + 0.15 < 0.9 < min(auc["cfs", "monocyte"], auc["base", "NK"])
    cfs.io.write_report(study, tmp_path / "report.html", evaluation=table, embedding=False)
    assert "It has markers for 3 of the 3 cell types" in (tmp_path / "report.html").read_text("utf-8")
    assert cfs.tl.stability(study, n_rounds=2, inplace=False)["frequency_with_backups"].mean() > 0.3


def test_the_papers_methods_take_a_base(study):
    panel = choose(study, base=genes(range(12)), method="gates", training=cfs.Training(steps=5, hidden_width=8))
    assert (len(panel), panel.index.isin(genes(range(12))).any()) == (6, False)


def test_only_orderable_genes_are_offered_and_the_vendors_names_are_ordered(study, tmp_path, log):
    study.var["gene_ids"] = [f"ENSG{i:011}.3" for i in range(300)]
    numbers = [*range(0, 40, 5), *range(40, 300)]
    panel = choose(study, orderable=pd.concat([vendor(range(300), "MUSG"), vendor(numbers, name="OLD{}")]), n_context=0)
    assert {*panel.index, *panel.filter(regex=r"backup_\d").to_numpy().ravel()} <= set(genes(*numbers))
    cfs.io.write_xenium(study, tmp_path / "order.csv")
    chosen = [int(name[1:]) for name in panel.index]
    assert (
        pd.read_csv(tmp_path / "order.csv").iloc[:, :2].to_numpy().tolist()
        == vendor(chosen, name="OLD{}").to_numpy().tolist()
    )
    assert repr(study.uns["cfs"]["passed_over"][0]) in log.getvalue()
    assert set(study.uns["cfs"]["passed_over"]) <= set(genes(range(40))) - set(genes(*numbers))


def test_without_ids_the_studys_species_supplies_them_and_finds_renamed_base_genes(study):
    orderable = pd.concat([vendor(range(5), "AAAG"), vendor(range(300))])
    panel = choose(study, orderable=orderable, base=vendor(range(1, 20), name="NEW{}"), include="g0")
    assert panel["ensembl_id"].iloc[0] == "ENSG00000000000"
    assert list(study.uns["cfs"]["params"]["base"]) == genes(range(1, 20))


def test_abundance_is_limited_in_every_state_of_either_group(log):
    adata = cohort(lambda obs: two_responses(obs) | {50: np.where(obs["ill"] & (obs["cell_type"] == "T"), 12, 0.2)})
    assert choose(adata).loc["g50", "peak_state"] == "T"
    sums = adata.to_df().groupby([adata.obs["cell_type"], adata.obs["ill"]], observed=True).sum()
    peak = 1e4 * sums.div(sums.sum(axis=1), axis=0).max()
    panel = choose(adata, max_abundance=150, include="g100")
    np.testing.assert_allclose(panel["peak_abundance"], peak[panel.index], rtol=1e-4)
    assert peak[[*panel.index[1:], *panel.filter(regex=r"backup_\d").to_numpy().ravel()]].max() <= 150 < peak["g50"]
    assert "above max_abundance: 'g100'" in log.getvalue()


def test_included_and_excluded_genes(study, log):
    assert choose(study, base="g1", include=["g1", "g2"], exclude="g3x")["role"].tolist().count("included") == 1
    assert "exclude names 'g3x', which the study does not have. Did you mean" in log.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"orderable": genes(range(1, 300)), "include": "g0"}, "'g0', for which orderable has no probe"),
        ({"orderable": ["Actb"]}, "none of this study's genes"),
        ({"orderable": genes(range(3))}, "only 3 genes are eligible"),
        ({"base": "panel.csv"}, r"cfs\.io\.read_genes\('panel.csv'\)"),
        ({"n_genes": 2001}, "largest panel is 2,000"),
        ({"max_abundance": 50, "normalize": False}, "counts per 10,000"),
    ],
)
def test_mistakes_are_named(study, options, message):
    with pytest.raises(ValueError, match=message):
        choose(study, **options)


@pytest.mark.parametrize(
    ("name", "source_level"), [("SOUP", 60), ("HBB", 0)], ids=["from a cell type", "from lysed red cells"]
)
def test_ambient_rna_earns_no_contrast_slot(name, source_level):
    def factors(obs):
        return two_responses(obs) | {50: np.where(~obs["ill"], 3, 0.05) + source_level * (obs["cell_type"] == "T")}

    adata = cohort(factors)
    adata.var_names = [name if gene == "g50" else gene for gene in adata.var_names]
    assert name not in choose(adata, n_context=0).index
    assert (name in choose(adata, n_context=3).index) == bool(source_level)
    adata.X[:, 50] = adata.X[:, 50].multiply((adata.obs["cell_type"] != "T").to_numpy()[:, None])
    adata.var_names = [f"g{i}" for i in range(300)]
    assert "g50" in choose(adata, n_context=0).index


@pytest.mark.parametrize("name", ["IGHV3-23", "TRBV20-1", "Igkv4-57", "HLA-DRB5", "GSTM1"])
def test_a_clone_or_a_genotype_earns_no_contrast_slot(name):
    adata = cohort(lambda obs: two_responses(obs) | {50: np.where(obs["ill"], 10, 0.1)})
    adata.var_names = [name if gene == "g50" else gene for gene in adata.var_names]
    assert name not in choose(adata).index
    assert choose(adata, drop_technical=False).index[0] == name


def test_a_marker_in_a_single_donor_is_flagged():
    def factors(obs):
        is_clone = (obs["donor"] == 1) & (obs["cell_type"] == "T")
        obs.loc[is_clone, "cell_type"] = "clone"
        return {50: np.where(is_clone, 20, 0.1)}

    panel = choose(cohort(factors), n_context=6)
    assert panel.index[panel["flag"] == "one donor"].tolist() == ["g50"]


def test_the_order_has_plain_symbols(study, tmp_path):
    study.var_names = ["SRGN", "SRGN-1", "MPO_ENSG00000005381", *study.var_names[3:]]
    choose(study, include=study.var_names[1:3])
    cfs.io.write_xenium(study, tmp_path / "order.csv")
    assert (tmp_path / "order.csv").read_text().splitlines()[1:3] == ["SRGN,,,forced", "MPO,ENSG00000005381,,forced"]
    study.var_names = [str(i) for i in range(300)]
    choose(study)
    with pytest.raises(ValueError, match="only a number for a name"):
        cfs.io.write_xenium(study, tmp_path / "numbers.csv")


def unzipped(path):
    with ZipFile(path) as archive:
        archive.extractall(path.parent / "reference")
    adata = sc.io.read_10x_mtx(path.parent / "reference")
    adata.obs = (
        pd.read_csv(path.parent / "reference/annotations.csv", dtype=str).set_index("barcode").loc[adata.obs_names]
    )
    return adata


@pytest.mark.parametrize("form", ["counts", "logged", "backed"])
def test_the_reference_reads_back_in_scanpy(study, tmp_path, form):
    study.var_names, counts = ["MT-CO1", *study.var_names[1:]], study.copy()
    if form == "logged":
        sc.pp.normalize_total(study)
        sc.pp.log1p(study)
    elif form == "backed":
        study.write_h5ad(tmp_path / "study.h5ad")
        study = ad.read_h5ad(tmp_path / "study.h5ad", backed="r")
    choose(study, orderable=vendor(range(1, 300)))
    cfs.io.write_xenium_reference(study, tmp_path / "reference.zip", max_cells=500)
    reference = unzipped(tmp_path / "reference.zip")
    assert reference.shape == (500, 300)
    np.testing.assert_array_equal(reference.X.toarray(), counts[reference.obs_names].X.toarray())
    assert reference.obs["annotation"].tolist() == counts.obs["cell_type"][reference.obs_names].tolist()
    assert reference.var["gene_ids"].head(2).to_dict() == {"MT-CO1": "MT-CO1", "g1": "ENSG00000000001"}


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_a_reference_has_unique_barcodes_and_found_states(study, tmp_path):
    study.obs_names = ["=AAAC\t1"] * study.n_obs
    choose(study, cell_type_key=None)
    cfs.io.write_xenium_reference(study, tmp_path / "reference.zip")
    reference = unzipped(tmp_path / "reference.zip")
    assert (reference.obs_names.nunique(), reference.obs_names[0]) == (study.n_obs, "_AAAC_1")
    assert set(reference.obs["annotation"]) == set(cfs.get.states(study)["name"])


def test_a_reference_needs_whole_counts(study, tmp_path):
    study.X.data *= np.random.default_rng(0).uniform(0.5, 1, study.X.nnz).astype("f4")
    choose(study)
    with pytest.raises(ValueError, match="needs whole counts"):
        cfs.io.write_xenium_reference(study, tmp_path / "reference.zip")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_command_writes_an_order_and_the_result_survives_a_file(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study.write_h5ad("in.h5ad")
    vendor(range(12)).to_csv("base.csv", index=False)
    vendor(range(0, 300, 2)).to_csv("probes.csv", index=False)
    options = "--background-key control --sample-key donor --cell-type-key cell_type --base base.csv -n 6 -q"
    more = "--orderable probes.csv --max-abundance 150 --xenium --xenium-reference -o out"
    assert main(["select", "in.h5ad", *options.split(), *more.split()]) == 0
    panel = choose(
        study, base=tmp_path / "base.csv", orderable=pd.read_csv("probes.csv"), max_abundance=150, training=None
    )
    assert pd.read_csv("out/xenium.csv")["Gene"].tolist() == panel.index.tolist()
    assert unzipped(tmp_path / "out/xenium_reference.zip").n_obs == study.n_obs
    for kind in ("h5ad", "zarr"):
        getattr(study, f"write_{kind}")(f"saved.{kind}")
        saved = getattr(ad, f"read_{kind}")(f"saved.{kind}")
        assert cfs.get.effects(saved).equals(cfs.get.effects(study))
        cfs.io.write_report(saved, f"{kind}.html", embedding=False)
        cfs.io.write_xenium_reference(saved, f"{kind}.zip")
        assert (tmp_path / f"{kind}.zip").stat().st_size == (tmp_path / "out/xenium_reference.zip").stat().st_size
