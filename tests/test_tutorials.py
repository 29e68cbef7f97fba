"""Run the tutorials that are committed with outputs, and check each claim of their text against that run.

scripts/tutorials runs these tests with CFS_SAVE_TUTORIALS set, which also saves the outputs.
"""

import os
import re
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import scanpy as sc
from sklearn.neighbors import NearestNeighbors

import cfs_sc as cfs
from cfs_sc.datasets._aml import FILES as AML_FILES

ROOT = Path(__file__).parents[1]
RAW = ROOT.parent / "shared" / "data" / "raw"
PICTURE = ROOT / "docs" / "_static" / "leukemia.png"
SAVE = bool(os.environ.get("CFS_SAVE_TUTORIALS"))
DE, HVG = "differentially expressed", "highly variable"


@pytest.fixture
def tutorial(run_notebook, tmp_path):
    """Run a notebook, and return the value that the expression ``result`` has at its end."""

    def run(name, result, setup="", after=""):
        notebook = run_notebook(name, setup, f"{after}\nimport pandas\npandas.to_pickle(({result}), 'result.pkl')")
        if SAVE:
            tidy(notebook)
            nbformat.write(notebook, ROOT / "tutorials" / f"{name}.ipynb")
        return pd.read_pickle(tmp_path / "result.pkl")

    return run


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tidy(notebook):
    """Number the cells from one, and drop the blanks that erased progress bars leave."""
    for count, cell in enumerate(code_cells(notebook), 1):
        cell.execution_count = count
        cell.outputs = [output for output in cell.outputs if output.output_type != "stream" or output.text.strip()]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count


def check_presentable(notebook, expected=()):
    text = nbformat.writes(notebook)
    assert len(text) < 600_000
    assert not re.search(r"(?<![\w/+])/(tmp|home|root|work|Users|var)/|site-packages", text)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert notebook.cells[0].source.startswith("# ")
    assert len(re.findall("^# ", prose, re.MULTILINE)) == 1
    for count, cell in enumerate(code_cells(notebook), 1):
        assert cell.execution_count == count
        assert "execution" not in cell.metadata
        # Warnings and log lines are streams.
        assert not any(output.output_type == "error" for output in cell.outputs)
        said = [line for output in cell.outputs if output.output_type == "stream" for line in output.text.splitlines()]
        assert [line for line in said if line.strip() and not any(part in line for part in expected)] == []


def check_files(table, report, panel):
    assert list(pd.read_csv(table)["gene"]) == list(panel.index)
    assert panel.index[0] in report.read_text(encoding="utf-8")


def responders_apart(adata):
    """The share of responding cells whose nearest neighbour in the PCA is also a patient's cell."""
    nearest = NearestNeighbors(n_neighbors=1).fit(adata.obsm["X_pca"]).kneighbors(return_distance=False)[:, 0]
    return 1 - adata.obs["background"].to_numpy()[nearest][adata.obs["response"] != "none"].mean()


def by_fold(scores):
    return scores.pivot(index="fold", columns="panel", values="balanced_accuracy")


def test_getting_started(tutorial, tmp_path):
    adata, scores, on_panel = tutorial("getting_started", "adata, scores, on_panel")
    panel, accuracy = cfs.get.panel(adata), by_fold(scores).mean()

    assert adata.uns["cfs"]["contrast_pvalue"] < 0.05
    assert ((panel["direction"] == "up") & (panel["responding_donors"] == 6)).mean() > 0.5
    explained = cfs.get.explained(adata)["explained"]
    assert explained.iloc[19] > 0.9 * explained.max(), "the curve has levelled off by 20 genes"
    assert (cfs.get.stability(adata)["frequency_with_backups"] > 0.5).mean() > 0.5
    programmes = adata.var.loc[panel.index, "programme"]
    assert programmes.value_counts().min() >= 5
    assert programmes.isna().sum() <= 3
    assert accuracy["cfs"] > accuracy[HVG] + 0.3, "it beats highly variable genes by far"
    assert accuracy["cfs"] == pytest.approx(accuracy[DE], abs=0.015), "it ties with differentially expressed genes"
    assert responders_apart(on_panel) > 0.95
    check_files(tmp_path / "out/panel.csv", tmp_path / "out/report.html", panel)


def test_large_atlas(tutorial, tmp_path):
    adata, backed, lazy_panel = tutorial("large_atlas", "adata.to_memory(), adata.isbacked, cfs.get.panel(lazy)")
    panel, result = cfs.get.panel(adata), adata.uns["cfs"]

    assert backed
    assert 12_000 <= result["preprocessing"]["n_fitted"] < adata.n_obs
    assert result["device"] == "cpu" or not SAVE, "the saved outputs come from a CPU"
    assert result["contrast_pvalue"] < 0.05
    assert (panel["mean_target"] - panel["mean_background"]).abs().max() < 0.2, "the means barely differ"
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    on_panel = adata[:, panel.index].copy()
    sc.pp.pca(on_panel, n_comps=2)
    assert responders_apart(on_panel) > 0.95
    assert list(lazy_panel.index) == list(panel.index)
    assert "cfs" not in sc.io.read_h5ad(tmp_path / "out/simulated_atlas.h5ad").uns
    check_files(tmp_path / "out/atlas_panel.csv", tmp_path / "out/atlas_report.html", panel)


def test_leukemia(tutorial, tmp_path):
    if not all((RAW / file.study / file.name).exists() for file in AML_FILES):
        pytest.skip("the files of van Galen et al. 2019 are not in ../shared")
    adata, scores, auc, forecast = tutorial(
        "leukemia",
        "adata, scores, auc, forecast",
        setup=f"import scanpy\nscanpy.settings.datasetdir = {str(RAW)!r}",
        after="cfs.pl.panel(adata, key='disease').figure.savefig('picture.png', dpi=150)",
    )
    assert (tmp_path / "picture.png").stat().st_size < 150_000
    if SAVE:
        PICTURE.parent.mkdir(exist_ok=True)
        shutil.copyfile(tmp_path / "picture.png", PICTURE)
    subtype, disease = (cfs.get.panel(adata, key=key) for key in ("subtype", "disease"))

    def one_patients_genes(panel):
        means = sc.get.obs_df(adata, list(panel.index)).groupby(adata.obs["donor"], observed=True).mean()
        runner_up = means.apply(lambda gene: gene.nlargest(2).iloc[1])
        return ((means.max() > 1.5 * runner_up) & means.idxmax().astype(str).str.startswith("AML")).sum()

    assert adata.obs.groupby("condition", observed=True)["donor"].nunique().to_dict() == {"AML": 8, "healthy": 3}
    assert one_patients_genes(subtype) >= 3
    assert one_patients_genes(disease) < one_patients_genes(subtype)
    assert {"up", "down"} <= set(disease["direction"])
    assert adata.uns["disease"]["contrast_pvalue"] < 0.05

    folds = by_fold(scores)
    accuracy = folds.mean()
    assert (folds.idxmax(axis=1) == "subtype").all(), "the subtype panel tells patients apart best in every fold"
    assert accuracy[HVG] == pytest.approx(accuracy["random"], abs=0.05)

    mean, lead = auc.mean(), auc[["disease", "subtype"]].sub(auc[DE], axis=0)
    assert auc.notna().sum().tolist() == [8] * 5
    # Floors only: beating differential expression is no failure.
    assert lead["subtype"].mean() > -0.04
    assert lead["disease"].mean() > -0.09
    assert mean.drop([HVG, "random"]).min() > mean[HVG] + 0.03

    explained = cfs.get.explained(adata, key="disease")["explained"]
    assert explained.max() > 1.2 * explained[20]
    typed = cfs.get.panel(adata, key="typed")
    assert (typed["qvalue"] < 0.05).mean() < 0.25
    flt3 = cfs.get.effects(adata, key="typed").query("gene == 'FLT3'").iloc[0]
    assert flt3["log2_fold_change"] > 1
    assert flt3["agreeing_donors"] > 4
    outlook = forecast.query("n_genes == 40 and sensitivity == 1").groupby(["panel", "fold"])[["auc", "recall"]].mean()
    outlook = outlook.groupby("panel").mean()
    assert outlook.loc["typed", "auc"] > 0.75
    assert outlook.loc["typed", "recall"] > outlook.loc[DE, "recall"]
    for key, panel in {"subtype": subtype, "disease": disease}.items():
        check_files(tmp_path / f"out/{key}.csv", tmp_path / f"out/{key}.html", panel)


def test_xenium_add_on(tutorial, tmp_path):
    folder = RAW.parent / "panels"
    if not (folder.exists() and all((RAW / file.study / file.name).exists() for file in AML_FILES)):
        pytest.skip("the vendor's panels and the files of van Galen et al. 2019 are not in ../shared")
    setup = (
        f"import os, scanpy\nscanpy.settings.datasetdir = {str(RAW)!r}\nos.environ['XENIUM_FILES'] = {str(folder)!r}"
    )
    panel, base, orderable, forecast = tutorial("xenium_add_on", "panel, base, orderable, forecast", setup)

    order = pd.read_csv(tmp_path / "out/xenium.csv")
    assert len(order.merge(orderable, left_on=["Gene", "Ensembl ID"], right_on=["symbol", "ensembl_id"])) == 100
    assert not order["Ensembl ID"].isin(base["ensembl_id"]).any()
    assert panel["peak_abundance"].max() <= 50
    assert panel["role"].value_counts()[["contrast", "context"]].min() > 20
    scores = forecast.query("sensitivity == 1").groupby(["panel", "n_genes"])[["auc", "recall"]].mean()
    assert (scores.loc["cfs", 100] > scores.loc["base", 0] + 0.03).all()
    assert (tmp_path / "out/xenium_reference.zip").exists()


@pytest.mark.parametrize("name", ["getting_started", "large_atlas", "leukemia", "xenium_add_on"])
def test_committed_notebook_has_clean_outputs(name):
    notebook = nbformat.read(ROOT / "tutorials" / f"{name}.ipynb", as_version=4)
    check_presentable(notebook, ("base panel's", "lack of a probe") if name == "xenium_add_on" else ())
    assert any("image/png" in output.get("data", ()) for cell in code_cells(notebook) for output in cell.outputs)
