"""Complex numbers held as two real arrays, which XLA vectorises far better than its own complex type."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Pair:
    """x + i y. A real operand goes on the right."""

    x: Any
    y: Any

    def __add__(self, other: Any) -> Pair:
        if isinstance(other, Pair):
            return Pair(self.x + other.x, self.y + other.y)
        return Pair(self.x + other, self.y)

    def __neg__(self) -> Pair:
        return Pair(-self.x, -self.y)

    def __sub__(self, other: Any) -> Pair:
        return self + -other

    def __mul__(self, other: Any) -> Pair:
        if isinstance(other, Pair):
            return Pair(self.x * other.x - self.y * other.y, self.x * other.y + self.y * other.x)
        return Pair(self.x * other, self.y * other)

    def __truediv__(self, other: Pair) -> Pair:
        return self * other.conj * (1 / other.norm)

    @property
    def conj(self) -> Pair:
        return Pair(self.x, -self.y)

    @property
    def norm(self) -> Any:
        """The squared modulus."""
        return self.x**2 + self.y**2

    @property
    def xy(self) -> tuple[Any, Any]:
        return self.x, self.y
