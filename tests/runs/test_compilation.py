import os
import subprocess
import sys

# Prints the result, and whether its code came from the cache. The first call leaves half an entry behind.
SCRIPT = """
import pathlib, warnings, jax, platformdirs
from refsdal.runs import compilation
warnings.simplefilter("error")
platformdirs.user_cache_path = pathlib.Path
events, folder = [], pathlib.Path("refsdal/jax")
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

def run(factor):
    compilation.cache_compiled_code()
    jax.clear_caches()
    events.clear()
    print(jax.jit(lambda x: factor * x)(1.0), "/jax/compilation_cache/cache_hits" in events)

compilation.MOST_BYTES = 8000
run(3)
(entry,), (stamp,) = folder.glob("*-cache"), folder.glob("*-atime")
entry.write_bytes(entry.read_bytes()[:100])
stamp.unlink()
run(3)
run(3)
for factor in range(4, 4 + 2 * compilation.MOST_BYTES // entry.stat().st_size):
    run(factor)
size = sum(path.stat().st_size for path in folder.glob("*-cache"))
print(0 < size <= compilation.MOST_BYTES, entry.exists())
"""


def test_a_half_written_entry_is_replaced_and_the_oldest_make_room(tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    lines = done.stdout.splitlines()
    assert lines[:3] == ["3.0 False", "3.0 False", "3.0 True"] and lines[-1] == "True False", done.stderr
