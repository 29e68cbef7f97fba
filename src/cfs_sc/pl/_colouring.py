"""Draw cells in the colour of a label or a number, so that the colour alone is never the only cue."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.markers import MarkerStyle
from matplotlib.patheffects import withStroke

from .._request.columns import is_missing
from ._style import FONT_SIZE, LIGHT_GREY, PALETTE, PLAIN, add_legend, dot, shorten

MARKERS = "o^sD"
MAX_LABELS = len(PALETTE) * len(MARKERS)
LEGEND_ROWS = 24


def colour_cells(
    frame: Axes,
    sides: Sequence[Axes],
    layouts: Sequence[np.ndarray],
    labels: pd.Series,
    title: str | None,
    rng: np.random.Generator,
) -> None:
    """Draw each layout of the same cells on its side, and one key to the right of `frame`."""
    # In the order of the rows, the last group would hide the others.
    order = rng.permutation(len(labels))
    labels, layouts = labels.iloc[order], [layout[order] for layout in layouts]
    style = {"s": float(np.clip(16_000 / len(labels), 2, 20)), "linewidths": 0, "rasterized": True}
    title = shorten(title or "")
    if labels.dtype.kind == "f" or (labels.dtype.kind in "iu" and labels.nunique() > MAX_LABELS):
        _by_number(frame, sides, layouts, labels.to_numpy(float, na_value=np.nan), title, style)
    else:
        _by_label(frame, sides, layouts, labels, title, style)


def _by_number(
    frame: Axes, sides: Sequence[Axes], layouts: Sequence[np.ndarray], values: np.ndarray, title: str, style: dict
) -> None:
    for side, (x, y) in zip(sides, map(np.transpose, layouts), strict=True):
        points = side.scatter(x, y, c=values, cmap="viridis", plotnonfinite=True, **style)
        points.set_cmap(points.get_cmap().with_extremes(bad=LIGHT_GREY))
    bar = frame.figure.colorbar(points, cax=frame.inset_axes((1.02, 0.15, 0.015, 0.7)))
    bar.set_label(title, fontsize=FONT_SIZE, **PLAIN)
    bar.ax.tick_params(labelsize=FONT_SIZE)


def _by_label(
    frame: Axes, sides: Sequence[Axes], layouts: Sequence[np.ndarray], labels: pd.Series, title: str, style: dict
) -> None:
    groups = labels.astype("category")
    sizes = groups.value_counts(sort=False)
    sizes = sizes[(sizes > 0).to_numpy() & [not is_missing(name) for name in sizes.index]]
    names = sizes.index[sizes.rank(method="first", ascending=False) <= MAX_LABELS].tolist()
    codes = groups.cat.set_categories(names).cat.codes.to_numpy()
    # The last entry of each is for code -1: cells with no label, or with one too rare to be listed.
    colours = np.array([PALETTE[i % len(PALETTE)] for i in range(len(names))] + [LIGHT_GREY])
    markers = [MARKERS[i // len(PALETTE)] for i in range(len(names))] + ["o"]
    shapes = [shape.get_path().transformed(shape.get_transform()) for shape in map(MarkerStyle, markers)]
    numbered = len(names) > len(PALETTE)

    for side, layout in zip(sides, layouts, strict=True):
        points = side.scatter(layout[:, 0], layout[:, 1], c=colours[codes], alpha=0.8, **style)
        points.set_paths([shapes[code] for code in codes])
        for code in range(len(names) if numbered else 0):
            x, y = np.median(layout[codes == code], axis=0)
            halo = [withStroke(linewidth=2.5, foreground="white")]
            side.text(x, y, str(code + 1), ha="center", va="center", size=FONT_SIZE, weight="bold", path_effects=halo)

    texts = [f"{i}  " * numbered + shorten(name) for i, name in enumerate(names, 1)]
    if (codes < 0).any():
        texts.append("other or missing" if len(sizes) > len(names) else "missing")
    entries = [
        (dot(colour, marker=marker), text) for colour, marker, text in zip(colours, markers, texts, strict=False)
    ]
    place: dict = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": 1 + len(entries) // LEGEND_ROWS}
    add_legend(frame, entries, title=title, labelspacing=0.3, **place)
