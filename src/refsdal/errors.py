"""The error that bad input raises."""


class InputError(ValueError):
    """A file, key or value that cannot be used. The message is one line: what is wrong, and the remedy."""
