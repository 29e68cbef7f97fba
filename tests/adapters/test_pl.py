import copy
from io import BytesIO

import anndata as ad
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

import cfs_sc as cfs

PLOTS = ["panel", "evidence", "stability", "training", "explained", "embedding"]
CLOSED_FORM = cfs.Training(steps=0)


@pytest.fixture(autouse=True)
def _close_figures():
    plt.close("all")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def large(_small):
    """300 genes under IDs, with symbols that matplotlib would read as a formula or hide."""
    adata = _small.copy()
    adata.var["gene_symbols"] = [r"$\nope$", "_hidden", *adata.var_names[2:]]
    adata.var_names = [f"ENSG{i:011d}" for i in range(adata.n_vars)]
    options = {"include": adata.var_names[:2], "sample_key": "donor", "training": CLOSED_FORM, "key_added": "big"}
    cfs.tl.select_genes(adata, "background", n_genes=300, **options)
    cfs.tl.stability(adata, n_rounds=2, key="big")
    return adata


def draw(name, adata, **options):
    return getattr(cfs.pl, name)(adata, **({"basis": "pca"} if name == "embedding" else {}) | options)


def dots(ax):
    return [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]


def texts(artist):
    return [text.get_text() for text in artist.findobj(Text)]


def render(ax):
    ax.figure.savefig(BytesIO(), format="png", dpi=50)


@pytest.mark.parametrize("name", PLOTS)
def test_draws_on_the_given_axes_and_changes_nothing_else(selected, name):
    cfs.tl.stability(selected, n_rounds=2)
    before, settings, state = copy.deepcopy(selected), dict(matplotlib.rcParams), np.random.get_state()  # noqa: NPY002
    ax = Figure((7, 5)).add_subplot()
    assert draw(name, selected, ax=ax) is ax
    render(ax)
    assert tuple(ax.figure.get_size_inches()) == (7, 5)
    assert not plt.get_fignums()
    assert dict(matplotlib.rcParams) == settings
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002
    assert (selected.X != before.X).nnz == 0
    assert selected.obs.equals(before.obs)
    assert selected.var.equals(before.var)
    assert cfs.get.panel(selected).equals(cfs.get.panel(before))
    assert (list(selected.uns), list(selected.obsm)) == (list(before.uns), list(before.obsm))


@pytest.mark.parametrize("name", PLOTS)
def test_needs_a_stored_result(small, name):
    with pytest.raises(KeyError, match="select_genes"):
        draw(name, small)
    assert not plt.get_fignums()


def test_panel_shows_the_stored_table_without_the_matrix(selected):
    table, selected.X = cfs.get.panel(selected), None
    ax = cfs.pl.panel(selected)
    assert [label.get_text() for label in ax.get_yticklabels()] == table["symbol"].tolist()
    assert [text.get_text() for text in ax.texts[1:21]] == table["direction"].tolist()
    np.testing.assert_allclose([d[:, 0] for d in dots(ax)], table[["mean_target", "mean_background"]].T)


@pytest.mark.parametrize(
    ("name", "column"), [("panel", "mean_target"), ("evidence", "added"), ("stability", "frequency")]
)
@pytest.mark.slow
def test_300_genes_are_legible_symbols_on_one_scale(large, name, column):
    table = (cfs.get.stability if name == "stability" else cfs.get.panel)(large, key="big")
    ax = draw(name, large, key="big")
    ax.figure.draw_without_rendering()
    labels = [label for block in ax.child_axes for label in block.get_yticklabels()]
    assert [label.get_text() for label in labels] == table["symbol"].tolist()
    assert min(label.get_fontsize() for label in labels) >= 8
    boxes = [text.get_window_extent() for text in labels + [t for block in ax.child_axes for t in block.texts]]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.figure.bbox.contains(*box.min) and ax.figure.bbox.contains(*box.max) for box in boxes)
    values = np.concatenate([dots(block)[0][:, 0] for block in ax.child_axes])
    np.testing.assert_allclose(values, table[column], atol=1e-6)
    ((low, high),) = {block.get_xlim() for block in ax.child_axes}
    assert low <= values.min() <= values.max() <= high
    assert {"included gene", "context gene"} <= set(texts(ax.get_legend()))


def test_a_new_figure_grows_with_the_panel_under_any_settings(selected, large):
    with matplotlib.rc_context({"figure.autolayout": True}):
        assert cfs.pl.panel(large, key="big").figure.get_figheight() > 2 * cfs.pl.panel(selected).figure.get_figheight()


def test_stability_marks_genes_that_rest_on_one_donor(selected):
    with pytest.raises(KeyError, match=r"cfs\.tl\.stability"):
        cfs.pl.stability(selected)
    cfs.tl.stability(selected, n_rounds=2, sample_key="donor")
    selected.uns["cfs"]["stability"]["table"]["one_donor"] = np.arange(20) == 3
    assert [text.xy[1] for text in cfs.pl.stability(selected).texts if "only 1" in text.get_text()] == [3]


def test_training_shows_the_history_or_says_there_is_none(selected, large):
    history, ax = selected.uns["cfs"]["history"], cfs.pl.training(selected)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), history["loss"])
    np.testing.assert_array_equal(ax.figure.axes[1].lines[0].get_ydata(), history["sharpness"])
    assert "No gates were trained for this panel." in texts(cfs.pl.training(large, key="big"))


def test_explained_marks_the_size_and_what_is_enough(selected):
    table = cfs.get.explained(selected)
    curve, size, enough = cfs.pl.explained(selected).lines
    np.testing.assert_array_equal(curve.get_ydata(), table["explained"])
    assert (size.get_xdata()[0], enough.get_xdata()[0]) == (20, table["enough"].idxmax())


def test_evaluation_ranks_panels_and_highlights_ours():
    names = np.repeat([r"_$\nope$", "cfs", "random"], 2)
    table = pd.DataFrame({"panel": names, "n_genes": 20, "accuracy": [0.9, 0.8, 0.6, 0.7, 0.7, 0.8]})
    ax = cfs.pl.evaluation(table)
    render(ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"_$\nope$ (20)", "random (20)", "cfs (20)"]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [0.85, 0.75, 0.65])
    np.testing.assert_array_equal(dots(ax)[0][:, 1], [0, 0, 2, 2, 1, 1])
    first, second, ours = (to_hex(bar.get_facecolor()) for bar in ax.patches)
    assert first == second != ours
    with pytest.raises(KeyError, match="balanced_accuracy"):
        cfs.pl.evaluation(table, metric="balanced_accuracy")


@pytest.mark.parametrize("basis", ["pca", "tsne"])
def test_embedding_shows_the_response_on_the_panel(selected, basis):
    responds = selected.obs["response"] != selected.obs.loc[selected.obs["background"], "response"].iloc[0]
    selected.obs["responds"] = responds.astype(float)
    ours, theirs = cfs.pl.embedding(selected, basis=basis, color="responds", max_cells=200).child_axes[:2]
    (layout,), label = dots(ours), ours.collections[0].get_array()
    np.testing.assert_array_equal(theirs.collections[0].get_array(), label)
    assert 200 <= len(layout) < 300
    nearest = np.linalg.norm(layout[:, None] - layout, axis=2).argsort(axis=1)[:, 1]
    assert (label[nearest] == 1)[label == 1].mean() > 2 * label.mean() + 0.3


@pytest.mark.parametrize("storage", ["backed", "lazy"])
def test_embedding_is_the_same_from_disk(selected, tmp_path, storage):
    selected.write_h5ad(path := tmp_path / "a.h5ad")
    stored = ad.read_h5ad(path, backed="r") if storage == "backed" else ad.experimental.read_lazy(path)
    actual, expected = (draw("embedding", a, color="cell_type", max_cells=300) for a in (stored, selected))
    np.testing.assert_allclose(dots(actual.child_axes[0]), dots(expected.child_axes[0]), atol=1e-4)
    assert texts(actual.get_legend()) == texts(expected.get_legend())


def test_embedding_lists_odd_missing_and_many_labels(selected):
    selected.obs[r"$\x$"] = np.resize(np.array([r"$\nope$", "_hidden", None], object), selected.n_obs)
    ax = draw("embedding", selected, color=r"$\x$")
    render(ax)
    assert set(texts(ax.get_legend())) == {r"$\x$", r"$\nope$", "_hidden", "missing"}
    selected.obs["many"] = [f"kind {i % 100}" for i in range(selected.n_obs)]
    entries = draw("embedding", selected, color="many").get_legend().get_texts()
    assert (len(entries), entries[-1].get_text()) == (29, "other or missing")


def test_embedding_refuses_bad_arguments(selected):
    with pytest.raises(KeyError, match="Did you mean 'cell_type'"):
        draw("embedding", selected, color="celltype")
    with pytest.raises(ValueError, match="'tsne', 'pca'"):
        draw("embedding", selected, basis="umap")


@pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")
def test_embedding_of_a_panel_that_holds_every_gene_and_a_technical_one(small):
    adata = small[:, small.var["planted"]].copy()
    adata.var_names = ["MT-CO1", *adata.var_names[1:]]
    cfs.tl.select_genes(adata, "background", n_genes=30, include="MT-CO1", training=CLOSED_FORM)
    panel, variable = cfs.pl.embedding(adata, basis="pca").child_axes
    assert variable.get_title() == "Highly variable: 30 genes"
    np.testing.assert_allclose(*(side.collections[0].get_offsets() for side in (panel, variable)), atol=0.01)
