"""The gates, the simulated assay, and the correction of donor effects."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import cfs_sc as cfs
from cfs_sc._config import ModelConfig
from cfs_sc._selection import loop, panel, training
from cfs_sc._selection.assay import measure_counts
from cfs_sc._selection.batches import SparseRows
from cfs_sc._selection.candidates import Candidates
from cfs_sc._selection.gates import BudgetedGates
from cfs_sc._selection.training import PanelTrainer

from common import add_counts, chosen, pick_genes, plant

CPU = torch.device("cpu")
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@seeded
@given(st.integers(1, 12), st.integers(1, 9), st.floats(0, 1), st.integers(0, 99))
def test_dense_batches_equal_the_sparse_rows(row_count, column_count, density, seed):
    matrix = sp.random_array((row_count, column_count), density=density, format="csr", dtype="f4", rng=seed)
    rows = np.random.default_rng(seed).integers(row_count, size=20)
    batch = SparseRows(matrix, np.ones(row_count), CPU).densify_rows(torch.from_numpy(rows))
    np.testing.assert_array_equal(batch, matrix.toarray()[rows])


def test_rows_are_drawn_by_weight():
    matrix = SparseRows(sp.csr_array(np.eye(4, dtype="f4")), np.array([0, 1, 0, 3.0]), CPU)
    frequencies = np.bincount(matrix.sample_rows(20_000, torch.Generator().manual_seed(0)), minlength=4) / 20_000
    np.testing.assert_allclose(frequencies, [0, 0.25, 0, 0.75], atol=0.01)


def test_the_assay_adds_spillover_and_keeps_the_mean(rng):
    is_source = rng.random(40_000) < 0.5
    rates = torch.tensor(np.column_stack([8 * is_source, np.full(40_000, 5)]), dtype=torch.float32)
    config = ModelConfig()
    counts = measure_counts(rates, 1.0, config, torch.Generator().manual_seed(0)).numpy()
    np.testing.assert_allclose(counts.mean(axis=0), rates.mean(dim=0), rtol=0.03)
    assert counts[~is_source, 0].mean() == pytest.approx(4 * config.spillover, rel=0.06)
    lognormal_variance = 25 * np.expm1(config.efficiency_sd**2 + config.cell_depth_sd**2)
    assert counts[:, 1].var() == pytest.approx(lognormal_variance + 5 * np.exp(config.assay_depth_sd**2), rel=0.15)


@seeded
@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 10)), min_size=1, max_size=2))
def test_each_group_of_gates_meets_its_budget(groups):
    slot_counts = np.array([slot_count for slot_count, _ in groups])
    in_start = np.concatenate([np.arange(sum(sizes)) < sizes[0] for sizes in groups])
    group = np.repeat(np.arange(len(groups)), list(map(sum, groups)))
    candidates = Candidates(np.arange(len(group)), in_start, np.zeros(len(group)), group, slot_counts, None)
    gates = BudgetedGates(candidates, cfs.Training(steps=40), ModelConfig(), torch.Generator().manual_seed(0), CPU)
    for step in range(40):
        mask, probabilities = gates(torch.tensor([step]), torch.tensor(1.0), torch.arange(2000))
    assert set(mask.unique().tolist()) <= {0, 1}
    np.testing.assert_allclose(np.bincount(group, probabilities.detach()), slot_counts, atol=0.05)
    np.testing.assert_allclose(np.bincount(group, mask.detach().mean(dim=0)), slot_counts, atol=0.25)
    np.testing.assert_array_equal(gates.select_columns(), np.flatnonzero(in_start))


def test_the_gates_repair_a_start_that_lacks_a_program(monkeypatch):
    adata = cfs.datasets.simulate(1000, 1000, 600, n_programmes=2)
    in_second, select_forward = (adata.var["programme"] == "programme 2").to_numpy(), panel.select_forward

    def select_without_second(objective, slots, allowed=None):
        return select_forward(
            objective, slots, objective.eligible & ~in_second[objective.genes] if allowed is None else allowed
        )

    monkeypatch.setattr(panel, "select_forward", select_without_second)
    assert not chosen(adata, n_genes=8, training=cfs.Training(steps=0))[in_second].any()
    assert 2 <= chosen(adata, n_genes=8)[in_second].sum() <= adata.uns["cfs"]["n_changed_by_gates"]


def test_the_gates_train_with_a_base_and_in_each_stability_round(small, monkeypatch):
    base = small.var_names[small.var["marker_of"].notna()][:12].tolist()
    cfs.tl.select_genes(small, "background", base=base, sample_key="donor", training=cfs.Training(steps=7))
    assert len(small.uns["cfs"]["history"]["loss"]) == 7
    assert cfs.get.model(small).genes == [*cfs.get.panel(small).index, *base]
    calls, train_model = [], training.train_model
    monkeypatch.setattr(
        training, "train_model", lambda *args, **kwargs: calls.append(1) or train_model(*args, **kwargs)
    )
    cfs.tl.stability(small, n_rounds=2)
    assert len(calls) == 2


def test_the_network_does_not_learn_a_gene_that_one_of_three_patients_has(rng):
    adata = cfs.datasets.simulate(900, 900, 400, n_donors=3, responders=1)
    is_target, genes = ~adata.obs["background"].to_numpy(), pick_genes(adata, 10, rng, 5, 30)
    in_donor = (adata.obs["donor"] == adata.obs["donor"][is_target].iloc[0]).to_numpy()
    plant(adata, in_donor, genes, rng, (8, 12))
    assert not chosen(adata, sample_key="donor", n_genes=10)[genes].any()

    def measure_donor_effect(**options):
        """Return how far the patient's own genes raise the target score of control cells."""
        panel_genes = [*adata.var_names[genes], *adata.var_names[adata.var["planted"]][:2]]
        model = cfs.tl.fit_model(adata, panel_genes, "background", cell_type_key="cell_type", **options)
        assay, is_altered = adata.copy(), ~is_target & (np.arange(adata.n_obs) % 4 == 0)
        plant(assay, is_altered, genes, rng, (8, 12))
        cfs.tl.predict(assay, model)
        scores = assay.obs["cfs_target_score"]
        return scores[is_altered].mean() - scores[~is_target & ~is_altered].mean()

    assert measure_donor_effect(sample_key="donor") < measure_donor_effect() / 2


def test_large_changes_in_some_cells_beat_small_changes_in_abundant_genes(rng):
    adata = cfs.datasets.simulate(1500, 1500, 1500, n_programmes=0, donor_effect=0.03)
    is_target = ~adata.obs["background"].to_numpy()
    specific, abundant = pick_genes(adata, 30, rng, 0.3, 1.5), pick_genes(adata, 20, rng, 15, 200)
    responds = is_target & (rng.random(adata.n_obs) < 0.3)
    add_counts(adata, rng.poisson(np.outer(responds, np.geomspace(0.5, 6, 30))), specific)
    plant(adata, is_target, abundant, rng, (1.25, 1.3))
    assert chosen(adata, sample_key="donor", drop_technical=False)[specific].sum() >= 15


class OperationLog(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.append(operation.overloadpacket.__name__)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("method", ["salient", "gates", "pretrained"])
def test_no_step_reads_from_the_device_or_copies_to_it(small, method):
    def count_transfers(step_count):
        with OperationLog() as log:
            options = {"method": method, "training": cfs.Training(steps=step_count), "device": "cpu", "inplace": False}
            cfs.tl.select_genes(small, "background", sample_key="donor", **options)
        assert log.names.count("_fused_adamw_") >= step_count
        return [log.names.count(name) for name in ("_local_scalar_dense", "nonzero", "lift_fresh", "detach_")]

    assert count_transfers(3) == count_transfers(6)


def test_training_creates_every_tensor_on_its_device(gate_inputs, monkeypatch):
    """On the meta device, a tensor on the host is an error, and so is reading a value before the last step."""
    training_set, training_settings, config, *arguments = gate_inputs
    monkeypatch.setattr(training, "create_generator", lambda *_: torch.Generator())
    steps = []
    # Older releases of torch have no meta kernel for the fused step.
    monkeypatch.setattr(loop, "adamw", lambda _, gradients, *args, **kwargs: steps.append(gradients[0].is_meta))
    trainer = PanelTrainer(training_set, replace(training_settings, steps=2), config, None, torch.device("meta"))
    for train, expected_updates in ((lambda: trainer.train_gates(*arguments), 4), (trainer.train_readout, 6)):
        with pytest.raises(NotImplementedError, match="Cannot copy out of meta tensor"):
            train()
        assert steps == [True] * expected_updates


def test_training_work_does_not_grow_with_the_cells(gate_inputs, monkeypatch):
    shapes, compute_loss = set(), PanelTrainer._compute_loss

    def record_shapes(trainer, features, cells, *rest):
        shapes.add((len(features), len(cells.values)))
        return compute_loss(trainer, features, cells, *rest)

    monkeypatch.setattr(PanelTrainer, "_compute_loss", record_shapes)
    for cell_count in (100, 1500):
        adata = cfs.datasets.simulate(cell_count, cell_count, 200, responders=1)
        cfs.tl.select_genes(adata, "background", sample_key=False, training=cfs.Training(steps=2), device="cpu")
    assert shapes == {(256, ModelConfig().simulated_cell_count)}
