import platform
import subprocess
import sys

import pytest

# In a new process, whose threads have no heaps of their own yet.
SCRIPT = """
import resource, jax, numpy as np
from refsdal.inference.threads import in_parallel

work, x = jax.jit(lambda x: jax.numpy.fft.rfft(x[:, None] * x).real.sum()), np.ones(4000)
for _ in range(4):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    in_parallel(lambda x: float(work(x)), [x])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is set")
def test_a_repeated_call_reuses_its_scratch_memory():
    printed = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout
    first, *later = map(int, printed.split())
    assert min(later) < first / 50
