"""The manual as a site: `sphinx-build -W docs build/manual`."""

import re
import subprocess
import sys
from importlib.metadata import version as version_of
from pathlib import Path

project, release = "refsdal", version_of("refsdal")
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme, html_title, html_show_copyright = "furo", f"refsdal {release}", False
myst_heading_anchors = 3
default_role, smartquotes = "code", False
autodoc_typehints, autodoc_preserve_defaults, autodoc_member_order = "none", True, "bysource"
autodoc_inherit_docstrings = False


def write_commands(app):
    """Their page is made from their --help."""
    typer = [sys.executable, "-m", "typer", "refsdal.cli.main", "utils", "docs", "--name", "refsdal"]
    subprocess.run([*typer, "--title", "Commands", "--output", Path(app.srcdir, "commands.md")], check=True)


def as_plain_text(app, what, name, member, options, lines):
    """Docstrings hold equations and lists of keys, and no markup but `code`."""
    text = re.sub(
        r"(`.*?`)|([|*]|_\b)", lambda found: found[1] or "\\" + found[2], "\n".join(map(str.strip, lines))
    )
    lines[:] = re.sub(r"(?m)^(\w+(?:, \w+)?): ", r"\n`\1`: ", text).splitlines()


def setup(app):
    app.connect("builder-inited", write_commands)
    app.connect("autodoc-process-docstring", as_plain_text)
