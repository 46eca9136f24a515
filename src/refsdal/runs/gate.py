"""The one gate through which a fit's numbers leave."""

from refsdal.workflows.result import Result


def release(result: Result) -> Result:
    """The result as users may see it. Every file, page and return value is made from this, and only once."""
    return result
