"""Bytes that no viewer or search can read by accident."""

import hashlib

import numpy as np


def scrambled(contents: bytes) -> bytes:
    """Its own inverse. It has no key, so it is not encryption."""
    mask = hashlib.shake_256(b"refsdal blind").digest(len(contents))
    return (np.frombuffer(contents, np.uint8) ^ np.frombuffer(mask, np.uint8)).tobytes()
