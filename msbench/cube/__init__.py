"""The stored format of results."""
