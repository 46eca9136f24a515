"""JAX's cache of compiled code, so that a second fit of the same shape compiles nothing."""

import os
from contextlib import suppress
from pathlib import Path

import jax
import platformdirs

# JAX lists the whole cache at each write, so a much larger one would slow compilation.
MOST_BYTES = 256 * 2**20


def cache_compiled_code() -> None:
    """Keep all compiled code in the user's cache, unless the user has set JAX's cache up, or off.

    With a size limit JAX also locks the cache, so that no process reads an entry while another writes it.
    """
    chosen, folder = jax.config.values, platformdirs.user_cache_path("refsdal") / "jax"
    if chosen["jax_compilation_cache_dir"] not in (None, str(folder)):
        return
    if not chosen["jax_enable_compilation_cache"]:
        return
    _drop_unfinished_entries(folder)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    if chosen["jax_compilation_cache_max_size"] == -1:
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _drop_unfinished_entries(folder: Path) -> None:
    """JAX writes KEY-cache and then KEY-atime, and a kill or a full disk can come between.

    It never replaces such an entry, and stores no other while the second file is missing.
    """
    with suppress(OSError):
        names = {entry.name for entry in folder.iterdir()}
        for name in names:
            if name.endswith("-cache") and name.removesuffix("cache") + "atime" not in names:
                (folder / name).unlink(missing_ok=True)
