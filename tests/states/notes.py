def note(model, code):
    """Return the fitted model's one note with this code."""
    [found] = [each for each in model.notes_ if each.code == code]
    return found
