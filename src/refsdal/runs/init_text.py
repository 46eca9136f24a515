"""The commented TOML that `refsdal init` writes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from refsdal.runs.config_text import inline_text

if TYPE_CHECKING:
    from refsdal.workflows.discovery import Discovery

_HINTS = {
    "image": {
        "psf": '"psf.fits"  # a star or a model; may be left out when there is a quasar',
        "mask": '"mask.reg"  # pixels to leave out, as DS9 regions or FITS',
    },
    "visibilities": {"mask": '"emission.reg"  # where the emission is; by default, as in the picture'},
}


def labelled(found: Discovery) -> dict[str, tuple[float, float]]:
    """The pixels of the quasar's images and then of the satellites, by their names in the configuration."""
    satellites = {f"satellite{n + 1 if n else ''}": one.pixel for n, one in enumerate(found.satellites)}
    return dict(zip("ABCD", found.quasar_images, strict=False)) | satellites


def config_text(
    data: Mapping[str, Mapping[str, Any]], found: Discovery | None, warnings: Sequence[str]
) -> str:
    lines = [
        "# Check this against the picture of the same name, then run: refsdal fit THIS_FILE --out FOLDER",
        "# By default the lens is a power law with shear, and the source is pixelated.",
        "# Paths are relative to this file, and pixels are 0-based (x, y) in the first image.",
        *(f"# WARNING: {warning}" for warning in warnings),
        "\n[lens]",
        *_lens(found),
        "# z = 0.5  # redshifts are needed only for distances and masses",
        "\n[source]",
        "# z = 2.0",
    ]
    for name, table in data.items():
        lines += [f"\n[data.{name}]", *(f"{key} = {inline_text(value)}" for key, value in table.items())]
        lines += [f"# {key} = {hint}" for key, hint in _HINTS[next(iter(table))].items() if key not in table]
    if found:
        lines += [*_quasar(found), *_satellites(found)]
    return "\n".join(lines) + "\n"


def _pair(pixel: tuple[float, float]) -> str:
    return f"[{pixel[0]:.1f}, {pixel[1]:.1f}]"


def _lens(found: Discovery | None) -> Iterator[str]:
    if found is None:
        yield "# position = { east = 0.0, north = 0.0 }  # arcsec from the phase centre"
        return
    yield f"position = {{ pixel = {_pair(found.lens)} }}  # the origin of east and north"
    if found.theta_e is not None:
        yield f"# The Einstein radius is about {found.theta_e:.2f} arcsec."
    if found.unrelated.any():
        yield "# The picture outlines unrelated objects. The fit masks those near the lens by itself."


def _quasar(found: Discovery) -> Iterator[str]:
    if not found.quasar_images:
        yield "\n# No lensed quasar was found. If there is one, list its images:"
        yield "# [quasar.images]\n# A = [10.0, 20.0]\n# B = [40.0, 30.0]"
        return
    yield "\n[quasar.images]  # brightest first; rename them to match your delays"
    for label, pixel in list(labelled(found).items())[: len(found.quasar_images)]:
        yield f"{label} = {_pair(pixel)}"
    yield '\n# [delays]  # "X-Y" is t_X - t_Y: [days, error]\n# "A-B" = [10.0, 1.0]'


def _satellites(found: Discovery) -> Iterator[str]:
    names = list(labelled(found))[len(found.quasar_images) :]
    for name, satellite in zip(names, found.satellites, strict=True):
        assert found.theta_e is not None
        largest = min(max(3 * satellite.theta_e, 0.3 * found.theta_e), found.theta_e)
        yield f"\n[galaxies.{name}]  # delete this table if the object is lensed, or a star"
        yield f"position = {{ pixel = {_pair(satellite.pixel)} }}"
        yield f'mass = {{ type = "sie", q = 1.0, theta_e = {{ uniform = [0.0, {largest:.2f}] }} }}'
        yield 'light = { type = "sersic" }'
