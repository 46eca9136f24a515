import numpy as np
import pytest

import refsdal as rd
from refsdal.workflows.framing import lens_pixel

SPOTS = {"A": (20, 30), "B": (50, 36)}


@pytest.mark.parametrize(("quasar", "expected"), [(None, (40, 30)), (rd.Quasar(SPOTS), (35, 33))])
def test_a_lens_with_no_light_is_not_put_on_a_knot(quasar, expected):
    row, column = np.indices((61, 81))
    spots = sum(200 * np.exp(-((column - x) ** 2 + (row - y) ** 2) / 4) for x, y in SPOTS.values())
    knot = 60 * np.exp(-((column - 38) ** 2 + (row - 35) ** 2) / 12)
    image = rd.Image.from_arrays(spots + knot, pixel_scale=0.05, noise=1.0)
    found = lens_pixel(rd.Model(rd.Galaxy(light=()), rd.Galaxy(quasar=quasar)), {"a": image})
    assert (found.x, found.y) == pytest.approx(expected, abs=0.3)
