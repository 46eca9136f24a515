"""The page of `refsdal psf`."""

import numpy as np

from refsdal.report.fit_images import RESIDUAL, Pictures, psf_maps
from refsdal.report.page import embed, page_text, plain_text
from refsdal.report.sky import SkyMap, stretched, symmetric
from refsdal.workflows.psf_measurement import MeasuredPsf
from refsdal.workflows.result import ImageProducts


def _stamp_maps(stamp: ImageProducts, places: dict[str, tuple[float, float]]) -> Pictures:
    data, unit = stamp.data - stamp.parts["sky"], f"{stamp.unit or 'image unit'} per pixel"
    norm = stretched(data[stamp.fitted], float(np.median(stamp.sigma[stamp.fitted])))

    def shown(values: np.ndarray) -> SkyMap:
        return SkyMap(np.where(stamp.fitted, values, np.nan), stamp.grid, unit, norm)

    yield "The data, less the sky. Grey pixels were not fitted.", shown(data).places(places).figure
    yield "The data, less the points.", shown(data - stamp.parts["points"]).figure
    caption = f"Residuals. Reduced χ²: {stamp.reduced_chi2:.2f}."
    yield caption, SkyMap(stamp.residual, stamp.grid, RESIDUAL, symmetric(5)).figure


def psf_report(found: MeasuredPsf, title: str) -> str:
    places = {str(n): found.grid.to_sky(point.x, point.y) for n, point in enumerate(found.points, 1)}
    with plain_text():
        psf = [(caption, embed(figure)) for caption, figure in psf_maps(found.stamps[0])]
        stamps = [
            (caption, embed(figure)) for one in found.stamps for caption, figure in _stamp_maps(one, places)
        ]
    return page_text("psf.html", found=found, title=title, psf=psf, stamps=stamps)
