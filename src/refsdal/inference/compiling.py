"""`jax.jit` for a model's large outermost functions, where the time to compile counts."""

from functools import partial

import jax

# On a CPU, the older code generator of JAX 0.10 compiles these in half the time, and they run as fast.
_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}

compiled = partial(jax.jit, compiler_options=_OPTIONS)
