"""Contrastive gene panel selection for Scanpy and AnnData."""

from importlib.metadata import version

import lazy_loader

# Each name in __init__.pyi is imported on first use: a call waits only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("cfs-sc")
