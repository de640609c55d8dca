"""Sphinx settings. Build the site with `sphinx-build -W docs site`."""

import msbench

project = "msbench"
release = msbench.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

myst_heading_anchors = 3  # GitHub's anchors, so that one link works in both places
smartquotes = False  # It would turn an option's two hyphens into a dash.

html_theme = "furo"
html_title = f"msbench {release}"
html_show_copyright = False
html_copy_source = False
