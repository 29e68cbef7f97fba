"""What all plots share: colours, figures, and text that is drawn as written."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
BLUE, RED, GREEN = PALETTE[:3]
GREY, LIGHT_GREY = "#555555", "#BBBBBB"
FONT_SIZE = 9
# Names come from the user's data, where "$" does not open a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class FittedFigure(Figure):
    """A figure that takes the size its first plot asks for. Any other keeps the size that its owner gave it."""

    fitted = False


def prepare(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return the Axes to draw on: the caller's, or those of a new pyplot figure of `size` inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(FigureClass=FittedFigure).add_subplot()
    if isinstance(ax.figure, FittedFigure) and not ax.figure.fitted:
        ax.figure.fitted = True
        ax.figure.set_size_inches(size)
        ax.figure.set_layout_engine("constrained")
    return tidy(ax)


def tidy(ax: Axes) -> Axes:
    """Drop the box, and the grid that scanpy's figure settings turn on."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)
    ax.tick_params(labelsize=FONT_SIZE)
    return ax


def shorten(name: object, most: int = 24) -> str:
    """Fit a name on one line, keeping both of its ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most - 7]}…{text[-6:]}"


def percent(share: float, _position: float | None = None) -> str:
    """Label a tick with no more digits than it needs."""
    return f"{100 * share:.3g}%"


def dot(color: str, *, filled: bool = True, marker: str = "o", size: float = 6) -> Line2D:
    """Make a legend's sample of a marker."""
    return Line2D([], [], ls="", marker=marker, ms=size, color=color, mfc=color if filled else "none")


def add_legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], *, lift: float = 0, title: str = "", **options: Any
) -> None:
    """Add a legend, by default in a row `lift` points above the Axes."""
    above: dict[str, Any] = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "bbox_transform": ax.transAxes + ScaledTranslation(0, lift / 72, ax.figure.dpi_scale_trans),
        "ncols": len(entries),
    }
    style = {"frameon": False, "fontsize": FONT_SIZE, "handletextpad": 0.4, "columnspacing": 1.2, "borderpad": 0}
    options = above | style | options
    # The labels are set afterwards, as matplotlib before 3.10 drops those that start with an underscore.
    legend = ax.legend([handle for handle, _ in entries], ["x"] * len(entries), **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)
    legend.set_title(title)
    legend.get_title().set(size=FONT_SIZE, **PLAIN)
