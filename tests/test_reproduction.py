"""The command that reruns the paper's experiments, and the baselines that it compares with."""

import numpy as np
import pytest
from generated_studies import installed

import cfs_sc as cfs
from conftest import needs_shared

import reproduce
from common import DATA
from reproduction import filters, measure, networks, studies
from reproduction.plan import DEFAULT, DOWNLOADED, GRASSY, METHODS, MICE, QUICK, SHARED_TASKS

pytestmark = pytest.mark.slow
SETTINGS = cfs.Training.paper(steps=300, hidden_width=32, gate_learning_rate=0.1, learning_rate=0.01)


@pytest.fixture
def generated(tmp_path):
    with installed(tmp_path):
        yield
    studies.prepare.cache_clear()


@pytest.fixture(scope="module")
def planted():
    """Columns 0 to 9 follow three clusters in both groups, 10 to 12 differ in the target, and the rest are noise."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((1200, 30)).astype(np.float32)
    values[:, :10] += 5 * rng.permuted(np.tile(np.float32([[-1], [0], [1]]), 10), axis=0)[rng.integers(3, size=1200)]
    values[:600, 10:13] = 2.5 * values[:600, 10:13] + 1
    return values[:600] / 4, values[600:] / 4


@needs_shared
def test_quick_mode_runs_every_experiment_on_the_real_data(tmp_path):
    results = reproduce.main(["--quick", "--offline", "--cache", str(DATA / "data" / "raw"), "--out", str(tmp_path)])
    assert set(results["study"]) == {*SHARED_TASKS, *MICE, GRASSY}
    assert set(results["method"]) == set(METHODS)
    assert (results["columns"].map(set).map(len) == results["k"]).all()
    assert results.query("in_tables and method == @DEFAULT and study == 'pbmc'")["trees"].item() > 0.8
    tables = (tmp_path / "quick" / "tables.md").read_text("utf-8")
    assert tables.count("## ") == 9
    assert "nan" not in tables
    assert len(list((tmp_path / "quick").glob("figure*.png"))) == 4


def test_the_downloaded_studies_run_and_a_stopped_command_resumes(generated, tmp_path, monkeypatch):
    command = ["--quick", "--out", str(tmp_path), "--studies", *DOWNLOADED, "--methods", DEFAULT, "Gates"]
    measured, real = [], measure._measure

    def stop_once(run, *rest):
        measured.append(run)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return real(run, *rest)

    monkeypatch.setattr(measure, "_measure", stop_once)
    with pytest.raises(KeyboardInterrupt):
        reproduce.main(command)
    assert len(reproduce.main(command)) == 6
    assert measured[2] == measured[3]
    assert len(measured) == 7
    assert "smartphone, paper" in (tmp_path / "quick" / "tables.md").read_text("utf-8")


@needs_shared
@pytest.mark.parametrize(("study", "known"), [("pbmc", ["background"]), ("aml_unseen", ["background", "donor"])])
def test_selectors_see_no_label_and_no_test_cell(study, known):
    split = studies.prepare(study, 2, 0, QUICK, None)
    (train, test), loaded = split.target_rows, split.visible.loaded
    assert list(loaded.obs) == known
    assert loaded.n_obs == len(train) + len(split.background_rows[0])
    assert not set(train) & set(test)
    assert split.donors is None or not set(split.donors[test]) & set(loaded.obs["donor"])


@pytest.mark.parametrize(
    "select",
    [
        lambda x: filters.laplacian_score(x, 3),
        lambda x: networks.gated_laplacian(x, 3, SETTINGS, np.random.default_rng(0)),
    ],
    ids=["laplacian", "gated laplacian"],
)
def test_graph_baselines_find_the_clusters_and_leave_their_input_alone(planted, select):
    target = planted[0].copy()
    assert set(select(target)) < set(range(10))
    np.testing.assert_array_equal(target, planted[0])


def test_the_autoencoder_covers_both_axes_of_the_clusters(planted):
    target = planted[0]
    chosen = networks.concrete_autoencoder(target, 2, SETTINGS, np.random.default_rng(0))
    assert set(chosen) < set(range(10))
    assert abs(np.corrcoef(target[:, chosen].T)[0, 1]) < 0.7


def test_principal_features_take_one_of_each_correlated_block():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.standard_normal((500, 3)), 5, axis=1) + 0.1 * rng.standard_normal((500, 15))
    assert sorted(filters.principal_features(values, 3, 0) // 5) == [0, 1, 2]


def test_weakly_supervised_baselines_find_what_the_target_alone_has(planted):
    assert set(filters.variances(*planted, 3)) == {10, 11, 12}
    assert set(networks.supervised_concrete(*planted, 3, SETTINGS, np.random.default_rng(0))) == {10, 11, 12}


def test_the_reconstruction_error_is_the_variance_that_the_inputs_cannot_know():
    rng = np.random.default_rng(0)
    known, unknown = rng.standard_normal((2, 3000, 2), np.float32)
    rows = np.arange(2000), np.arange(2000, 3000)
    error = networks.reconstruction_error(100 * known, known + unknown / 2, rows, 100, rng)
    assert error == pytest.approx(0.25, abs=0.03)
