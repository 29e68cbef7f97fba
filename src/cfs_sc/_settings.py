"""The checked settings of a selection."""

import re
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Literal, Self, get_args

from ._config import MIN_CELL_COUNT, ModelConfig, get_config
from ._messages import listing
from ._wording import arg

Method = Literal["salient", "pretrained", "gates", "joint", "stop_gradient"]
METHODS: tuple[str, ...] = get_args(Method)
MAX_CELLS = 12_000
MAX_GENE_COUNT = 2000


def check_integer(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{arg(name)} must be a whole number of at least {least}, not {value!r}.")


def check_method(method: str) -> None:
    """Refuse an unknown method."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {listing(METHODS)}, not {method!r}.")


def check_number(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Refuse anything but a number from `low` to `high`."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{arg(name)} must be a number from {low:g} to {high:g}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Training:
    """Model and training settings. A setting that is not given follows the method: see :meth:`for_method`.

    Parameters
    ----------
    steps
        Optimiser steps. With ``"salient"``, 0 gives the greedy search's panel, and no model.
    batch_size
        Cells in a step. The paper's methods take as many from each group.
    learning_rate, gate_learning_rate
        Adam's rates for the networks and for the gates' logits.
    start_temperature, end_temperature
        The ends of the gates' exponential schedule.
    hidden_width, hidden_layers
        The size of the network that reads the panel.
    n_candidates
        Genes that the gates choose among, at least twice the panel. `None`: no limit.
    background_size
        The paper's k', the size of the background representation. `None`: 20, or the panel's size if that is less.
    noise_per_cell
        Draw the gates' noise for each cell instead of once a step. ``"salient"`` always does.
    stop_sharpness
        Stop once the gates' sharpness, which is 1 when all have settled, exceeds this.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> cfs.Training.for_method("gates", steps=3000).hidden_width
    512
    """

    steps: int = 300
    batch_size: int = 256
    learning_rate: float = 0.01
    gate_learning_rate: float = 0.5
    start_temperature: float = 3.0
    end_temperature: float = 1.0
    hidden_width: int = 64
    hidden_layers: int = 1
    n_candidates: int | None = 100
    background_size: int | None = None
    noise_per_cell: bool = False
    stop_sharpness: float | None = None

    def __new__(cls, **given: object) -> Self:
        """Remember which settings were given. Until a method is known, the others read as those of ``"salient"``."""
        self = super().__new__(cls)
        object.__setattr__(self, "_given", tuple(given))
        return self

    def _completed(self, method: str) -> Self:
        return self.for_method(method, **{name: getattr(self, name) for name in vars(self)["_given"]})

    def __post_init__(self) -> None:
        check_integer("steps", self.steps, 0)
        for name in ("batch_size", "hidden_width", "hidden_layers"):
            check_integer(name, getattr(self, name), 1)
        for name in ("learning_rate", "gate_learning_rate", "start_temperature", "end_temperature"):
            check_number(name, getattr(self, name), 1e-9, 1e3)
        for name in ("n_candidates", "background_size"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if self.stop_sharpness is not None:
            check_number("stop_sharpness", self.stop_sharpness, 0, 1)

    @property
    def hidden_widths(self) -> list[int]:
        """The width of each hidden layer."""
        return [self.hidden_width] * self.hidden_layers

    @classmethod
    def paper(cls, **changes: object) -> Self:
        """Return the paper's literal recipe, with any `changes`. It takes hours on all genes.

        Examples
        --------
        >>> import cfs_sc as cfs
        >>> cfs.Training.paper(hidden_layers=1).hidden_widths
        [512]
        """
        literal = cls(
            steps=8000,
            batch_size=128,
            learning_rate=0.001,
            gate_learning_rate=0.001,
            start_temperature=10.0,
            end_temperature=0.1,
            hidden_width=512,
            hidden_layers=2,
            n_candidates=None,
            noise_per_cell=True,
            stop_sharpness=0.99,
        )
        return replace(literal, **changes)  # type: ignore[arg-type]

    @classmethod
    def for_method(cls, method: str, **changes: object) -> Self:
        """Return the settings that `method` uses by default, with any `changes`.

        Examples
        --------
        >>> import cfs_sc as cfs
        >>> cfs.Training.for_method("salient") == cfs.Training()
        True
        """
        check_method(method)
        quick = {"steps": 800, "gate_learning_rate": 0.1, "n_candidates": 100, "noise_per_cell": False}
        return replace(cls(), **changes) if method == "salient" else cls.paper(**quick | changes)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a selection needs to know besides the data. `select_genes` documents each field but `config`."""

    n_genes: int
    method: str
    normalize: bool | Literal["auto"]
    max_cells: int
    training: Training
    device: str
    seed: int
    n_context: int | None = None
    min_detection: float | None = None
    max_mean: float | None = None
    max_abundance: float | None = None
    config: ModelConfig = field(default_factory=get_config)

    def __post_init__(self) -> None:
        check_integer("n_genes", self.n_genes, 1)
        if self.n_genes > MAX_GENE_COUNT:
            raise ValueError(
                f"{arg('n_genes', self.n_genes)}, but the largest panel is {MAX_GENE_COUNT:,}. "
                f"Pass genes that you have as {arg('base', ...)}."
            )
        check_integer("max_cells", self.max_cells, 10 * MIN_CELL_COUNT)
        check_method(self.method)
        if not re.fullmatch(r"auto|(cpu|cuda)(:\d+)?", self.device):
            raise ValueError(f"{arg('device')} must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {self.device!r}.")
        if self.normalize not in (True, False, "auto"):
            raise ValueError(f"normalize must be 'auto', True or False, not {self.normalize!r}.")
        if not isinstance(self.training, Training):
            raise TypeError(f"training must be a cfs.Training, not {type(self.training).__name__}.")
        object.__setattr__(self, "training", self.training._completed(self.method))
        if self.n_context is not None:
            check_integer("n_context", self.n_context, 0)
            if self.n_context and self.method != "salient":
                raise ValueError(
                    f"{arg('method', self.method)} fills every slot with its gates. Leave {arg('n_context')} out."
                )
        if self.method != "salient" and not self.training.steps:
            raise ValueError(f"{arg('method', self.method)} has no closed form, so it needs a training step or more.")
        if self.min_detection is not None:
            check_number("min_detection", self.min_detection, 0, 1)
        if self.max_mean is not None:
            check_number("max_mean", self.max_mean, 0)
        if self.max_abundance is not None:
            check_number("max_abundance", self.max_abundance, 0, 10_000)
            if not self.normalize:
                raise ValueError(
                    f"{arg('max_abundance')} is in counts per 10,000, which {arg('normalize', False)} does not give. "
                    f"Use {arg('max_mean')}."
                )
