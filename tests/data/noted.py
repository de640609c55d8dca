"""Looks notes up by their codes."""

import logging


def by_code(notes):
    return {note.code: note for note in notes}


def logged_warnings(caplog):
    return [record.code for record in caplog.records if record.levelno == logging.WARNING]
