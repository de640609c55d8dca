def note(model, code):
    """Return the fitted model's one note with this code."""
    [found] = [each for each in model.notes_ if getattr(each, "code", None) == code]
    return found
