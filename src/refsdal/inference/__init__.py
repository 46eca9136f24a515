"""Priors, the regularised linear model, the optimiser and the sampler. Nothing here knows about lenses."""

import jax

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # else calls from several threads queue up
