"""What a CUDA device computes, against the CPU. All of these skip without one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import cfs_sc as cfs
from cfs_sc._selection import loop
from cfs_sc._selection.assay import simulate_assay
from cfs_sc._selection.training import PanelTrainer
from cfs_sc._settings import METHODS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def create_trainer(gate_inputs, device, steps):
    training_set, settings, config = gate_inputs[:3]
    config = replace(config, gpu_replica_count=1)
    return PanelTrainer(training_set, replace(settings, steps=steps), config, np.random.default_rng(0), device)


def test_cuda_simulates_the_same_assay(gate_inputs):
    training_set, _, config = gate_inputs[:3]
    on_cpu, on_cuda = (
        simulate_assay(training_set, 200_000, config, torch.Generator(device).manual_seed(0), device).values.log1p()
        for device in (CPU, CUDA)
    )
    assert on_cuda.is_cuda
    for statistic in (torch.mean, torch.std):
        np.testing.assert_allclose(statistic(on_cuda, dim=0).cpu(), statistic(on_cpu, dim=0), atol=0.015)


def test_cuda_trains_the_same_weights_from_the_same_cells(gate_inputs, monkeypatch):
    on_cpu, on_cuda = (create_trainer(gate_inputs, device, steps=12) for device in (CPU, CUDA))
    on_cuda.network.load_state_dict(on_cpu.network.state_dict())
    cells = on_cpu._simulate_cells(1)
    monkeypatch.setattr(on_cpu, "_simulate_cells", lambda _: cells)
    monkeypatch.setattr(on_cuda, "_simulate_cells", lambda _: torch.utils._pytree.tree_map(torch.Tensor.cuda, cells))
    expected, actual = on_cpu.train_readout(), on_cuda.train_readout()
    for (expected_weights, _), (weights, _) in zip(expected.layers, actual.layers, strict=True):
        assert np.abs(weights - expected_weights).mean() < 1e-4
    np.testing.assert_allclose(actual.feature_profiles, expected.feature_profiles, atol=1e-3)


def test_cuda_graph_gives_the_losses_of_separate_steps(gate_inputs, monkeypatch):
    replayed = create_trainer(gate_inputs, CUDA, steps=20).train_gates(*gate_inputs[3:])[1]
    monkeypatch.setattr(loop, "_replay_steps", lambda run_step, _: loop._repeat_steps(run_step))
    separate = create_trainer(gate_inputs, CUDA, steps=20).train_gates(*gate_inputs[3:])[1]
    np.testing.assert_allclose(replayed["loss"], separate["loss"], rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_cuda_model_reads_new_cells_as_well_as_the_cpu_model(method):
    adata, scores = cfs.datasets.simulate(2000, 2000, 500, responders=1), []
    study, assay = adata[::2].copy(), adata[1::2].copy()
    for device, expected in (("cpu", "cpu"), ("auto", "cuda")):
        cfs.tl.select_genes(study, "background", sample_key="donor", method=method, device=device)
        assert study.uns["cfs"]["device"] == expected
        cfs.tl.predict(assay, cfs.get.model(study))
        scores.append(roc_auc_score(~assay.obs["background"], assay.obs["cfs_target_score"].fillna(0.5)))
    assert scores[1] == pytest.approx(scores[0], abs=0.01)
    assert scores[1] > 0.9
