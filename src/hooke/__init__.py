"""Weight regularisation, with the strength chosen by validation."""

import lazy_loader

__version__ = "0.2.0"

# Names load on first use, so that a command imports only the libraries that it needs.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `from hooke import *` must work without the optional PyTorch.
__all__ = [name for name in _names if name not in ("experiments", "torch")]
