"""One module per family: its generators, algorithms and metrics by name."""

# Addresses, so that a study imports only its own family.
TASKS = {
    name: f"{__name__}.{name}:TASK"
    for name in ("states", "risk", "graphs", "regression", "similarity")
}
