"""Sphinx's settings. Build the manual with `sphinx-build -W docs build/docs`."""

import inspect
import shutil
from pathlib import Path

import fastvfa

project = "fastvfa"
release = fastvfa.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]

html_show_copyright = False
html_theme_options = {"page_width": "1200px", "sidebar_width": "260px"}
myst_heading_anchors = 3
toc_object_entries = False

# A name in single backticks links to its entry if it has one.
default_role = "py:obj"

autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # The docstrings give the types in words.
numpydoc_show_class_members = False

# Autosummary writes a page for each name here, and would keep that of a name which has gone.
shutil.rmtree(Path(__file__).parent / "generated", ignore_errors=True)


def skip_member(app, what, name, member, skip, options):
    """List only the methods and properties that fastvfa defines, whichever class has them."""
    definition = member.fget if isinstance(member, property) else member
    owner = getattr(definition, "__objclass__", definition)
    is_ours = (getattr(owner, "__module__", None) or "").startswith("fastvfa")
    is_public = not name.startswith("_") or name == "__call__"
    return not (is_ours and is_public and callable(definition) and not inspect.isclass(definition))


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
