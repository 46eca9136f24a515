"""A run's convergence map beside the one that the coolest package makes from its export.

    python benchmarks/coolest_round_trip.py RUN

Needs coolest (GPL), which evaluates power laws, shears and sheets in one plane.
"""

import sys
from tempfile import TemporaryDirectory

import jax
import numpy as np
from coolest.api.composable_models import ComposableMassModel
from coolest.template.json import JSONSerializer

import refsdal as rd
from refsdal.imaging.grid import PixelGrid
from refsdal.workflows.draws import mass_draws


def main(run: str) -> None:
    result = rd.load(run)
    model = mass_draws(result, min(4000, result.draws["theta_e_total"].size))
    x, y = PixelGrid.from_scale((100, 100), result.parameters["theta_e_total"].median / 25).coordinates()
    lens = jax.tree.map(np.median, model).tracer()
    kappa, landing = jax.device_get(jax.jit(lambda lens: (lens.convergence(x, y), lens.trace(x, y)))(lens))
    with TemporaryDirectory() as folder:
        path = rd.export(run, "coolest", folder).path
        template = JSONSerializer(str(path.with_suffix(""))).load(verbose=False)
        theirs = ComposableMassModel(template, folder, entity_selection="all")
    print("largest differences on 100 x 100 points, out to two Einstein radii")
    print(f"convergence, relative: {np.abs(theirs.evaluate_convergence(x, y) / kappa - 1).max():.1e}")
    print(f"deflection, arcsec:    {np.abs(np.subtract(theirs.ray_shooting(x, y), landing)).max():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
