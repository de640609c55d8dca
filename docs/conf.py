"""Sphinx settings. Build the site with `sphinx-build -W docs site`."""

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.util.inspect import signature, stringify_signature

import msbench

project = "msbench"
release = msbench.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3  # GitHub's anchors, so that one link works in both places
smartquotes_action = "D"  # Only dashes: quoted values in docstrings must stay typeable.

default_role = "literal"  # Docstrings put code in single backticks.
toc_object_entries_show_parents = "hide"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # Docstrings give the types, with their shapes.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"msbench {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
html_math_renderer = "mathml"  # Browsers draw it themselves, where MathJax needs the network.


def write_mathml(translator, node):
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    translator.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def skip_foreign(app, what, name, member, skip, options):
    """Leave out what a class inherits from scikit-learn or Python."""
    function = getattr(member, "fget", member)
    is_ours = str(getattr(function, "__module__", "")).startswith("msbench")
    return None if is_ours else True


def constructor_signature(app, what, name, cls, options, shown, returns):
    """Show the parameters of `__init__` where Sphinx took those of a catch-all `__new__`."""
    if what != "class" or shown != "(*args, **kwargs)":
        return None
    if cls.__init__ is object.__init__:
        return "", None
    parameters = signature(cls.__init__, bound_method=True)
    return stringify_signature(parameters, show_annotation=False), None


def setup(app):
    app.connect("autodoc-process-signature", constructor_signature)
    app.connect("autodoc-skip-member", skip_foreign)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
