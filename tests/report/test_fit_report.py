from dataclasses import replace

import numpy as np
import pytest

from refsdal.imaging.grid import PixelGrid
from refsdal.inference.diagnostics import Estimate
from refsdal.report.fit import fit_report
from refsdal.report.numbers import interval
from refsdal.report.sky import SkyMap

ODD = "<b>$\\frac$ é"


def test_the_page_holds_every_part_and_keeps_names_as_text(result):
    image = replace(result.images["image"], unit=ODD)
    page = fit_report(replace(result, images={ODD: image}), ODD, "pixel (1, 2)")
    assert "The fit converged" in page
    assert 'role="alert"' not in page
    assert "<b>" not in page
    assert page.count("<img") == page.count('<img src="data:image/png') >= 22
    assert f"{result.reduced_chi2:.3f}" in page
    assert all(name in page for name in result.parameters)
    for heading in ("PSF of", "Posterior", "Error budget", "Variants", "Chains", "pixel (1, 2)"):
        assert heading in page


def test_a_failed_fit_with_no_image_and_broken_chains_still_gets_its_page(result):
    draws = {"lens.mass.slope": np.full((2, 20), 2.0), "ddt_model": np.full((2, 20), np.nan)}
    parameters = {"lens.mass.slope": Estimate(2, 2, 2, 0, 99), "ddt_model": Estimate(*[np.nan] * 3, 0, 99)}
    failed = replace(
        result, images={}, draws=draws, parameters=parameters, problems=("the chains are stuck",)
    )
    page = fit_report(failed, "run")
    assert page.index("Do not use its numbers") < page.index("the chains are stuck") < page.index("<table>")
    assert "converged" not in page


@pytest.mark.parametrize(
    ("matrix", "north", "east"),
    [
        ([[1, 0], [0, 1]], (0, 1), (-1, 0)),
        ([[-1, 0], [0, 1]], (0, 1), (1, 0)),  # mirrored
        ([[0, -1], [1, 0]], (1, 0), (0, 1)),  # north along the rows
    ],
)
def test_the_compass_and_the_scale_bar_follow_the_grid(matrix, north, east):
    axes = SkyMap(np.ones((40, 40)), PixelGrid((40, 40), 0.1 * np.array(matrix), (0, 0)), "").axes
    arrows = [np.diff(line.get_xydata(), axis=0)[0] for line in axes.lines]
    np.testing.assert_allclose([arrow / np.hypot(*arrow) for arrow in arrows[:2]], [north, east], atol=1e-9)
    assert [text.get_text() for text in axes.texts] == ["N", "E", "1\N{DOUBLE PRIME}"]
    assert arrows[2][0] == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    ("percentiles", "text"),
    [
        ((1.95712, 1.917, 1.999), ("1.957", "+0.042 -0.040")),
        ((1885.3, 1700.0, 2100.0), ("1885", "+215 -185")),
        ((1.234e12, 1.21e12, 1.26e12), ("1.234e+12", "+2.6e+10 -2.4e+10")),
        ((-0.0001, -0.1, 0.1), ("0.00", "+0.10 -0.10")),
    ],
)
def test_numbers_have_two_digits_of_their_error(percentiles, text):
    assert interval(Estimate(*percentiles, 500, 1.0)) == text
