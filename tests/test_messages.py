import io
import sys

import pytest
import scanpy as sc

from cfs_sc import _messages


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("kind", "level", "shown"),
    [
        (io.StringIO, "info", False),
        (Terminal, "warning", True),
        (Notebook, "warning", True),
        (Terminal, "error", False),
        (Notebook, "error", False),
    ],
)
def test_bars_are_drawn_only_where_someone_watches(monkeypatch, log, kind, level, shown):
    sc.settings.verbosity = level
    monkeypatch.setattr(_messages, "BAR_DELAY", 0)
    monkeypatch.setattr(sys, "stderr", stream := kind())
    assert list(_messages.progress(range(3), "Counting")) == [0, 1, 2]
    assert ("Counting" in stream.getvalue()) == shown
