"""One lens as the keywords of hierArc's `LensLikelihood`."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from refsdal.inference.priors import Prior
from refsdal.lensing.distances import LIGHT_SPEED
from refsdal.workflows.hubble.density import effective_size
from refsdal.workflows.hubble.dispersions import DispersionTable
from refsdal.workflows.hubble.lenses import SampleLens


def hierarc_keywords(lens: SampleLens, name: str, anisotropy: str | None = None) -> dict[str, Any]:
    """From a lens with `ddt_model`, dispersions or both. `anisotropy` is by default a fit's free one."""
    keywords: dict[str, Any] = {"name": name, "z_lens": lens.z_lens, "z_source": lens.z_source}
    spread = 0.0
    if lens.distances:
        samples, weights = lens.samples()
        ddt, weights = samples[:, 0], weights / weights.mean()
        spread = float(np.sqrt(np.cov(np.log(ddt), aweights=weights)))
        # hierArc's kernel widens the density, by 2% at most with this width.
        width = min(effective_size(weights) ** -0.2, 0.2) * spread * np.median(ddt)
        keywords |= {"likelihood_type": "DdtHistKDE", "ddt_samples": ddt, "ddt_weights": weights}
        keywords["bandwidth"] = width
    if lens.dispersion is not None:
        anisotropy = anisotropy or next(iter(getattr(lens.dispersion, "anisotropies", ())), None)
        keywords["likelihood_type"] = "DdtHistKin" if lens.distances else "IFUKinCov"
        keywords |= _kinematics(lens.dispersion.table(anisotropy), anisotropy, spread)
    if lens.kappa_ext is not None:
        keywords |= {
            "los_distribution_individual": "PDF",
            "kwargs_los_individual": _histogram(lens.kappa_ext),
        }
    return keywords


def _kinematics(table: DispersionTable, anisotropy: str | None, log_ddt_spread: float) -> dict[str, Any]:
    """hierArc's J is (j / c)^2. It knows no correlation of J with the distance, so that becomes an error."""
    middle = table.log_j[:, len(table.anisotropy) // 2]
    root, tilt = np.exp(middle) / LIGHT_SPEED, table.tilt * log_ddt_spread
    keywords = {
        "sigma_v_measurement": table.measured,
        "error_cov_measurement": table.covariance,
        "j_model": root**2,
        "error_cov_j_sqrt": (table.model_covariance + np.outer(tilt, tilt)) * np.outer(root, root),
    }
    if anisotropy is None:
        return keywords
    return keywords | {
        "anisotropy_model": "const" if anisotropy == "beta" else "OM",
        "kin_scaling_param_list": ["a_ani"],
        "j_kin_scaling_param_axes": [table.anisotropy],
        "j_kin_scaling_grid_list": np.exp(2 * (table.log_j - middle[:, None])),
    }


def _histogram(kappa_ext: Prior | float) -> dict[str, np.ndarray]:
    """hierArc reads `pdf_array` as each bin's probability, so the bins need not be even."""
    u = np.linspace(-3.5, 3.5, 57)
    edges = np.asarray(kappa_ext.from_normal(u)) if isinstance(kappa_ext, Prior) else kappa_ext + 1e-9 * u
    return {"bin_edges": edges, "pdf_array": np.diff(ndtr(u))}
