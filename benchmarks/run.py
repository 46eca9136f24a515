"""Time refsdal beside other codes, and write benchmarks/results.json and the table in docs/speed.md.

    python benchmarks/run.py [MODULE...]

Each module has a `rows()`, and runs in a fresh process. Its rows replace those that it gave last time.
"""

import argparse
import importlib
import importlib.metadata
import json
import multiprocessing
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from refsdal.files.atomic import write_text

MODULES = ("pixelated_posterior", "parametric", "evidence", "radio", "lensing", "reduction")
PACKAGES = (
    "refsdal",
    "jax",
    "numpy",
    "scipy",
    "finufft",
    "autolens",
    "lenstronomy",
    "jaxtronomy",
    "herculens",
)
RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
HEADER = "| work | refsdal | peer | its time | ratio | target | agreement |\n|---|--:|---|--:|--:|--:|---|\n"


def measure(module: str) -> list[dict]:
    rows = importlib.import_module(module).rows()
    versions = {name: importlib.metadata.version(name) for name in PACKAGES if name in sys.modules}
    return [
        row | {"module": module, "versions": {"python": platform.python_version()} | versions} for row in rows
    ]


def figures(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def duration(seconds: float) -> str:
    return f"{figures(seconds)} s" if seconds >= 1 else f"{figures(1e3 * seconds)} ms"


def table_line(row: dict) -> str:
    ratio = figures(row["ratio"]) + " (estimate)" * row.get("estimate", False)
    missed = row["ratio"] < row["target"]
    times = duration(row["seconds"]), row["peer"], duration(row["peer_seconds"])
    cells = row["work"], *times, ratio, figures(row["target"]) + ", **missed**" * missed, row["agreement"]
    return f"| {' | '.join(cells)} |\n"


def store(module: str, fresh: list[dict]) -> None:
    kept = json.loads(RESULTS.read_text())["rows"] if RESULTS.exists() else []
    rows = [row for row in kept if row["module"] != module] + fresh
    rows.sort(key=lambda row: MODULES.index(row["module"]))
    write_text(RESULTS, json.dumps({"rows": rows}, indent=2, default=float) + "\n")
    table = HEADER + "".join(map(table_line, rows))
    write_text(PAGE, re.sub(r"^\| work \|.*\n(\|.*\n)*", lambda _: table, PAGE.read_text(), flags=re.M))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=f"any of {', '.join(MODULES)}")
    modules = parser.parse_args().modules or MODULES
    if unknown := set(modules) - set(MODULES):
        parser.error(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(MODULES)}")
    for module in modules:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows = pool.submit(measure, module).result()
        store(module, rows)
        print(HEADER + "".join(map(table_line, rows)), flush=True)


if __name__ == "__main__":
    main()
