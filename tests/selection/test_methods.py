import subprocess
import sys

import numpy as np
import pytest
import torch

import cfs_sc as cfs
from cfs_sc._selection import paper
from cfs_sc._selection.layers import ConcreteGates, create_network

PAPER_METHODS = ["pretrained", "gates", "joint", "stop_gradient"]


def quick(method, **changes):
    return cfs.Training.for_method(method, **{"steps": 150, "hidden_width": 64} | changes)


@pytest.mark.parametrize("method", ["salient", *PAPER_METHODS])
@pytest.mark.slow
def test_training_lowers_the_loss_and_gives_distinct_genes(small, method):
    settings = quick(method)
    cfs.tl.select_genes(small, "background", method=method, training=settings)
    history = small.uns["cfs"]["history"]
    assert sorted(small.var["cfs_rank"].dropna()) == list(range(20))
    assert history["loss"][-10:].mean() < 0.7 * history["loss"][:3].mean()
    assert history["sharpness"][-10:].mean() > history["sharpness"][:10].mean()
    np.testing.assert_allclose(
        history["temperature"], np.geomspace(settings.start_temperature, settings.end_temperature, 150)
    )


def test_each_method_trains_its_own_model(small):
    losses = set()
    for method in PAPER_METHODS:
        cfs.tl.select_genes(small, "background", method=method, training=quick(method, steps=10))
        losses.add(float(small.uns["cfs"]["history"]["loss"][-1]))
    assert len(losses) == 4


@pytest.mark.parametrize(
    ("method", "target", "background"),
    [("joint", True, True), ("stop_gradient", False, True), ("pretrained", False, False)],
)
def test_which_cells_train_the_background_encoder(small, monkeypatch, method, target, background):
    reached = np.zeros(2, bool)

    def record(gradient):
        reached[:] |= gradient.reshape(2, -1).ne(0).any(dim=1).numpy()

    def watch(_module, _inputs, code):
        # Only g_z on the stacked target and background batch has this shape.
        if code.shape == (256, 20) and code.requires_grad:
            code.register_hook(record)

    def watched(*arguments):
        (made := create_network(*arguments)).register_forward_hook(watch)
        return made

    monkeypatch.setattr(paper, "create_network", watched)
    cfs.tl.select_genes(small, "background", method=method, training=quick(method, steps=3))
    assert reached.tolist() == [target, background]


def test_literal_recipe_trains_on_sparse_batches_of_all_genes(small, monkeypatch):
    shapes, sparse_rows = [], paper.SparseRows
    monkeypatch.setattr(
        paper, "SparseRows", lambda matrix, *rest: shapes.append(matrix.shape) or sparse_rows(matrix, *rest)
    )
    cfs.tl.select_genes(small, "background", method="gates", training=cfs.Training.paper(steps=3))
    assert [n_genes for _, n_genes in shapes] == [small.var["cfs_score"].notna().sum()] * 2


def test_training_stops_once_the_gates_are_sharp(small):
    cfs.tl.select_genes(small, "background", method="joint", training=quick("joint", steps=400, stop_sharpness=0.3))
    sharpness = small.uns["cfs"]["history"]["sharpness"]
    assert len(sharpness) < 400
    assert sharpness[-50:].mean() > 0.3


def test_gates_that_agree_still_get_distinct_columns():
    gates = ConcreteGates(torch.tensor([[9.0, 8, 0], [9, 0, 1]]), torch.Generator(), noise_per_cell=False)
    assert gates.select_columns().tolist() == [1, 0]


def test_training_works_inside_no_grad(small):
    with torch.no_grad():
        cfs.tl.select_genes(small, "background")
    assert len(small.uns["cfs"]["history"]["loss"]) == cfs.Training().steps


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "CUDA devices"), ("tpu", "device must be")])
def test_absent_device_is_an_error(small, device, message):
    with pytest.raises(ValueError, match=message):
        cfs.tl.select_genes(small, "background", device=device)


@pytest.mark.parametrize("changes", [{"steps": -1}, {"batch_size": 0.5}, {"end_temperature": 0}, {"stop_sharpness": 2}])
def test_bad_settings_are_named(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        cfs.Training(**changes)


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes on Linux")
@pytest.mark.slow
def test_memory_does_not_grow_with_the_steps():
    program = """
import resource, cfs_sc as cfs
adata = cfs.datasets.simulate(100, 100, 600)
for steps in (10, 120):
    cfs.tl.select_genes(adata, "background", method="joint", training=cfs.Training.paper(steps=steps, hidden_width=8))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""
    short, long = map(float, subprocess.check_output([sys.executable, "-c", program]).split())
    assert long - short < 0.15
