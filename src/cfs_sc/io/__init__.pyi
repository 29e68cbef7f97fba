from ._genes import read_genes
from ._model import read_model, write_model
from ._report import write_report
from ._tables import write_effects, write_panel
from ._xenium import write_xenium, write_xenium_reference

__all__ = [
    "read_genes",
    "read_model",
    "write_effects",
    "write_model",
    "write_panel",
    "write_report",
    "write_xenium",
    "write_xenium_reference",
]
