"""A fit's finished steps, kept on disk so that it can resume."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from refsdal.files.atomic import write_bytes
from refsdal.files.scramble import scrambled


class Journal:
    """A fit is deterministic. Run again, it takes the same steps in order, and reads the finished ones.

    The steps of a blind fit are scrambled, since their modes and draws give H0.
    """

    def __init__(self, folder: Path | None = None, blind: bool = False) -> None:
        self.folder, self.count = folder, 0
        self._suffix = ".bin" if blind else ".npz"
        self._coded: Callable[[bytes], bytes] = scrambled if blind else bytes

    def step(self, work: Callable[[], Mapping[str, Any]]) -> dict[str, np.ndarray]:
        self.count += 1
        path = self.folder / f"step-{self.count:04d}{self._suffix}" if self.folder else None
        if path and path.exists():
            with np.load(io.BytesIO(self._coded(path.read_bytes()))) as stored:
                return dict(stored)
        arrays = {name: np.asarray(value) for name, value in work().items()}
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
            write_bytes(path, self._coded(buffer.getvalue()))
        return arrays
