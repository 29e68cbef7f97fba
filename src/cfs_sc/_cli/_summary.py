"""A panel as it is printed in a terminal."""

import numpy as np
import pandas as pd

SHOWN = 20


def panel_text(panel: pd.DataFrame, **more: np.ndarray) -> str:
    """Lay out the panel's first genes, with any `more` columns."""
    table = panel[["rank", "symbol"]].assign(**more, reason=panel["reason"].to_numpy()).head(SHOWN).astype(str)
    rows = [table.columns.tolist(), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join(lines + [f"... and {len(panel) - SHOWN} more"] * (len(panel) > SHOWN))
