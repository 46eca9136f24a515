"""Which of a fit's numbers come first, and how many of their digits are shown."""

import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from refsdal.inference.diagnostics import Estimate

HEADLINE = (
    r"h0",
    r"h0_model",
    r"ddt",
    r"ddt_model",
    r"theta_e_total",
    r"lens\.mass(\.\d+)?\.slope",
    r"lens\.mass(\.\d+)?\.theta_e",
    r"lens\.mass(\.\d+)?\.q",
    r"lens\.mass(\.\d+)?\.angle",
    r"lens\.shear\.gamma",
    r"lens\.shear\.angle",
    r"lambda_int",
    r"line_of_sight\.kappa_ext",
)


def headline(names: Iterable[str]) -> list[str]:
    """The main parameters among these, or else the first few."""
    names = list(names)
    return [name for pattern in HEADLINE for name in names if re.fullmatch(pattern, name)] or names[:8]


def rounded(value: float, error: float, sign: str = "") -> str:
    """The value to two digits of its error. `sign` is "+" to show one always."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return f"{value:{sign}.5g}"
    places = 1 - math.floor(math.log10(error))
    if places > 7 or abs(value) >= 1e7:
        return f"{value:{sign}.{max(0, places + math.floor(math.log10(abs(value) or error)))}e}"
    return f"{value:{sign}z.{max(0, places)}f}"


def interval(estimate: Estimate) -> tuple[str, str]:
    """The median, and the steps to its 84th and 16th percentiles."""
    median, sigma = estimate.median, estimate.sigma
    above, below = (rounded(step, sigma) for step in (estimate.upper - median, median - estimate.lower))
    return rounded(median, sigma), f"+{above} -{below}"
