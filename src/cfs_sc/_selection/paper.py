"""The paper's methods. They differ only in the background representation ``g_z`` and in what trains it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from .._arrays.sparse import take_columns
from .._config import ModelConfig
from .._request.design import Design
from .._settings import Training
from .batches import SparseRows
from .history import History
from .layers import ConcreteGates, create_network, draw_uniform
from .loop import create_generator, train_model


class PaperFit(NamedTuple):
    """The panel's columns in the matrix, the training history, and the background representation."""

    genes: np.ndarray
    history: History
    g_z: nn.Module


def fit_paper(
    method: str,
    values: sp.csr_array,
    design: Design,
    genes: np.ndarray,
    fixed_count: int,
    gene_count: int,
    settings: Training,
    config: ModelConfig,
    rng: np.random.Generator,
    device: torch.device,
) -> PaperFit:
    """Reconstruct `genes` from ``g_z`` and a panel that starts with the first `fixed_count` of them."""
    generator = create_generator(rng, device)
    width, code_size = (
        len(genes),
        min(settings.background_size or min(config.paper_background_size, gene_count), len(genes)),
    )
    target, background = (
        _iterate_batches(
            take_columns(values, genes, design.rows[cells]), design.weights[cells], settings.batch_size, generator
        )
        for cells in (design.is_target, ~design.is_target)
    )

    g_z = (
        create_uniform_gates(code_size, width, settings, generator)
        if method == "gates"
        else create_network([width, config.paper_encoder_width, code_size], generator)
    )
    if method == "pretrained":
        _pretrain_encoder(
            g_z, create_network([code_size, config.paper_encoder_width, width], generator), background, settings
        )
    gates = create_uniform_gates(gene_count - fixed_count, width - fixed_count, settings, generator)
    decoder = create_network([code_size + gene_count, *settings.hidden_widths, width], generator)

    def compute_loss(_: torch.Tensor, temperature: torch.Tensor) -> torch.Tensor:
        x, b = next(target), next(background)
        cells = torch.vstack([x, b])
        code = g_z(cells, temperature) if method == "gates" else g_z(cells)
        if method == "stop_gradient":
            code = torch.vstack([code[: len(x)].detach(), code[len(x) :]])
        measured = gates.gate_trailing_columns(x, temperature)
        # Background cells have no salient variation, so they get zeros in place of the panel.
        reconstructed = decoder(torch.hstack([code, torch.vstack([measured, torch.zeros_like(measured)])]))
        return nn.functional.mse_loss(reconstructed, cells)

    history = train_model(nn.ModuleList([g_z, gates, decoder]), compute_loss, settings, gates)
    return PaperFit(np.concatenate([genes[:fixed_count], genes[fixed_count + gates.select_columns()]]), history, g_z)


def create_uniform_gates(count: int, columns: int, settings: Training, generator: torch.Generator) -> ConcreteGates:
    """Return gates that start with almost no preference among the columns."""
    logits = 0.01 * draw_uniform((count, columns), generator)
    return ConcreteGates(logits, generator, noise_per_cell=settings.noise_per_cell)


def _pretrain_encoder(
    encoder: nn.Module, decoder: nn.Module, background: Iterator[torch.Tensor], settings: Training
) -> None:
    """Train an autoencoder on the background alone, and freeze its encoder."""

    def compute_loss(*_: torch.Tensor) -> torch.Tensor:
        cells = next(background)
        return nn.functional.mse_loss(decoder(encoder(cells)), cells)

    train_model(nn.ModuleList([encoder, decoder]), compute_loss, settings)
    encoder.requires_grad_(False)


def _iterate_batches(
    values: sp.csr_array, weights: np.ndarray, batch_size: int, generator: torch.Generator
) -> Iterator[torch.Tensor]:
    matrix = SparseRows(values, weights, generator.device)
    while True:
        yield matrix.densify_rows(matrix.sample_rows(batch_size, generator))
