"""The chart behind every plot with a row for each gene: two dots a row, wrapped into blocks for a large panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ._style import BLUE, FONT_SIZE, GREY, LIGHT_GREY, PLAIN, RED, add_legend, dot, prepare, shorten, tidy

ROWS_PER_BLOCK = 50
MAX_BLOCKS = 4
ROW_HEIGHT = 1.35  # in font sizes, as is the next
LETTER_WIDTH = 0.66
ROLE_SHADES = {"included": "#FBF3B9", "context": "#E6E6E6", "filler": "#F8DFD4"}


@dataclass(frozen=True)
class Dots:
    """One value for each gene."""

    label: str
    values: pd.Series
    areas: pd.Series | None = None  # from 0 to 1


def gene_chart(
    ax: Axes | None,
    table: pd.DataFrame,
    filled: Dots,
    hollow: Dots,
    notes: Mapping[str, Sequence[str]],
    xlabel: str,
    extra_legend: Sequence[tuple[Artist, str]] = (),
) -> tuple[Axes, list[Axes]]:
    """Draw the genes of `table`, with columns of `notes` on their right. Return the Axes, and those of its blocks."""
    names, roles = [shorten(name) for name in table["symbol"]], table["role"].to_numpy(str)
    notes = {title: texts for title, texts in notes.items() if any(texts)}
    n_blocks = min(ceil(len(names) / ROWS_PER_BLOCK), MAX_BLOCKS)
    n_rows = ceil(len(names) / n_blocks)
    left = _width(names) + 1
    offsets = np.cumsum([0.5] + [_width([title, *texts]) for title, texts in notes.items()])
    margins = left + offsets[-1]
    block_width = margins * FONT_SIZE / 72 + (5 if n_blocks == 1 else 2.6 if n_blocks == 2 else 1.5)
    ax = prepare(ax, (n_blocks * block_width, 1.3 + max(n_rows * ROW_HEIGHT, 1.8 * min(n_rows, 25)) * FONT_SIZE / 72))

    width, height = np.array(ax.bbox.size) / ax.figure.dpi * 72
    font = min(FONT_SIZE, height / n_rows / 1.05)
    blocks = [ax]
    if n_blocks > 1:
        font = min(font, 0.85 * width / n_blocks / margins)
        if ax.figure.get_layout_engine() is not None:
            width /= 0.85  # the layout will give the unused margins to the frame
        start, span = left * font / width, 1 / n_blocks - margins * font / width
        blocks = [tidy(ax.inset_axes((i / n_blocks + start, 0, span, 1))) for i in range(n_blocks)]
        ax.set_axis_off()

    for i, block in enumerate(blocks):
        rows = slice(i * n_rows, (i + 1) * n_rows)
        _draw_dots(block, filled, hollow, rows, font)
        _shade_roles(block, roles[rows])
        block.set_yticks(range(len(names[rows])), names[rows], fontsize=font, **PLAIN)
        block.set_ylim(n_rows - 0.4, -0.6)
        block.tick_params(axis="y", length=0)
        block.set_xlabel(xlabel, fontsize=font)
        block.tick_params(axis="x", labelsize=font)
        for offset, (title, texts) in zip(offsets * font, notes.items(), strict=False):
            _write_column(block, title, texts[rows], offset, font)
        if i:
            block.sharex(blocks[0])
    blocks[0].autoscale(axis="x")

    shades = [(Patch(color=shade), f"{role} gene") for role, shade in ROLE_SHADES.items() if role in roles]
    entries = [(dot(RED), filled.label), (dot(BLUE, filled=False), hollow.label), *extra_legend, *shades]
    add_legend(
        ax, entries, lift=font + 3, ncols=len(entries) if n_blocks > 1 else ceil(len(entries) / (1 + bool(shades)))
    )
    return ax, blocks


def _width(texts: Sequence[str]) -> float:
    return LETTER_WIDTH * max(map(len, texts)) + 0.5


def dot_area(share: float | np.ndarray, font: float = FONT_SIZE) -> float | np.ndarray:
    """Return a marker's area in square points. The largest fills its row, and the smallest is still seen."""
    return (0.06 + 1.1 * share) * font**2


def _draw_dots(ax: Axes, filled: Dots, hollow: Dots, rows: slice, font: float) -> None:
    ends = [dots.values.to_numpy(float)[rows] for dots in (filled, hollow)]
    y = np.arange(len(ends[0]))
    ax.hlines(y, 0, 1, transform=ax.get_yaxis_transform(), color=LIGHT_GREY, lw=0.4, ls=":", zorder=1)
    ax.hlines(y, *ends, color=GREY, lw=0.8, zorder=2)
    # The hollow dot is the larger, so that both show where they coincide.
    for dots, x, face, edge, share in ((filled, ends[0], RED, "none", 0.3), (hollow, ends[1], "none", BLUE, 0.55)):
        area = dot_area(share if dots.areas is None else dots.areas.to_numpy(float)[rows], font)
        ax.scatter(x, y, s=area, facecolors=face, edgecolors=edge, linewidths=1.1, zorder=3, clip_on=False)


def _shade_roles(ax: Axes, roles: np.ndarray) -> None:
    for role, shade in ROLE_SHADES.items():
        for start, stop in np.flatnonzero(np.diff(roles == role, prepend=False, append=False)).reshape(-1, 2):
            ax.axhspan(start - 0.5, stop - 0.5, color=shade, lw=0, zorder=0)


def _write_column(ax: Axes, title: str, texts: Sequence[str], offset: float, font: float) -> None:
    beside = {"textcoords": "offset points", "fontsize": font, "annotation_clip": False, **PLAIN}
    ax.annotate(title, (1, 1), (offset, 2), xycoords="axes fraction", va="bottom", style="italic", **beside)
    longest = max(texts, key=len)
    for row, text in enumerate(texts):
        if text:
            note = ax.annotate(text, (1, row), (offset, 0), xycoords=ax.get_yaxis_transform(), va="center", **beside)
            note.set_in_layout(text == longest)  # the others need no room, and measuring them is slow
