from .volatility import GJR as GJR
