"""Fitting a model, reading an assay with it, and its stored forms."""

import subprocess
import sys
import zipfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import cfs_sc as cfs
from conftest import SHARED, needs_shared

DATA = Path(__file__).parents[1] / "data"
OUTPUTS = ["cfs_state", "cfs_state_probability", "cfs_target_score"]
SHORT = cfs.Training(steps=10)


@pytest.fixture(scope="module")
def halves():
    adata = cfs.datasets.simulate(1000, 1000, 400, responders=1)
    adata.var["gene_ids"] = [f"ENSG{index:011d}" for index in range(adata.n_vars)]
    study, assay = adata[::2].copy(), adata[1::2].copy()
    cfs.tl.select_genes(study, "condition", background="healthy", sample_key="donor", cell_type_key="cell_type")
    return study, assay


@pytest.fixture(scope="module")
def model(halves):
    return cfs.get.model(halves[0])


@pytest.fixture
def study(halves):
    return halves[0].copy()


@pytest.fixture
def assay(halves):
    return halves[1].copy()


def predict_outputs(assay, model, **options):
    cfs.tl.predict(assay, model, **options)
    return assay.obs.filter(OUTPUTS).copy()


def compute_accuracy(assay):
    return (assay.obs["cfs_state"].astype(str) == assay.obs["cell_type"].astype(str)).mean()


def compute_auc(assay):
    return roc_auc_score(~assay.obs["background"], assay.obs["cfs_target_score"].fillna(0.5))


def test_the_model_reads_states_and_conditions_under_other_efficiencies(assay, model):
    rng = np.random.default_rng(0)
    assay = assay[:, model.genes].copy()
    assay.X = rng.poisson(assay.X.toarray() * rng.lognormal(0, 1, assay.n_vars)).astype("f4")
    before = assay.X.copy()
    cfs.tl.predict(assay, model)
    assert compute_accuracy(assay) > 0.8
    assert compute_auc(assay) > 0.95
    assert assay.obs[OUTPUTS[1:]].stack().dropna().between(0, 1).all()
    np.testing.assert_array_equal(assay.X, before)


def test_an_assay_of_one_cell_type_is_not_spread_over_the_states(assay, model):
    assay = assay[assay.obs["cell_type"] == "type 2"].copy()
    cfs.tl.predict(assay, model)
    assert compute_accuracy(assay) > 0.85


def test_the_model_learns_the_programs():
    adata = cfs.datasets.simulate(1000, 1000, 400)
    study, assay = adata[::2].copy(), adata[1::2].copy()
    cfs.tl.select_genes(study, "background", sample_key=False)
    cfs.tl.predict(assay, cfs.get.model(study))
    aucs = [roc_auc_score(assay.obs["response"] != "none", scores) for scores in assay.obsm["cfs_programs"].T]
    assert np.abs(np.subtract(aucs, 0.5)).max() > 0.45


@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99), st.sampled_from([sp.csr_array, sp.csc_matrix, np.asarray]), st.booleans())
def test_gene_order_and_storage_do_not_change_a_prediction(halves, model, seed, convert, by_id):
    assay = halves[1].copy()
    expected, order = predict_outputs(assay, model), np.random.default_rng(seed).permutation(assay.n_vars)
    var = pd.DataFrame(index=(assay.var["gene_ids"].to_numpy() if by_id else assay.var_names)[order])
    shuffled = ad.AnnData(convert(assay.X.toarray()[:, order].astype(int)), assay.obs[[]], var)
    pd.testing.assert_frame_equal(predict_outputs(shuffled, model), expected)


def test_an_empty_cell_is_unassigned_and_one_cell_can_be_read(assay, model):
    assay.X = sp.csr_array(assay.X.toarray() * (np.arange(assay.n_obs) > 0)[:, None])
    outputs = predict_outputs(assay, model)
    assert outputs.iloc[0].isna().all()
    assert predict_outputs(assay[1:2].copy(), model).notna().all(axis=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda assay, model: assay[:, assay.var_names != model.genes[0]].copy(), "1 of the model's 20 genes"),
        (lambda assay, _: ad.AnnData(assay.X.log1p(), var=assay.var), "look logged"),
        (lambda assay, _: ad.AnnData(assay.X.toarray() * np.nan, var=assay.var), "NaN"),
        (lambda assay, _: ad.AnnData(assay.X * 0, var=assay.var), "zero in every gene"),
        (lambda assay, _: assay[:0].copy(), "no cells"),
    ],
)
def test_an_unreadable_assay_is_refused_and_left_unchanged(assay, model, change, message):
    assay = change(assay, model)
    with pytest.raises(ValueError, match=message):
        cfs.tl.predict(assay, model)
    assert not set(OUTPUTS) & set(assay.obs)


def test_a_study_in_place_of_a_model_is_refused(assay, study):
    with pytest.raises(TypeError, match=r"cfs\.get\.model"):
        cfs.tl.predict(assay, study)


def test_a_model_without_a_contrast_writes_only_states(study, assay, model):
    cfs.tl.predict(assay, model)
    markers = study.var_names[study.var["marker_of"].notna()]
    study.obs["cell_type"] = study.obs["cell_type"].mask(np.arange(study.n_obs) % 5 == 0)
    before = study.copy()
    states_only = cfs.tl.fit_model(study, markers, cell_type_key="cell_type")
    assert (states_only.genes, states_only.conditions) == (markers.tolist(), [])
    assert predict_outputs(assay, states_only).columns.tolist() == OUTPUTS[:2]
    assert compute_accuracy(assay) > 0.97
    pd.testing.assert_frame_equal(study.obs, before.obs)
    pd.testing.assert_frame_equal(study.var, before.var)


def test_a_type_that_only_patients_have_is_a_state(study, assay):
    study = study[~study.obs["background"] | (study.obs["cell_type"] != "type 3")].copy()
    genes = study.var_names[study.var["marker_of"].notna()]
    cfs.tl.predict(assay, cfs.tl.fit_model(study, genes, "background", cell_type_key="cell_type", sample_key="donor"))
    assert compute_accuracy(assay[assay.obs["cell_type"] == "type 3"]) > 0.9


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_values_that_are_not_counts_are_read_in_any_unit(study, assay, unit):
    for adata in (study, assay):
        adata.X = unit * (np.log1p(adata.X.toarray()) - 3)
    cfs.tl.select_genes(study, "background", sample_key="donor", cell_type_key="cell_type", normalize=False)
    cfs.tl.predict(assay, cfs.get.model(study))
    assert compute_accuracy(assay) > 0.8
    assert compute_auc(assay) > 0.95


@pytest.mark.parametrize(
    ("genes", "options", "message"),
    [
        ([], {}, "from 1 to 2,000"),
        (["gene1", "absent"], {}, "'absent' is not among the genes"),
        (["gene1"], {"background": "healthy"}, "background_key"),
        (["gene1"], {"training": cfs.Training(steps=0)}, "steps is 0"),
    ],
)
def test_bad_arguments_to_fit_model_are_named(study, genes, options, message):
    with pytest.raises(ValueError, match=message):
        cfs.tl.fit_model(study, genes, **options)


@pytest.mark.parametrize("method", ["pretrained", "gates", "joint", "stop_gradient"])
def test_the_methods_of_the_paper_give_a_model(study, assay, method):
    cfs.tl.select_genes(study, "background", sample_key="donor", method=method, training=SHORT)
    model = cfs.get.model(study)
    assert model.genes == cfs.get.panel(study).index.tolist()
    cfs.tl.predict(assay, model)
    assert compute_auc(assay) > 0.9


def test_a_panel_without_a_model_points_to_fit_model(study):
    cfs.tl.select_genes(study, "background", sample_key="donor", training=cfs.Training(steps=0))
    for adata in (study, ad.read_h5ad(DATA / "format_1.h5ad"), ad.read_h5ad(DATA / "format_2.h5ad")):
        with pytest.raises(KeyError, match="fit_model"):
            cfs.get.model(adata)


@pytest.mark.parametrize("form", ["npz", "h5ad", "zarr"])
def test_a_stored_model_predicts_the_same(study, assay, model, form, tmp_path):
    path = tmp_path / f"stored.{form}"
    if form == "npz":
        cfs.io.write_model(model, path)
        stored = cfs.io.read_model(path)
    else:
        getattr(study, f"write_{form}")(path)
        stored = cfs.get.model(getattr(ad, f"read_{form}")(path))
    assert (stored.genes, stored.ensembl_ids, stored.conditions) == (model.genes, model.ensembl_ids, model.conditions)
    pd.testing.assert_frame_equal(predict_outputs(assay, stored), predict_outputs(assay, model))


def test_a_model_file_holds_no_cell_donor_or_pickle(study, model, tmp_path):
    cfs.io.write_model(model, path := tmp_path / "model.npz")
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    texts = {text for array in arrays.values() if array.dtype.kind == "U" for text in array.ravel()}
    assert texts - {"", cfs.__version__} == {*model.genes, *model.ensembl_ids, *model.states, *model.conditions}
    assert max(size for array in arrays.values() for size in array.shape) == cfs.Training().hidden_width
    with pytest.raises(FileExistsError):
        cfs.io.write_model(model, path)


def test_a_model_file_of_format_1_gives_its_recorded_predictions():
    assay = ad.read_h5ad(DATA / "format_2.h5ad")
    outputs = predict_outputs(assay, cfs.io.read_model(DATA / "model_format_1.npz"))
    assert outputs["cfs_state"].value_counts(sort=False).tolist() == [162, 105, 50, 49, 34]
    assert outputs["cfs_target_score"].mean() == pytest.approx(0.51283, abs=1e-4)


def test_other_files_are_refused_with_their_cause(model, tmp_path):
    cfs.io.write_model(model, path := tmp_path / "model.npz")
    content, arrays = path.read_bytes(), dict(np.load(path))
    np.savez(path, **arrays | {"cfs_model_format": 2})
    with pytest.raises(ValueError, match="Upgrade cfs-sc"):
        cfs.io.read_model(path)
    np.savez(path, **arrays | {"genes": np.array([{}], object)})
    with pytest.raises(ValueError, match="not a cfs-sc model file"):
        cfs.io.read_model(path)
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("notes.txt", "CD3E")
    middle = len(content) // 2
    corrupted = content[:middle] + bytes(50) + content[middle + 50 :]
    for damaged in (b"", b"gene\nCD3E\n", content[:middle], corrupted, (tmp_path / "other.zip").read_bytes()):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="not a cfs-sc model file, or it is damaged"):
            cfs.io.read_model(path)


@needs_shared
@pytest.mark.slow
def test_a_saved_leukemia_model_reads_held_out_cells_in_a_new_process_without_torch(tmp_path):
    adata = cfs.datasets.leukemia(cache=SHARED / "data/raw/zheng_2017")
    is_held_out = np.arange(adata.n_obs) % 5 == 0
    study = adata[~is_held_out].copy()
    cfs.tl.select_genes(study, "background", sample_key=False)
    assert len(study.uns["cfs"]["history"]["loss"]) == cfs.Training().steps
    cfs.io.write_model(model := cfs.get.model(study), tmp_path / "model.npz")
    adata[is_held_out, model.genes].write_h5ad(tmp_path / "assay.h5ad")
    program = """
import sys, anndata, cfs_sc as cfs
assay = anndata.read_h5ad("assay.h5ad")
cfs.tl.predict(assay, cfs.io.read_model("model.npz"))
assert "torch" not in sys.modules
assay.write_h5ad("result.h5ad")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert compute_auc(ad.read_h5ad(tmp_path / "result.h5ad")) > 0.85
