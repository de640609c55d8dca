"""Numerical building blocks that several families share."""
