"""A fit as a COOLEST template (Galan et al. 2023), with its FITS files and its chain."""

import io
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits

from refsdal.errors import InputError
from refsdal.imaging.grid import PixelGrid
from refsdal.lensing.profiles import MassProfile
from refsdal.model.declaration import Galaxy
from refsdal.model.planes import in_own_planes
from refsdal.runs.coolest_profiles import coolest_values
from refsdal.runs.summary import origin
from refsdal.workflows.draws import mass_draws, places
from refsdal.workflows.result import Result

Table = dict[str, Any]

_MOST_DRAWS = 4000
_POTENTIAL_SIDE = 400  # even, so that no pixel falls on a lens at the origin


class CoolestWriter:
    """`table` fills `files` and `notes`. Point estimates are the medians of the sampled parameters."""

    def __init__(self, result: Result, stem: str, blind: bool) -> None:
        self.result, self.stem, self.blind = result, stem, blind
        self.image = next(iter(result.images.values()), None)
        self.files: dict[str, bytes] = {}
        self.notes: list[str] = []
        self.chain: dict[str, np.ndarray] = {}

    def table(self) -> Table:
        result, found = self.result, self.result.parameters
        count = min(_MOST_DRAWS, next(iter(result.draws.values())).size)
        if (drawn := mass_draws(result, count)) is None:
            raise InputError("its variants differ in their mass profiles; fit one alone, and export that")
        if any(galaxy.seen for _, galaxy in drawn.named_galaxies()):
            drawn = jax.device_get(jax.jit(jax.vmap(in_own_planes))(drawn))
        if sheets := " and ".join(result.model.sheets):
            self.notes.append(f"The profiles are those of the fit, with {sheets} divided out.")
        entities: list[Table] = []
        for name, galaxy in drawn.named_galaxies():
            label = name.removeprefix("galaxies.")
            redshift = result.model.galaxy(name).z or result.model.lens.z
            entity = {"type": "Galaxy", "name": label, "redshift": redshift}
            entity["mass_model"] = self._masses(name, galaxy, "mass", f"{len(entities)}-galaxy")
            entities.append(entity | {"light_model": self._lights(name, len(entities))})
            if fields := self._masses(name, galaxy, "shear", f"{len(entities)}-massfield"):
                entities.append(
                    entity | {"type": "MassField", "name": f"{label} shear", "mass_model": fields}
                )
        if len({entity["redshift"] for entity in entities if entity["mass_model"]}) > 1:
            self.notes.append("There are several lens planes, which the coolest package treats as one.")
        if result.images or result.radio:
            self.notes.append("Of the light, only the first image's pixelated sources are exported.")
        columns = self.chain | {"probability_weights": np.ones(count)}
        rows = io.BytesIO()
        np.savetxt(
            rows, np.transpose([*columns.values()]), "%.9g", ",", header=",".join(columns), comments=""
        )
        self.files[chain_file := f"{self.stem}_chain.csv"] = rows.getvalue()
        place = origin(result) or {}
        sky = SkyCoord(place.get("ra") or 0, place.get("dec") or 0, unit="deg").to_string(
            "hmsdms", precision=5
        )
        table = {
            "standard": "COOLEST",
            "mode": "MAP",
            "coordinates_origin": dict(zip(("ra", "dec"), sky.split(), strict=True)),
            "lensing_entities": entities,
            **self._observation(),
            "meta": {
                "modeling_code": f"refsdal {version('refsdal')}",
                "chain_file_name": chain_file,
                "quasar_images_xy": places(result, "quasar.images."),
                "converged": result.converged,
                "blind": self.blind,
                "notes": [*result.problems, *self.notes],
            },
        }
        cosmology, h0 = result.model.cosmology, found.get("h0") or found.get("h0_model")
        if h0 and cosmology and cosmology.w == -1 and not self.blind:
            matter = found["cosmology.omega_m"].median if "cosmology.omega_m" in found else cosmology.omega_m
            table["cosmology"] = {"H0": h0.median, "Om0": matter, "astropy_name": "FlatLambdaCDM"}
        return table

    def _masses(self, name: str, galaxy: Galaxy, field: str, owner: str) -> list[Table]:
        profiles: list[Table] = []
        for key, drawn in galaxy.parts(field).items():
            best, place = jax.tree.map(np.median, drawn), f"{owner}-mass-{len(profiles)}"
            if (point := coolest_values(best)) is None or (draws := coolest_values(drawn)) is None:
                self.notes.append(
                    f"{name}.{key} is outside the standard, and is given as a map of its potential."
                )
                profiles.append(self._potential(best, place))
                continue
            kind, parameters = point[0], {}
            for label, value in point[1].items():
                values = draws[1][label]
                if label.startswith("phi"):  # in [-90, 90), with the draws kept together around it
                    value = (value + 90) % 180 - 90
                    values = (values - value + 90) % 180 - 90 + value
                self.chain[f"{place}-{kind}-{label}"] = values
                parameters[label] = _parameter(float(value), values)
            profiles.append({"type": kind, "parameters": parameters})
        return profiles

    def _potential(self, profile: MassProfile, place: str) -> Table:
        reach = 3 * self.result.parameters["theta_e_total"].median
        grid = PixelGrid.from_scale((_POTENTIAL_SIDE,) * 2, 2 * reach / _POTENTIAL_SIDE)
        pixels = self._map(
            place, np.asarray(jax.jit(type(profile).potential)(profile, *grid.coordinates())), grid
        )
        return {"type": "PixelatedRegularGridPotential", "parameters": {"pixels": pixels}}

    def _lights(self, name: str, index: int) -> list[Table]:
        if self.image is None or (source := self.image.sources.get(name)) is None:
            return []
        pixels = self._map(f"{index}-light", np.nan_to_num(source.brightness), source.grid)
        return [{"type": "PixelatedRegularGrid", "parameters": {"pixels": pixels}}]

    def _observation(self) -> Table:
        """The standard has no WCS: an image's rows must run west, and its columns north."""
        image = self.image
        observation: Table = {"pixels": {"fits_file": {"path": None}}, "noise": {"type": None}}
        instrument: Table = {"pixel_size": image.grid.scale if image else 1.0, "psf": {"type": None}}
        if image and not np.allclose(image.grid.matrix / image.grid.scale, np.eye(2), atol=1e-3):
            self.notes.append("The image is not north up and east left, so it and its PSF are left out.")
        elif image:
            noise = self._map("noise", image.sigma, image.grid)
            observation["pixels"] = self._map("data", image.data, image.grid)
            observation["noise"] = {"type": "NoiseMap", "noise_map": noise}
            every = image.psf.oversampling
            first = len(image.psf.values) // 2 % every
            psf = image.psf.values[first::every, first::every]
            pixels = self._map("psf", psf / psf.sum(), PixelGrid.from_scale(psf.shape, image.grid.scale))
            instrument |= {
                "name": next(iter(self.result.images)),
                "psf": {"type": "PixelatedPSF", "pixels": pixels},
            }
        return {"observation": observation, "instrument": instrument}

    def _map(self, label: str, values: np.ndarray, grid: PixelGrid) -> Table:
        fits.PrimaryHDU(values, grid.header()).writeto(stream := io.BytesIO())
        self.files[file := f"{self.stem}_{label}.fits"] = stream.getvalue()
        table: Table = {"fits_file": {"path": file}}
        for axis, size, zero in zip("xy", values.shape[::-1], grid.reference, strict=True):
            table[f"field_of_view_{axis}"] = [grid.scale * (edge - zero) for edge in (-0.5, size - 0.5)]
            table[f"num_pix_{axis}"] = size
        return table


def _parameter(value: float, draws: np.ndarray) -> Table:
    median, lower, upper = np.percentile(draws, [50, 16, 84])
    stats = {"mean": draws.mean(), "median": median, "percentile_16th": lower, "percentile_84th": upper}
    return {"point_estimate": {"value": value}, "posterior_stats": stats, "prior": {"type": None}}
