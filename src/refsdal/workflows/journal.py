"""A fit's finished steps, kept on disk so that it can resume."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from refsdal.files.atomic import write_bytes


class Journal:
    """A fit is deterministic. Run again, it takes the same steps in order, and reads the finished ones."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.count = folder, 0

    def step(self, work: Callable[[], Mapping[str, Any]]) -> dict[str, np.ndarray]:
        self.count += 1
        path = self.folder / f"step-{self.count:04d}.npz" if self.folder else None
        if path and path.exists():
            with np.load(path) as stored:
                return dict(stored)
        arrays = {name: np.asarray(value) for name, value in work().items()}
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
            write_bytes(path, buffer.getvalue())
        return arrays
