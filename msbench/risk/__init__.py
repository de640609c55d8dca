"""Forecasts of volatility and covariance. Names load on first use, as states need only GARCH."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
