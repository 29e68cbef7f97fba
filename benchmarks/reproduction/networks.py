"""The trained baselines and read-outs, on the package's own layers and training loop."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import nn

from cfs_sc._selection import layers
from cfs_sc._selection.loop import create_generator, train_model
from cfs_sc._selection.paper import create_uniform_gates
from cfs_sc._settings import Training

from .filters import largest

HOST = torch.device("cpu")

GATE_NOISE = 0.5
# At a tenth over the budget, a gate costs as much as a perfectly smooth feature gains.
BUDGET_WEIGHT = 5
# The kernel's bandwidth is this multiple of the typical squared distance to the second neighbour.
BANDWIDTH_FACTOR, BANDWIDTH_NEIGHBOUR = 5, 2


def concrete_autoencoder(target: np.ndarray, k: int, settings: Training, rng: np.random.Generator) -> np.ndarray:
    """Balin et al. 2019: reconstruct the target from `k` gated features."""
    return _gated_network(target, target, np.ones(len(target)), nn.functional.mse_loss, k, settings, rng)


def supervised_concrete(
    target: np.ndarray, background: np.ndarray, k: int, settings: Training, rng: np.random.Generator
) -> np.ndarray:
    """Tell target from background by `k` gated features, in minibatches that hold as many of each."""
    sizes = [len(target), len(background)]
    is_target, weights = np.repeat(np.float32([[1], [0]]), sizes, axis=0), 1 / np.repeat(sizes, sizes)
    loss = nn.functional.binary_cross_entropy_with_logits
    return _gated_network(np.vstack([target, background]), is_target, weights, loss, k, settings, rng)


def gated_laplacian(target: np.ndarray, k: int, settings: Training, rng: np.random.Generator) -> np.ndarray:
    """Lindenbaum et al. 2020: open the gates of features that are smooth on the graph of the gated data.

    The paper tunes the penalty by hand until `k` gates stay open. Here it grows with the excess over a budget of open
    gates, which shrinks to `k`.
    """
    generator = create_generator(rng, HOST)
    standardised = (target - target.mean(axis=0)) / (target.std(axis=0) + 1e-12)
    batches = _minibatches(np.ones(len(target)), settings, rng, standardised)
    openness = nn.Parameter(torch.full((target.shape[1],), 0.5))

    def n_open() -> torch.Tensor:
        return torch.special.ndtr(openness / GATE_NOISE).sum()

    budgets = iter(np.geomspace(n_open().item(), k / 2, settings.steps).clip(k).tolist())

    def compute_loss(*_: torch.Tensor) -> torch.Tensor:
        gated = next(batches)[0] * (openness + GATE_NOISE * torch.randn(len(openness), generator=generator)).clamp(0, 1)
        norms = gated.square().sum(dim=1)
        distances = norms[:, None] + norms - 2 * gated @ gated.T
        typical = distances.detach().kthvalue(BANDWIDTH_NEIGHBOUR + 1).values.median()
        walk = torch.softmax(-distances / (BANDWIDTH_FACTOR * typical + 1e-8), dim=1)
        smoothness, budget = (walk @ walk @ gated * gated).sum() / len(gated), next(budgets)
        return BUDGET_WEIGHT * (n_open() - budget) ** 2 / budget - smoothness

    # The loop's gate rate is for concrete layers, and these gates would barely move at the networks' rate.
    train_model(nn.ParameterList([openness]), compute_loss, Training.paper(steps=settings.steps, learning_rate=0.01))
    return largest(openness.detach().numpy(), k)


def reconstruction_error(
    inputs: np.ndarray, outputs: np.ndarray, rows: tuple[np.ndarray, np.ndarray], steps: int, rng: np.random.Generator
) -> float:
    """Fit Appendix C's perceptron on the first rows, and return its mean squared error on the others."""
    settings, (training, test) = Training.paper(steps=steps), rows
    # A learnt code has any scale and offset, which would otherwise decide how far a short training gets.
    inputs = (inputs - inputs[training].mean(axis=0)) / (inputs[training].std(axis=0) + 1e-6)
    outputs = outputs - outputs[training].mean(axis=0)
    network = layers.create_network(
        [inputs.shape[1], *settings.hidden_widths, outputs.shape[1]], create_generator(rng, HOST)
    )
    batches = _minibatches(np.ones(len(training)), settings, rng, inputs[training], outputs[training])

    def compute_loss(*_: torch.Tensor) -> torch.Tensor:
        x, y = next(batches)
        return nn.functional.mse_loss(network(x), y)

    train_model(network, compute_loss, settings)
    with torch.no_grad():
        return float(np.square(network(torch.from_numpy(inputs[test])).numpy() - outputs[test]).mean())


def _gated_network(
    inputs: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    k: int,
    settings: Training,
    rng: np.random.Generator,
) -> np.ndarray:
    generator = create_generator(rng, HOST)
    gates = create_uniform_gates(k, inputs.shape[1], settings, generator)
    network = layers.create_network([k, *settings.hidden_widths, outputs.shape[1]], generator)
    batches = _minibatches(weights, settings, rng, inputs, outputs)

    def compute_loss(_: torch.Tensor, temperature: torch.Tensor) -> torch.Tensor:
        x, y = next(batches)
        return loss(network(gates(x, temperature)), y)

    train_model(nn.ModuleList([gates, network]), compute_loss, settings, gates)
    return gates.select_columns()


def _minibatches(
    weights: np.ndarray, settings: Training, rng: np.random.Generator, *arrays: np.ndarray
) -> Iterator[list[torch.Tensor]]:
    tensors = [torch.from_numpy(array) for array in arrays]
    return ([tensor[rows] for tensor in tensors] for rows in row_batches(weights, settings.batch_size, rng, HOST))


def row_batches(
    weights: np.ndarray, size: int, rng: np.random.Generator, device: torch.device
) -> Iterator[torch.Tensor]:
    """Draw minibatches of row numbers by weight, without end."""
    while True:
        yield from torch.from_numpy(rng.choice(len(weights), (256, size), p=weights / weights.sum())).to(device)
