"""A batch of mock quads in which one worker is killed and one input is corrupt, and then the same again.

    python benchmarks/batch.py DIR [LENSES]

Each mock is an isothermal sphere in a shear, fitted to its images' positions and delays alone.
"""

import csv
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM

REFSDAL = [sys.executable, "-c", "from refsdal.cli.main import main; main()"]
H0, POSITION_ERROR, DELAY_ERROR = 70.0, 0.003, 0.5
Z_LENS, Z_SOURCE = 0.5, 2.0  # Other redshifts would each be compiled anew.
MODEL = f"""\
lens = {{ z = {Z_LENS}, mass = {{ type = "sie", q = 1.0, center = {{ east = 0, north = 0 }} }} }}
source.z = {Z_SOURCE}
"""


def quad(theta_e, shear, source):
    """The four images as x + iy, and their Fermat potentials.

    With z = r u and |u| = 1, the lens equation is source / u + theta_e = r (1 - shear / u^2). That r is
    real gives a quartic in u.
    """
    b, g = source, shear
    half = [theta_e * g.conjugate(), b * g.conjugate() + b.conjugate()]
    u = np.roots([*half, 0, *-np.conj(half[::-1])])
    z = u * ((b / u + theta_e) / (1 - g / u**2)).real
    return z, abs(z - b) ** 2 / 2 - theta_e * abs(z) - (g.conjugate() * z**2).real / 2


def mock_config(seed):
    rng = np.random.default_rng(seed)
    theta_e, gamma = rng.uniform(0.9, 1.5), rng.uniform(0.1, 0.2)
    turns = np.exp(2j * np.pi * rng.uniform(size=2))
    images, fermat = quad(theta_e, gamma * turns[0], theta_e * gamma * rng.uniform(0.3, 0.6) * turns[1])
    near, far = FlatLambdaCDM(H0, 0.3).comoving_distance([Z_LENS, Z_SOURCE])
    days = (near * far / (far - near) / constants.c).to_value("day") * units.arcsec.to("rad") ** 2 * fermat
    lines = [MODEL, "[quasar.images]"]
    for label, image in zip("ABCD", images, strict=True):
        east, north = (
            f"{{ normal = [{value:.4f}, {POSITION_ERROR}] }}"
            for value in rng.normal([-image.real, image.imag], POSITION_ERROR)
        )
        lines.append(f"{label} = {{ east = {east}, north = {north} }}")
    lines.append("[delays]")
    for label, delay in zip("BCD", rng.normal(days[1:] - days[0], DELAY_ERROR), strict=True):
        lines.append(f'"{label}-A" = [{delay:.2f}, {DELAY_ERROR}]')
    return "\n".join(lines) + "\n"


def stamps(folder):
    """When each lens's results and log were last written."""
    paths = [path for path in folder.glob("*/*") if path.name not in ("run.json", ".lock")]
    return {path: path.stat().st_mtime_ns for path in paths}


def kill_a_worker(batch, out):
    """Kill the first worker seen to have finished a step of its fit. Returns its lens and its steps."""
    while batch.poll() is None:
        for step in out.glob("*/journal/step-0002.npz"):
            name = step.parents[1].name
            pid = int(re.search(r"in process (\d+)", (out / "logs" / f"{name}.txt").read_text())[1])
            (worker,) = (child for child in psutil.Process(batch.pid).children(True) if child.pid == pid)
            worker.kill()
            return name, {path: path.stat().st_mtime_ns for path in step.parent.glob("step-*")}
        time.sleep(0.05)
    raise RuntimeError("the batch ended before any fit had taken a step")


def demonstrate(folder, lenses, *options):
    """What was seen. The second lens is the corrupt one."""
    inputs, out = folder / "lenses", folder / "out"
    inputs.mkdir(parents=True)
    for seed in range(lenses):
        text = mock_config(seed)
        (inputs / f"mock{seed:02d}.toml").write_text(text[:-8] if seed == 1 else text)
    command, began = [*REFSDAL, "batch", inputs, "--out", out, *options], time.perf_counter()
    with subprocess.Popen(command) as batch:
        killed, steps = kill_a_worker(batch, out)
        redone = set()
        while batch.poll() is None:
            for path, written in steps.items():
                try:
                    redone |= {path} if path.stat().st_mtime_ns != written else set()
                except FileNotFoundError:  # The journal goes when the fit ends.
                    continue
            time.sleep(0.2)
    table, before, middle = (out / "lenses.csv").read_bytes(), stamps(out), time.perf_counter()
    again = subprocess.run(command, check=False)
    return {
        "rows": list(csv.DictReader(table.decode("utf-8-sig").splitlines())),
        "exit statuses": [batch.returncode, again.returncode],
        "killed": killed,
        "its starts": (out / "logs" / f"{killed}.txt").read_text().count(" in process "),
        "its steps kept and redone": [len(steps), len(redone)],
        "the second run changed nothing": (table, before) == ((out / "lenses.csv").read_bytes(), stamps(out)),
        "seconds": [round(middle - began), round(time.perf_counter() - middle)],
    }


def h0_pulls(rows):
    columns = [f"h0_model{part} [km/s/Mpc]" for part in ("", ".lower", ".upper")]
    median, lower, upper = np.array([[row[c] for c in columns] for row in rows if row[columns[0]]], float).T
    return 2 * (median - H0) / (upper - lower)


if __name__ == "__main__":
    seen = demonstrate(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 20)
    pulls = h0_pulls(seen.pop("rows"))
    print(*(f"{key}: {value}" for key, value in seen.items()), sep="\n")
    print(f"H0 of {len(pulls)} lenses: mean pull {pulls.mean():+.2f}, rms {np.sqrt(np.mean(pulls**2)):.2f}")
