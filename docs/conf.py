"""Sphinx's settings for `make site`."""

project = "lucflow"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
default_role = "code"
autodoc_member_order = "bysource"
html_theme = "furo"
html_title = "lucflow"
html_show_copyright = False
