"""Where the gates are trained."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .._messages import log_warning
from .._wording import arg


def resolve_device(name: str) -> torch.device:
    """Turn ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` into a device that works."""
    # Unlike `is_available`, this also counts a card whose driver is too old, so that the user hears of it.
    gpu_count = torch.cuda.device_count()
    if name == "auto":
        for gpu in ["cuda", *(f"cuda:{number}" for number in range(gpu_count))] if gpu_count else []:
            if not (error := _probe_device(gpu)):
                return torch.device(gpu)
        if gpu_count:
            log_warning(
                f"Using the CPU, as torch {torch.__version__} cannot run on this machine's GPU ({error}). Install a "
                f"build of torch that supports the card and its driver, or pass {arg('device', 'cpu')}."
            )
        return torch.device("cpu")
    kind, _, index = name.partition(":")
    if kind == "cuda" and int(index or 0) >= gpu_count:
        raise ValueError(
            f"{arg('device', name)} was asked for, but torch {torch.__version__} finds {gpu_count} CUDA devices. "
            f"Use {arg('device', 'cpu')}, or install a CUDA build of torch on a machine with a GPU."
        )
    if kind == "cuda" and (error := _probe_device(name)):
        raise ValueError(
            f"{arg('device', name)} was asked for, but torch {torch.__version__} cannot run on it ({error}). "
            f"Use {arg('device', 'cpu')}, or install a build of torch that supports this card."
        )
    return torch.device(name)


def _probe_device(name: str) -> str:
    """Try a small operation, and say why it failed. torch lists cards for which it has no kernels."""
    try:
        with warnings.catch_warnings(action="ignore"):
            square = torch.ones((2, 2), device=name)
            (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).partition("\n")[0] or type(error).__name__
    return ""


def copy_to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy integers as int64, which torch indexes with, and all other values as float32."""
    dtype = np.int64 if np.issubdtype(array.dtype, np.integer) else np.float32
    return torch.from_numpy(np.array(array, dtype, order="C")).to(device)


@contextmanager
def limit_threads() -> Iterator[None]:
    """Run tiny steps on one thread. More gain nothing there, and stall on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
