"""Files from and for a vendor or a collaborator. A failed write leaves no partial file, and keeps an existing one."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
