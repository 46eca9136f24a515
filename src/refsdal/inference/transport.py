"""A nearly Gaussian density that can bend, for proposals. It is fitted to values of a log density."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, stats

from refsdal.inference.ascent import Peak

_SHIFT, _SCALE, _SKEW = range(3)
_BEND = 0.5  # the expected nonlinearity across the prior's width
_MOST_BENDS, _LEAST_BEND = 400, 0.01


@dataclass(frozen=True, eq=False)
class Transport:
    """A triangular map to standard variables r, from coordinates w along the axes of `frame`, widest first.

    y_i = (w_i - shift_i) exp(scale_i) and r_i = y_i + tanh(skew_i) sqrt(1 + y_i^2). Each row (kind, i, j, k)
    of `terms` adds its value times w_j w_k to that kind, with j and k below i, and w_-1 = 1.
    """

    frame: Peak
    terms: np.ndarray
    widths: np.ndarray  # of the values' priors
    values: np.ndarray

    @classmethod
    def around(cls, peak: Peak, inflation: float) -> Transport:
        """A Gaussian, with room for the bends that are likely: those of narrow axes by wide ones."""
        _, sigma, directions = np.linalg.svd(peak.axes)
        plain, bends = dict[tuple[int, ...], float](), dict[tuple[int, ...], float]()
        for i in range(len(sigma)):
            plain |= {
                (_SHIFT, i, -1, -1): 2.0,
                (_SCALE, i, -1, -1): 0.5,
                (_SKEW, i, -1, -1): _BEND * sigma[i],
            }
            plain |= {(_SHIFT, i, j, -1): 0.5 for j in range(i)}
            bends |= {(_SCALE, i, j, -1): _BEND * sigma[j] for j in range(i)}
            for j, k in combinations_with_replacement(range(i), 2):
                bends[_SHIFT, i, j, k] = _BEND * sigma[j] * min(sigma[k], 4 * sigma[i]) / sigma[i] / 2
        likely = sorted(bends.items(), key=lambda item: -item[1])[:_MOST_BENDS]
        chosen = plain | {term: min(width, 0.2) for term, width in likely if width > _LEAST_BEND}
        terms, frame = np.array(list(chosen)), Peak(peak.center, sigma[:, None] * directions)
        values = -np.log(inflation) * ((terms[:, 0] == _SCALE) & (terms[:, 2] == -1))
        return cls(frame, terms, np.array(list(chosen.values())), values)

    @property
    def _student(self) -> stats.rv_continuous:
        """The distribution of r. Its tails are heavier than those that were fitted."""
        return stats.multivariate_t(np.zeros(len(self.frame.center)), df=10 + len(self.frame.center))

    def _parts(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each term's monomial; and the shift, the scale and the skew."""
        (kind, i, j, k), padded = self.terms.T, np.column_stack([w, np.ones(len(w))])
        monomials, spread = padded[:, j] * padded[:, k], np.zeros((3, len(kind), w.shape[1]))
        spread[kind, np.arange(len(kind)), i] = self.values
        return monomials, (monomials @ spread)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        r = self._student.rvs(count, rng).reshape(count, -1)
        w = np.zeros_like(r)
        for i in range(r.shape[1]):
            shift, scale, skew = self._parts(w)[1][..., i]
            lean = np.tanh(skew)
            y = (r[:, i] - lean * np.sqrt(1 - lean**2 + r[:, i] ** 2)) / (1 - lean**2)
            w[:, i] = shift + y * np.exp(-_limited(scale))
        return self.frame.center + w @ self.frame.axes

    def _mapped(self, w: np.ndarray, slopes: bool = False) -> tuple[np.ndarray, ...]:
        """r and ln |dr / dw|; and with `slopes`, the derivatives of ln |dr / dw| - r^2 / 2 by the values."""
        monomials, (shift, scale, skew) = self._parts(w)
        scale, lean = _limited(scale), np.tanh(skew)
        y = (w - shift) * np.exp(scale)
        root = np.hypot(1, y)
        r, stretch = y + lean * root, 1 + lean * y / root
        log_stretch = np.sum(scale + np.log(stretch), axis=1)
        if not slopes:
            return r, log_stretch
        by_y = lean / root**3 / stretch - r * stretch
        by_kind = np.stack(
            [-by_y * np.exp(scale), by_y * y + 1, (y / root / stretch - r * root) * (1 - lean**2)]
        )
        return r, log_stretch, by_kind[self.terms[:, 0], :, self.terms[:, 1]].T * monomials

    def log_density(self, points: np.ndarray) -> np.ndarray:
        r, log_stretch = self._mapped(self.frame.standardised(points))
        return self._student.logpdf(r) + log_stretch - np.linalg.slogdet(self.frame.axes)[1]

    def fitted(self, points: np.ndarray, heights: np.ndarray, weights: np.ndarray) -> Transport:
        """By Gauss-Newton steps on the weighted squares of the log densities' difference, with r Gaussian."""
        w, weights = self.frame.standardised(points), weights / weights.sum()
        count = 1 / np.sum(weights**2)

        def misfit(r: np.ndarray, log_stretch: np.ndarray) -> np.ndarray:
            left = heights + np.sum(r**2, axis=1) / 2 - log_stretch
            return left - weights @ left

        def cost(model: Transport) -> float:
            """The variance of the misfit is unknown, and is integrated out."""
            variance = weights @ misfit(*model._mapped(w)) ** 2 + 0.01
            return count * np.log(variance) + np.sum((model.values / self.widths) ** 2)

        model, best = self, cost(self)
        for _ in range(10):
            *mapped, slopes = model._mapped(w, slopes=True)
            left, slopes = misfit(*mapped), (slopes - weights @ slopes) * np.sqrt(weights)[:, None]
            ridge = (weights @ left**2 + 0.01) / count / self.widths**2
            pull = slopes.T @ (left * np.sqrt(weights)) - ridge * model.values
            step = linalg.cho_solve(linalg.cho_factor(slopes.T @ slopes + np.diag(ridge)), pull)
            trials = (replace(model, values=model.values + step / 2**n) for n in range(6))
            model, now = next(((one, value) for one in trials if (value := cost(one)) < best), (model, best))
            gain, best = best - now, now
            if gain < 0.02 * count:
                break
        return model


def _limited(scale: np.ndarray) -> np.ndarray:
    return scale.clip(-5, 5)
