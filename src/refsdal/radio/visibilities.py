"""A data set of visibilities: its files, its noise and its reduction."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from scipy.constants import speed_of_light

from refsdal.errors import InputError
from refsdal.files.toml import validate
from refsdal.progress import progress_bar
from refsdal.radio.block import ARCSEC, Block, sky_axes
from refsdal.radio.cache import cached, digest
from refsdal.radio.emission import FWHM, deconvolve, padded
from refsdal.radio.formats import open_reader
from refsdal.radio.grid import RadioGrid
from refsdal.radio.masks import read_mask
from refsdal.radio.noise import Noise, measure_noise
from refsdal.radio.options import VisibilityOptions
from refsdal.radio.reduction import Reduction, Totals
from refsdal.radio.scatter import Scatter
from refsdal.radio.search import choose_grid
from refsdal.radio.selection import select
from refsdal.radio.transform import dirty_and_beam

_IMAGING_KEYS = {"pixel_scale", "size", "center", "primary_beam", "mask", "mask_threshold", "mask_padding"}
_COVERAGE_POINTS = 50_000
_DISH_FWHM = 1.13  # in wavelengths over the diameter


class Visibilities:
    """Files of one pointing, streamed whenever they are needed and never held in memory."""

    def __init__(self, paths: Sequence[Path], options: VisibilityOptions) -> None:
        if not paths or len({path.resolve() for path in paths}) < len(paths):
            raise InputError("visibilities: name at least one file, and each only once")
        self.paths, self.options, self._stamps = list(paths), options, _stamps(paths)
        self.selections = select([open_reader(path, options) for path in paths], options)

    @classmethod
    def read(cls, paths: str | Path | Sequence[str | Path], **options: Any) -> Visibilities:
        """Open UVFITS, Measurement Sets, visilens files or uv tables. For the keywords see the manual."""
        paths = [paths] if isinstance(paths, str | Path) else paths
        return cls([Path(path) for path in paths], validate(VisibilityOptions, options, ""))

    @cached_property
    def scatter(self) -> list[Scatter]:
        """The counts and differences of each file, after the user's flags."""
        found = [Scatter.gather(selection.blocks()) for selection in self.selections]
        for path, scatter in zip(self.paths, found, strict=True):
            if not scatter.unflagged or not scatter.longest:
                raise InputError(
                    f"{path}: every cross-correlation is flagged; check its flags, flag and max_baseline"
                )
        return found

    @cached_property
    def noise(self) -> list[Noise]:
        return [measure_noise(scatter) for scatter in self.scatter]

    @property
    def longest_baseline(self) -> float:
        return max(scatter.longest for scatter in self.scatter)

    def blocks(self) -> Iterator[Block]:
        """The samples with the weights and flags of the fit."""
        for selection, scatter, noise in zip(self.selections, self.scatter, self.noise, strict=True):
            for block in selection.blocks():
                if self.options.noise == "measured":
                    block = noise.apply(scatter.independent(block))
                if self.options.max_noise:
                    block = block.flagged(block.weight < self.options.max_noise**-2)
                yield block

    def primary_beam(self, frequency: float | None = None) -> float:
        """The FWHM in arcsec, by default in the middle of the band. Infinite if it is not known."""
        if self.options.primary_beam is not None:
            return self.options.primary_beam or np.inf
        frequency = frequency or float(np.mean([f for scatter in self.scatter for f in scatter.frequencies]))
        readers = [selection.reader for selection in self.selections]
        diffraction = _DISH_FWHM * speed_of_light / frequency / ARCSEC
        widths = [r.primary_beam or (r.dish_diameter and diffraction / r.dish_diameter) for r in readers]
        return float(np.mean([width for width in widths if width] or np.inf))

    def reduce(self, cache: str | Path | None = None) -> Reduction:
        """The reduction, from the folder `cache` (by default the user's) if it was made before."""
        options = self.options
        contents = [selection.reader.digest() for selection in self.selections]
        if len(set(contents)) < len(contents):
            raise InputError("visibilities: two of the files hold the same data; remove one")
        self._check_unchanged()
        fingerprint = digest(contents, options.model_dump(mode="json", exclude=_IMAGING_KEYS))
        key = digest(fingerprint, options.model_dump(mode="json", exclude={"mask"}))
        folder = Path(cache) if cache else platformdirs.user_cache_path("refsdal") / "visibilities"
        reduction = cached(folder, key, lambda: self._reduce(fingerprint))
        mask = read_mask(options.mask, reduction) if options.mask else reduction.mask
        if not options.mask and not mask.any():
            raise InputError(
                f"{self.paths[0]}: no emission above {options.mask_threshold:g} sigma in the grid; "
                "check center and size, lower mask_threshold, or give a mask"
            )
        if options.mask and not options.size and mask.sum() > mask[1:-1, 1:-1].sum():
            raise InputError(f"{options.mask}: it leaves the grid of {len(mask)} pixels; set a larger size")
        return reduction.with_mask(mask)

    def _reduce(self, fingerprint: str) -> Reduction:
        options, totals, coverage = self.options, Totals(), []
        with progress_bar("Reducing the visibilities") as update:
            update(status="noise")
            lengths = np.sum([scatter.lengths for scatter in self.scatter], axis=0)
            update(status="grid")
            grid = choose_grid(self.blocks, self.longest_baseline, lengths, self.primary_beam(), options)

            def watched(blocks: Iterable[Block]) -> Iterator[Block]:
                for block in blocks:
                    rows = np.flatnonzero(block.weight.any(axis=(1, 2, 3)))
                    kept = np.random.default_rng(0).random(len(rows)) < _COVERAGE_POINTS / lengths.sum()
                    coverage.append(block.uvw[rows[kept], :2] * block.frequency.mean())
                    update(completed=totals.count, total=sum(s.unflagged for s in self.scatter), status="")
                    yield block

            dirty, beam = dirty_and_beam(watched(totals.counting(self.blocks())), grid)
            if not totals.count:
                raise InputError(f"{self.paths[0]}: every sample is flagged as noisy; raise max_noise")
            self._check_unchanged()
            found = deconvolve(dirty, beam, options.mask_threshold)
        mask = padded(found.restored > options.mask_threshold * found.noise, beam, options.mask_padding)
        gain = self._gain(grid, self.primary_beam(totals.weighted_frequency / totals.weight))
        center = self.selections[0].phase_center
        return Reduction(
            grid, dirty, beam, totals, gain, mask, found.restored, np.vstack(coverage), center, fingerprint
        )

    def _gain(self, grid: RadioGrid, width: float) -> np.ndarray:
        """A Gaussian primary beam about the pointing, which is taken to be each field's stored centre."""
        center = self.selections[0].phase_center
        stored = [s.reader.fields[number].center for s in self.selections for number in s.fields]
        offsets = [sky_axes(*center)[:2] @ sky_axes(*c)[2] / ARCSEC for c in stored if c and center] or [
            [0, 0]
        ]
        x, y = grid.coordinates()
        gains = [
            np.exp(-((x + east) ** 2 + (y - north) ** 2) / 2 * (FWHM / width) ** 2) for east, north in offsets
        ]
        if np.any(np.ptp(gains, axis=0) > 0.02 * np.max(gains, axis=0)):
            raise InputError(
                f"{self.paths[0]}: the fields have different pointings; give each a data set of its own, "
                "with the same phase_center"
            )
        return np.mean(gains, axis=0)

    def _check_unchanged(self) -> None:
        if _stamps(self.paths) != self._stamps:
            raise InputError(f"{self.paths[0]}: the data changed after they were opened; read them again")


def _stamps(paths: Sequence[Path]) -> list[tuple[int, int]]:
    files = [file for path in paths for file in (sorted(path.glob("table.f*")) if path.is_dir() else [path])]
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
