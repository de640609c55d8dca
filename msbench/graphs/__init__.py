"""Which assets move together. Names load on first use, since ICC needs only LoGo."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
