"""The inverse covariance of a weekly series with gaps, in O(n²) and without forming it.

On a weekly grid the covariance matrix is Toeplitz, and one vector gives its whole inverse
(Gohberg and Semencul). A missing week is an unknown offset to one week, and an effect an
unknown offset to many: both come off that inverse as a correction of low rank.
"""

from abc import ABC, abstractmethod

import numpy as np
from numba import njit
from numpy.fft import irfft, rfft
from numpy.linalg import LinAlgError
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from scipy.linalg.lapack import dtrtri

from hydrowatch.noise.forecaster.kernel import Array, Indices


class Precision(ABC):
    """A symmetric matrix over all n weeks of the grid, with zeros in the rows of missing weeks."""

    log_det: float
    """The log-determinant of the covariance."""

    @abstractmethod
    def solve(self, vectors: Array) -> Array:
        """The product with each vector, shape (..., n)."""

    @abstractmethod
    def rows(self, weeks: Indices) -> Array:
        """Return the rows of some weeks, shape (len(weeks), n)."""

    @abstractmethod
    def diagonal(self) -> Array: ...

    @abstractmethod
    def lag_sums(self) -> Array:
        """The sum along each upper diagonal, shape (n,)."""


def invert(by_lag: Array, seen: NDArray[np.bool_], effects: Array | None = None) -> Precision:
    """The precision of the ``seen`` weeks. Rows H of ``effects`` add HᵀH to their covariance."""
    missing = np.flatnonzero(~seen)
    precision: Precision
    if 2 * len(missing) > len(seen):
        precision = _Dense(by_lag, np.flatnonzero(seen))
    else:
        precision = _Toeplitz(by_lag)
        if len(missing):
            rows = precision.rows(missing)
            precision = _WithFreeOffsets(precision, rows, rows[:, missing])
    if effects is not None:
        solved = precision.solve(effects)
        precision = _WithFreeOffsets(precision, solved, solved @ effects.T + np.eye(len(effects)))
    return precision


def autocorrelation(vectors: Array) -> Array:
    """The sums of products at lags 0 to n − 1, added up over vectors of shape (k, n)."""
    n = vectors.shape[1]
    spectra = rfft(vectors, _padded(n))
    return irfft((spectra.real**2 + spectra.imag**2).sum(axis=0), _padded(n))[:n]


def toeplitz_products(by_lag: Array, vector: Array) -> Array:
    """Multiply symmetric Toeplitz matrices, given by lag in shape (k, n), by vectors. The two broadcast."""
    n = vector.shape[-1]
    eigenvalues = 2 * rfft(by_lag, _padded(n)).real - by_lag[:, :1]
    return irfft(eigenvalues * rfft(vector, _padded(n)), _padded(n))[:, :n]


class _Toeplitz(Precision):
    """A Aᵀ − B Bᵀ, for the lower triangular Toeplitz matrices whose first columns are the generators."""

    def __init__(self, by_lag: Array) -> None:
        self._generators, self.log_det = _durbin(by_lag)
        if not np.isfinite(self.log_det):
            raise LinAlgError("the covariance is not positive definite")
        self._n, self._size = len(by_lag), _padded(len(by_lag))
        self._spectra = rfft(self._generators, self._size)

    def solve(self, vectors: Array) -> Array:
        halves = irfft(rfft(vectors, self._size)[..., None, :] * self._spectra.conj(), self._size)
        halves[..., self._n :] = 0
        products = rfft(halves) * self._spectra
        return irfft(products[..., 0, :] - products[..., 1, :], self._size)[..., : self._n]

    def rows(self, weeks: Indices) -> Array:
        return _trench(self._generators[0], self._generators[1], weeks)

    def diagonal(self) -> Array:
        return np.cumsum(self._generators[0] ** 2 - self._generators[1] ** 2)

    def lag_sums(self) -> Array:
        products = rfft(self._generators * np.arange(self._n, 0, -1), self._size) * self._spectra.conj()
        return irfft(products[0] - products[1], self._size)[: self._n]


class _WithFreeOffsets(Precision):
    """P − P H (Hᵀ P H)⁻¹ Hᵀ P is the precision when each column of H has an unknown coefficient.

    With the identity added to that Gram matrix, the coefficients are drawn from N(0, 1).
    """

    def __init__(self, base: Precision, solved: Array, gram: Array) -> None:
        whitener, log_det = _whitener(gram)
        self._base, self._correction, self.log_det = base, whitener @ solved, base.log_det + log_det

    def solve(self, vectors: Array) -> Array:
        return self._base.solve(vectors) - vectors @ self._correction.T @ self._correction

    def rows(self, weeks: Indices) -> Array:
        return self._base.rows(weeks) - self._correction[:, weeks].T @ self._correction

    def diagonal(self) -> Array:
        return self._base.diagonal() - np.einsum("ij,ij->j", self._correction, self._correction)

    def lag_sums(self) -> Array:
        return self._base.lag_sums() - autocorrelation(self._correction)


class _Dense(Precision):
    """The plain inverse, which is quicker when most weeks are missing."""

    def __init__(self, by_lag: Array, seen: Indices) -> None:
        self._n, self._seen, self._lags = len(by_lag), seen, np.abs(seen[:, None] - seen)
        whitener, self.log_det = _whitener(by_lag[self._lags])
        self._inverse = whitener.T @ whitener

    def solve(self, vectors: Array) -> Array:
        return self._on_grid(vectors[..., self._seen] @ self._inverse)

    def rows(self, weeks: Indices) -> Array:
        return self._on_grid((weeks[:, None] == self._seen) @ self._inverse)

    def diagonal(self) -> Array:
        return self._on_grid(np.diag(self._inverse))

    def lag_sums(self) -> Array:
        return np.bincount(self._lags.ravel(), np.triu(self._inverse).ravel(), self._n).astype(float)

    def _on_grid(self, values: Array) -> Array:
        spread = np.zeros((*values.shape[:-1], self._n))
        spread[..., self._seen] = values
        return spread


def _padded(n: int) -> int:
    return int(next_fast_len(2 * n, real=True))


def _whitener(matrix: Array) -> tuple[Array, float]:
    """The inverse of a matrix's Cholesky factor, and the matrix's log-determinant."""
    factor = np.linalg.cholesky(matrix)
    return dtrtri(factor, lower=True)[0], 2 * float(np.log(factor.diagonal()).sum())


@njit("(f8[::1],)", cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _durbin(by_lag: Array) -> tuple[Array, float]:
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


@njit("(f8[::1], f8[::1], intp[::1])", cache=True, nogil=True, fastmath={"contract"})
def _trench(a: Array, b: Array, weeks: Indices) -> Array:
    """Rows of the inverse. Each follows from the one above, and the lower half mirrors the upper."""
    n = len(a)
    rows, diagonals = np.empty((len(weeks), n)), np.zeros(2 * n)
    last = 0
    for week in weeks:
        last = max(last, min(week, n - 1 - week))
    for i in range(last + 1):
        row, ai, bi = diagonals[n - i : 2 * n - i], a[i], b[i]
        for j in range(n):
            row[j] += ai * a[j] - bi * b[j]
        for k in range(len(weeks)):
            if weeks[k] == i:
                for j in range(n):
                    rows[k, j] = row[j]
            elif weeks[k] == n - 1 - i:
                for j in range(n):
                    rows[k, j] = row[n - 1 - j]
    return rows
