"""`refsdal simulate`: a mock's files, its truth, and the configuration that fits them."""

import json
import typing
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from refsdal.errors import InputError
from refsdal.files.atomic import write_text
from refsdal.files.fits import read_fits_image, split_extension
from refsdal.files.toml import join
from refsdal.imaging.kernel import MAX_SIDE
from refsdal.imaging.optics import AdaptiveOptics
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.config import read_config
from refsdal.runs.config_model import model_table
from refsdal.runs.config_text import toml_text
from refsdal.runs.config_values import checked_table, naming, read_path, read_setting
from refsdal.runs.folder import FORMAT, output_folder
from refsdal.runs.products import write_maps
from refsdal.workflows.simulate import Mock, Simulation, simulate

FIT_CONFIG = "fit.toml"


def _values(table: Any, hints: dict[str, Any], name: str) -> dict[str, Any]:
    given = checked_table(table, name, hints)
    return {key: read_setting(value, hints[key], join(name, key)) for key, value in given.items()}


def read_simulation(table: Any, root: Path) -> tuple[Simulation, list[Path]]:
    """The `[simulate]` table, and the files that it names."""
    given = _values(table, typing.get_type_hints(Simulation) | {"psf": str, "optics": dict}, "simulate")
    if "psf" not in given:
        if "psf_oversampling" in given:
            raise InputError("simulate.psf_oversampling: describes a file; give psf too, or remove it")
        optics = _values(given.pop("optics", {}), typing.get_type_hints(AdaptiveOptics), "simulate.optics")
        return Simulation(**given, psf=AdaptiveOptics(**optics)), []
    if "optics" in given:
        raise InputError("simulate: psf and optics each set the PSF; give only one")
    path = root / read_path(given.pop("psf"), "simulate.psf")
    with naming("simulate.psf"):
        samples, _ = read_fits_image(path, MAX_SIDE**2)
    return Simulation(**given, psf=samples), [split_extension(path)[0]]


def simulate_config(path: Path | str, out: Path | str) -> Mock:
    """What `refsdal simulate` does."""
    config = read_config(path)
    with naming(str(path)):
        settings, files = read_simulation(config.other.get("simulate", {}), config.root)
    cache_compiled_code()
    with output_folder(Path(out), "simulate", {"config": config.text()}, files) as folder:
        with naming(str(path)):
            mock = simulate(config.model, settings)
        write_mock(mock, folder)
    return mock


def write_mock(mock: Mock, folder: Path) -> None:
    """Write the data, the truth and, unless it is there to be kept, the fit's configuration."""
    image = mock.image
    sampling = fits.Header([("OVERSAMP", mock.psf.oversampling, "samples to a pixel")])
    for stem, values, unit, header in (
        ("image", image.pixels, image.unit, image.grid.header()),
        ("true_image", np.sum(list(mock.parts.values()), axis=0), image.unit, image.grid.header()),
        ("true_psf", mock.optical_psf, "", sampling),
    ):
        write_maps(folder / f"{stem}.fits", {"sci": (values.astype(np.float32), unit)}, header)
    truth = {"format": FORMAT, "parameters": mock.truth, "quasar_pixels": mock.quasar_pixels}
    write_text(folder / "truth.json", json.dumps(truth, indent=1) + "\n")
    if not (folder / FIT_CONFIG).exists():  # Its user may have edited it.
        heading = "# Fits the mock from what an observer would know. The true values are in truth.json.\n\n"
        write_text(folder / FIT_CONFIG, heading + toml_text(_fit_table(mock)))


def _fit_table(mock: Mock) -> dict[str, Any]:
    image, model = mock.image, model_table(mock.minimal_model())
    assert image.exposure is not None
    data = {
        "image": "image.fits",
        "background_rms": image.sigma.item(0),
        "exposure_time": image.exposure.item(0),
    }
    if image.psf is not None:
        data |= {"psf": "true_psf.fits", "psf_oversampling": image.psf.oversampling}
    table = {name: {"z": model[name]["z"]} for name in ("lens", "source") if "z" in model[name]}
    table["data"] = {"image": data}
    if "quasar" in model:
        table["quasar"] = {"images": model["quasar"]["images"]}
    if delays := mock.delays:
        measured = np.column_stack([delays.days, np.sqrt(np.diag(delays.covariance))]).round(8).tolist()
        table["delays"] = dict(zip(map("-".join, delays.pairs), measured, strict=True))
    return table | {key: model[key] for key in ("galaxies",) if key in model}
