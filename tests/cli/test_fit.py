import os
import subprocess
import sys

import pytest

COMMAND = """
import sys
from refsdal.cli.main import main
try:
    main()
finally:
    print(sorted({"jax", "astropy", "numpy"} & set(sys.modules)))
"""
COMPILE = """
import jax, platformdirs, pathlib
from refsdal.runs.compilation import cache_compiled_code
platformdirs.user_cache_path = pathlib.Path
jax.numpy.ones(2) + 1
cache_compiled_code()
jax.jit(lambda x: 3 * x)(1.0)
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[lens]\nz = 0,3", "lens.toml: not valid TOML"),
        ("[lens]\nz =\u00a00.3", "lens.toml: not valid TOML: Invalid value (at line 2, column 4), at '\\xa0"),
        ("lens.mass.slop = 2", "lens.toml: lens.mass.slop: unknown key; did you mean 'slope'?"),
        ("lens.z = 0.7\nsource.z = 0.3", "lens.toml: source.z: the source (z = 0.3) is not behind"),
        ('data.a = { image = "a.fits", gain = "2" }', 'lens.toml: data.a.gain: is "2"; give a number'),
        ('data.a.image = "a.fits"', "data.a.image: there is no file a.fits"),
    ],
)
def test_the_commonest_faults_are_answered_before_the_heavy_imports(tmp_path, text, message):
    (tmp_path / "lens.toml").write_text(text)
    arguments = [sys.executable, "-c", COMMAND, "fit", "lens.toml", "--out", "run"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "[]\n")
    assert done.stderr.startswith(f"error: {message}")


@pytest.mark.parametrize(
    ("setting", "folders"), [({}, ["refsdal"]), ({"JAX_COMPILATION_CACHE_DIR": "own"}, ["own"])]
)
def test_compiled_code_is_cached_unless_the_user_chose_otherwise(tmp_path, setting, folders):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")} | setting
    subprocess.run([sys.executable, "-c", COMPILE], cwd=tmp_path, env=environment, check=True)
    assert [path.name for path in tmp_path.iterdir()] == folders
    assert bool(list(tmp_path.glob("refsdal/jax/*-cache"))) == (not setting)
