"""Self-contained HTML pages, and the pictures in them."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from refsdal.files.atomic import write_text
from refsdal.inference.diagnostics import MAX_R_HAT, MIN_ESS
from refsdal.report.numbers import interval, rounded

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("refsdal.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(interval=interval, rounded=rounded, MAX_R_HAT=MAX_R_HAT, MIN_ESS=MIN_ESS)


def page_text(template: str, /, **context: Any) -> str:
    """The page `templates/<template>`, which extends `base.html`."""
    return _TEMPLATES.get_template(template).render(version=version("refsdal"), **context)


def render(template: str, path: Path, /, **context: Any) -> None:
    write_text(path, page_text(template, **context))


@contextmanager
def plain_text() -> Iterator[None]:
    """While figures are made and embedded inside this block, a "$" in a user's name stays a "$"."""
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        yield


def embed(figure: Figure, dpi: int = 110) -> str:
    """The figure as a data URI for `<img src>`. Make it with `Figure(layout="constrained")`, not pyplot."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=dpi)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode("ascii")
