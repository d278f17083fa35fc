"""The inverse covariance of a weekly series with gaps, in O(n²) and without forming it.

On a weekly grid the covariance matrix is Toeplitz, and one vector gives its whole inverse
(Gohberg and Semencul). A missing week is an unknown offset to one week, and an effect an
unknown offset to many: both come off that inverse as a correction of low rank.
"""

import numpy as np
from numpy.fft import irfft, rfft
from numpy.linalg import LinAlgError
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from scipy.linalg.lapack import dtrtri

from hydrowatch.core.compiled import summing_kernel
from hydrowatch.core.spectra import Floats
from hydrowatch.noise.episodes.deviations import Indices


class Precision:
    """A symmetric matrix over all n weeks of the grid, with zeros in the rows of missing weeks.

    It is A Aᵀ − B Bᵀ + Rᵀ S R. A and B are the lower triangular Toeplitz matrices whose first columns are the
    generators, R has the rows of the correction, and the diagonal S their signs.
    """

    def __init__(self, by_lag: Floats, seen: NDArray[np.bool_], effects: Floats | None = None) -> None:
        """Invert the covariance of the ``seen`` weeks. Rows H of ``effects`` add HᵀH to it."""
        n = self._n = len(by_lag)
        self._size = _padded(n)
        missing, weeks = np.flatnonzero(~seen), np.flatnonzero(seen)
        if len(missing) > len(weeks):  # The plain inverse is quicker then, and all of it is correction.
            self._generators, self._signs = np.zeros((2, n)), np.ones(len(weeks))
            whitener, self.log_det = _whitener(by_lag[np.abs(weeks[:, None] - weeks)])
            self._rows = whitener @ (weeks[:, None] == np.arange(n))
        else:
            self._generators, self.log_det = _durbin(by_lag)
            if not np.isfinite(self.log_det):
                raise LinAlgError("the covariance is not positive definite")
            self._rows, self._signs = np.zeros((0, n)), np.zeros(0)
            if len(missing):
                rows = _trench(self._generators[0], self._generators[1], missing)
                self._free(rows, rows[:, missing])
        self._spectra = rfft(self._generators, self._size)
        if effects is not None:
            solved = self.solve(effects)
            self._free(solved, solved @ effects.T + np.eye(len(effects)))

    def solve(self, vectors: Floats) -> Floats:
        """Return the product with each vector, shape (..., n)."""
        halves = irfft(rfft(vectors, self._size)[..., None, :] * self._spectra.conj(), self._size)
        halves[..., self._n :] = 0
        products = rfft(halves) * self._spectra
        toeplitz = irfft(products[..., 0, :] - products[..., 1, :], self._size)[..., : self._n]
        return toeplitz + (vectors @ self._rows.T * self._signs) @ self._rows

    def diagonal(self) -> Floats:
        return np.cumsum(self._generators[0] ** 2 - self._generators[1] ** 2) + self._signs @ self._rows**2

    def lag_sums(self) -> Floats:
        """Return the sum along each upper diagonal, shape (n,)."""
        products = rfft(self._generators * np.arange(self._n, 0, -1), self._size) * self._spectra.conj()
        spectra = rfft(self._rows, self._size)
        correction = self._signs @ (spectra.real**2 + spectra.imag**2)
        return irfft(products[0] - products[1] + correction, self._size)[: self._n]

    def _free(self, solved: Floats, gram: Floats) -> None:
        """Give each row of some H an unknown coefficient, which turns P into P − P Hᵀ (H P Hᵀ)⁻¹ H P.

        ``solved`` is H P. With the identity added to ``gram``, the coefficients are drawn from N(0, 1).
        """
        whitener, log_det = _whitener(gram)
        self._rows, self.log_det = np.vstack([self._rows, whitener @ solved]), self.log_det + log_det
        self._signs = np.append(self._signs, -np.ones(len(gram)))


def autocorrelation(vector: Floats) -> Floats:
    """Return the sums of products at lags 0 to n − 1."""
    return np.correlate(vector, vector, "full")[len(vector) - 1 :]


def toeplitz_products(by_lag: Floats, vector: Floats) -> Floats:
    """Multiply symmetric Toeplitz matrices, given by lag in shape (k, n), by vectors. The two broadcast."""
    n = vector.shape[-1]
    eigenvalues = 2 * rfft(by_lag, _padded(n)).real - by_lag[:, :1]
    return irfft(eigenvalues * rfft(vector, _padded(n)), _padded(n))[:, :n]


def _padded(n: int) -> int:
    return int(next_fast_len(2 * n, real=True))


def _whitener(matrix: Floats) -> tuple[Floats, float]:
    """The inverse of a matrix's Cholesky factor, and the matrix's log-determinant."""
    factor = np.linalg.cholesky(matrix)
    return dtrtri(factor, lower=True)[0], 2 * float(np.log(factor.diagonal()).sum())


@summing_kernel
def _durbin(by_lag: Floats) -> tuple[Floats, float]:
    """The inverse's two generators, and the log-determinant, which is not finite on failure."""
    n = len(by_lag)
    forward, backward = np.zeros(n), np.zeros(n)  # the prediction filter, and the same reversed
    forward[0] = backward[-1] = 1.0
    variance = by_lag[0]
    log_det = np.log(variance)
    for order in range(1, n):
        head, tail, lags = forward[: order + 1], backward[n - 1 - order :], by_lag[: order + 1]
        error = 0.0
        for i in range(order + 1):
            error += tail[i] * lags[i]
        reflection = -error / variance
        for i in range(order + 1):
            head[i], tail[i] = head[i] + reflection * tail[i], tail[i] + reflection * head[i]
        variance *= 1 - reflection**2
        log_det += np.log(variance)
    generators, scale = np.zeros((2, n)), 1 / np.sqrt(variance)
    for i in range(n):
        generators[0, i] = forward[i] * scale
        generators[1, i] = backward[i - 1] * scale if i else 0.0
    return generators, log_det


@summing_kernel
def _trench(a: Floats, b: Floats, weeks: Indices) -> Floats:
    """Return the rows of the inverse for some ascending weeks. Each row follows from the one above."""
    n, found = len(a), 0
    rows, diagonals = np.empty((len(weeks), n)), np.zeros(2 * n)
    for i in range(weeks[-1] + 1):
        row, ai, bi = diagonals[n - i : 2 * n - i], a[i], b[i]
        for j in range(n):
            row[j] += ai * a[j] - bi * b[j]
        if weeks[found] == i:
            rows[found], found = row, found + 1
    return rows
