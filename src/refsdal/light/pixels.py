"""The declaration of a pixelated source."""

from refsdal.errors import InputError
from refsdal.inference.parameters import Component, setting

REGULARIZATIONS = ("brightness", "curvature", "gradient")
LARGEST_SIDE = 120


class Pixels(Component):
    """A free-form source: a cubic B-spline whose nodes crowd where the light is.

    `size` is the number of nodes across; left out, it follows from how well the data resolve the arcs.
    `regularization` penalises the "gradient" or the "curvature" alike everywhere, or the curvature relative
    to the local "brightness". The evidence sets its strength.
    """

    size: int | None = setting(None)
    regularization: str = setting("brightness")

    def __check_init__(self) -> None:
        if self.size is not None and not (isinstance(self.size, int) and 8 <= self.size <= LARGEST_SIDE):
            raise InputError(f"size is {self.size!r}; give a whole number of nodes from 8 to {LARGEST_SIDE}")
        if self.regularization not in REGULARIZATIONS:
            raise InputError(
                f"regularization is {self.regularization!r}; choose from {', '.join(REGULARIZATIONS)}"
            )
