"""The one training loop. Its schedules and records stay on the device, so that no step waits for the host."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.optim.adamw import adamw

from .._messages import progress
from .._settings import Training
from .device import copy_to_device
from .history import HISTORY_COLUMNS, History
from .layers import Gates

STOP_CHECK_STEPS = 50
GRAPH_WARMUP_STEPS = 3


def create_generator(rng: np.random.Generator, device: torch.device) -> torch.Generator:
    """Seed a private torch generator."""
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def train_model(
    model: nn.Module,
    compute_loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    settings: Training,
    gates: Gates | None = None,
    *,
    weight_decay: float = 0.0,
    decay_rate: bool = False,
    is_static: bool = False,
) -> History:
    """Minimize ``compute_loss(step, temperature)``, whose arguments are tensors, and record every step.

    `decay_rate` lowers the networks' learning rate to zero over the second half. `is_static` states that the loss
    draws no random numbers and keeps no state on the host, so that CUDA can replay each step as one graph.
    """
    all_gates = [module for module in model.modules() if isinstance(module, Gates)]
    weights = [p for p in model.parameters() if p.requires_grad and all(p is not g.logits for g in all_gates)]
    device = weights[0].device
    temperatures = np.geomspace(settings.start_temperature, settings.end_temperature, settings.steps)
    rates = np.full(settings.steps, float(settings.learning_rate))
    if decay_rate:
        rates *= np.minimum(np.linspace(2, 0, settings.steps, endpoint=False), 1)
    schedule = copy_to_device(np.column_stack([temperatures, rates]), device)
    optimizer = _AdamW(weights, weight_decay=weight_decay)
    gate_optimizers = [_AdamW([module.logits], epsilon=module.adam_epsilon) for module in all_gates]
    # One block: a small tensor kept from each step would pin the freed heap around it, and memory would grow.
    records, step = schedule.new_zeros((settings.steps, 2)), torch.zeros(1, dtype=torch.int64, device=device)
    no_sharpness = schedule.new_full((), torch.nan)

    def run_step() -> None:
        temperature, rate = schedule.index_select(0, step)[0]
        with torch.enable_grad():
            loss = compute_loss(step, temperature)
            loss.backward()
        optimizer.update_parameters(rate)
        for gate_optimizer in gate_optimizers:
            gate_optimizer.update_parameters(settings.gate_learning_rate)
        sharpness = no_sharpness if gates is None else gates.sharpness
        records.index_copy_(0, step, torch.stack([loss.detach(), sharpness])[None])
        step.add_(1)

    steps = _replay_steps(run_step, device) if is_static and device.type == "cuda" else _repeat_steps(run_step)
    limit = settings.stop_sharpness
    with _flush_denormals():
        for count, _ in zip(progress(range(1, settings.steps + 1), "Training"), steps, strict=False):
            if limit and count % STOP_CHECK_STEPS == 0 and records[count - STOP_CHECK_STEPS : count, 1].mean() > limit:
                break
    losses, sharpness = records[:count].T.cpu().numpy().copy()
    return dict(zip(HISTORY_COLUMNS, (losses, temperatures[:count], sharpness), strict=True))


def _repeat_steps(run_step: Callable[[], None]) -> Iterator[None]:
    while True:
        run_step()
        yield


def _replay_steps(run_step: Callable[[], None], device: torch.device) -> Iterator[None]:
    """Capture a step as a CUDA graph. Launching its many small kernels one by one takes longer than running them."""
    main_stream, side_stream = torch.cuda.current_stream(device), torch.cuda.Stream(device)
    graph = torch.cuda.CUDAGraph()
    for _ in range(GRAPH_WARMUP_STEPS):
        # Libraries allocate their workspaces on first use, which must precede the capture, on the same stream.
        side_stream.wait_stream(main_stream)
        with torch.cuda.stream(side_stream):
            run_step()
        main_stream.wait_stream(side_stream)
        yield
    with torch.cuda.device(device), torch.cuda.graph(graph, stream=side_stream):
        run_step()
    while True:
        with torch.cuda.device(device):
            graph.replay()
        yield


@contextmanager
def _flush_denormals() -> Iterator[None]:
    """Sharp gates and idle units underflow, and denormal floats are very slow on some CPUs."""
    was_flushing = bool(torch.tensor(1e-40, dtype=torch.float32) == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


class _AdamW:
    """The fused step of `torch.optim`. Its optimizer classes import the compiler: 1.4 s, for 0.3 s of training."""

    def __init__(self, parameters: list[nn.Parameter], *, weight_decay: float = 0.0, epsilon: float = 1e-8) -> None:
        self.parameters: list = parameters
        self.means, self.squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
        self.counts = [p.new_zeros(()) for p in parameters]
        self.options: dict = {"beta1": 0.9, "beta2": 0.999, "eps": epsilon, "weight_decay": weight_decay}

    @torch.no_grad()
    def update_parameters(self, rate: float | torch.Tensor) -> None:
        state: tuple = (self.parameters, [p.grad for p in self.parameters], self.means, self.squares, [], self.counts)
        adamw(*state, fused=True, lr=rate, amsgrad=False, maximize=False, **self.options)  # type: ignore[misc]
        for parameter in self.parameters:
            parameter.grad = None
