"""Checks the docstrings of everything that the API reference, docs/reference/api, shows."""

import inspect
import pkgutil
import re

import pytest

from tests.doc_pages import ROOT

DIRECTIVE = re.compile(r"^\.\. auto(\w+):: ([\w.]+)(\(\))?\n(?: +:members:(.*)\n)?", re.MULTILINE)


def shown():
    """Each callable by name, and whether the reference shows its signature."""
    for page in sorted((ROOT / "docs/reference/api").glob("*.rst")):
        for found in DIRECTIVE.finditer(page.read_text("utf-8")):
            kind, name, no_signature, members = found.groups()
            thing = pkgutil.resolve_name(name)
            yield name, thing, not no_signature and kind != "exception"
            if members is not None:
                for member in re.findall(r"\w+", members) or documented_methods(thing):
                    yield f"{name}.{member}", getattr(thing, member), True


def documented_methods(cls):
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        ours = str(getattr(method, "__module__", "")).startswith("msbench")
        if ours and name[0] != "_" and callable(method) and inspect.getdoc(method):
            yield name


def undescribed(thing):
    """The parameters with no entry of their own, and no mention in backticks."""
    text = inspect.getdoc(thing)
    # A record's fields are its parameters, so it may describe them as attributes.
    headings = "Parameters|Attributes" if hasattr(thing, "__match_args__") else "Parameters"
    sections = re.findall(rf"^(?:{headings})\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", text, re.M | re.S)
    entries = re.findall(r"^([\w*][\w*, ]*?)(?: :.*)?$", "\n".join(sections), re.M)
    named = re.findall(r"\w+", " ".join(entries)) + re.findall(r"`(\w+)`", text)
    parameters = inspect.signature(thing).parameters.values()
    # scikit-learn's conventions give unsupervised estimators a `y` that they ignore.
    used = {each.name for each in parameters if (each.name, each.default) != ("y", None)}
    return used - {"self", *named}


def test_docstrings_describe_every_parameter():
    faults = []
    for name, thing, has_signature in shown():
        if not inspect.getdoc(thing):
            faults.append(f"{name} has no docstring")
        elif private := re.findall(r"(?<![\w*)\]}])_[a-zA-Z]\w*", inspect.getdoc(thing)):
            faults.append(f"{name} shows the private {private}")
        elif has_signature and (missing := undescribed(thing)):
            faults.append(f"{name} does not describe {sorted(missing)}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "package", ["", ".analysis", ".states", ".risk", ".graphs", ".regression", ".similarity"]
)
def test_the_reference_shows_what_a_package_exports(package):
    module = pkgutil.resolve_name("msbench" + package)
    things = [thing for _, thing, _ in shown()]
    exported = {name: getattr(module, name) for name in module.__all__}
    assert [name for name, each in exported.items() if callable(each) and each not in things] == []


@pytest.mark.parametrize(
    ("docstring", "missing"),
    [
        ("Add a and b.", {"a", "b"}),
        ("Add one to `a`.", {"b"}),
        ("Add.\n\nParameters\n----------\na, b : int\n    The terms.", set()),
        ("Add.\n\nParameters\n----------\na : int\n    b\n\nReturns\n-------\nb : int", {"b"}),
    ],
)
def test_an_undescribed_parameter_is_found(docstring, missing):
    def add(a, b): ...

    add.__doc__ = docstring
    assert undescribed(add) == missing
