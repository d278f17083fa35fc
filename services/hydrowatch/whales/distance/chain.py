"""Linear algebra for a chain of Gaussian vectors in which each depends on its two neighbours alone.

The precision matrix is block tridiagonal, so the cost grows in proportion to the length of the chain.
"""

import numpy as np


class Chain:
    """``blocks`` (n, m, m) are the diagonal blocks. Those beside them are −diag(``links``), (n − 1, m)."""

    def __init__(self, blocks: np.ndarray, links: np.ndarray) -> None:
        self._links, self._given_next = links[..., None], np.empty_like(blocks)
        for t, block in enumerate(blocks):
            before = np.outer(links[t - 1], links[t - 1]) * self._given_next[t - 1] if t else 0
            self._given_next[t] = np.linalg.inv(block - before)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """Return the inverse of the precision times ``right``, (n, m, columns)."""
        forward = self._given_next @ right
        for t in range(1, len(right)):
            forward[t] += self._given_next[t] @ (self._links[t - 1] * forward[t - 1])
        return self._backward(forward)

    def draw(self, normal: np.ndarray) -> np.ndarray:
        """Turn standard normal values, (n, m, draws), into draws from the chain."""
        return self._backward(np.linalg.cholesky(self._given_next) @ normal)

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance of each value, (n, m), and of its step to the next vector, (n − 1, m)."""
        covariance = self._given_next[-1]
        own, with_next = [covariance.diagonal()], []
        for given, link in zip(self._given_next[-2::-1], self._links[::-1], strict=True):
            gain = given * link.T
            crossed = gain @ covariance
            covariance = given + crossed @ gain.T
            own.append(covariance.diagonal())
            with_next.append(crossed.diagonal())
        values = np.array(own[::-1])
        return values, values[1:] + values[:-1] - 2 * np.reshape(with_next[::-1], values[1:].shape)

    def _backward(self, values: np.ndarray) -> np.ndarray:
        for t in range(len(values) - 2, -1, -1):
            values[t] += self._given_next[t] @ (self._links[t] * values[t + 1])
        return values
