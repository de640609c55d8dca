"""When the market changes."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a worker loads only the methods it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
