"""The network's input and output. These functions take numpy arrays in prediction, and torch tensors in training."""

from typing import Any, NamedTuple

type Array = Any


class CountTransform(NamedTuple):
    """Turns counts, in units of the assay's mean count, into features. `ModelConfig` explains each field."""

    depth_exponent: float
    min_depth: float
    scale: float

    def normalize_counts(self, counts: Array, depths: Array | None = None) -> Array:
        """Divide each cell by a power of its depth, which is by default its mean over all columns."""
        depths = counts.mean(1) if depths is None else depths
        return counts * (self.scale * (depths + self.min_depth) ** -self.depth_exponent)[:, None]


class Outputs(NamedTuple):
    """A value for each output head: its width, its weight in the loss, or its columns of the last layer."""

    state: Any
    condition: Any
    program: Any
    subtype: Any
