"""Computes the tables of docs/results.md and the README's figure."""
