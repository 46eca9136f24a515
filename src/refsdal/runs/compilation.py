"""JAX's cache of compiled code, so that a second fit of the same shape compiles nothing."""

import os

import jax
import platformdirs


def cache_compiled_code() -> None:
    """Keep all compiled code in the user's cache, unless the user has set JAX's cache up, or off."""
    chosen = jax.config.values
    if chosen["jax_compilation_cache_dir"] is not None or not chosen["jax_enable_compilation_cache"]:
        return
    jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("refsdal") / "jax"))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
