"""Priors, the regularised linear model, the optimiser and the sampler. Nothing here knows about lenses."""

import jax

from refsdal.inference.memory import keep_freed_memory

keep_freed_memory()
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # else calls from several threads queue up
