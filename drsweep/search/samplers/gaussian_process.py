"""A small Gaussian process with a Matérn 5/2 kernel, which takes milliseconds to fit.

scikit-learn's and Optuna's optimise their kernels to convergence, which takes as long as a short trial.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dtrtri

Array = NDArray[np.float64]
_FIT_STEPS = 10
_LOG_SCALE, _LOG_AMPLITUDE, _LOG_NOISE = 0.5, 0.0, -1.5
"""The priors' means."""


class GaussianProcess:
    """Fits the most probable scale of each parameter, amplitude and noise, under log-normal priors.

    Args:
        features: N×F, each spanning about 1.
        owners: For each of the F columns, the parameter whose scale it has.
        targets: N, standardised.
    """

    def __init__(self, features: Array, owners: NDArray[np.int_], targets: Array) -> None:
        self._features, self._owners, self._targets = features, owners, targets
        prior = np.append(np.full(owners.max() + 1, _LOG_SCALE), [_LOG_AMPLITUDE, _LOG_NOISE])
        logs, steps, last = prior, np.full(len(prior), 0.3), np.zeros(len(prior))
        for _ in range(_FIT_STEPS):  # Rprop, which needs no line search
            gradient = self._gradient(logs) - (logs - prior)
            steps *= np.where(gradient * last >= 0, 1.2, 0.5)
            logs, last = logs + steps * np.sign(gradient), gradient
        self._scales, (self._amplitude, self._noise) = np.exp(logs[owners]), np.exp(logs[-2:])

    def predict(self, candidates: Array, pending: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation. Trials that are `pending` lower the second near them."""
        known = np.vstack([self._features, pending]) * self._scales
        whiten = _whitening(self._amplitude * _matern(known, known)[0], self._noise)
        whitened = whiten @ (self._amplitude * _matern(known, candidates * self._scales)[0])
        count = len(self._targets)  # the factor is triangular, so its first rows know nothing of the pending
        mean = (whiten[:count, :count] @ self._targets) @ whitened[:count]
        return mean, np.sqrt(np.maximum(self._amplitude - (whitened**2).sum(axis=0), 1e-12))

    def _gradient(self, logs: Array) -> Array:
        """Of the log marginal likelihood."""
        scaled, (amplitude, noise) = self._features * np.exp(logs[self._owners]), np.exp(logs[-2:])
        kernel, slope = _matern(scaled, scaled)
        whiten = _whitening(amplitude * kernel, noise)
        inverse = whiten.T @ whiten
        weights = inverse @ self._targets
        residual = np.outer(weights, weights) - inverse
        pull = amplitude * residual * slope
        by_column = (scaled * (pull @ scaled)).sum(axis=0) - pull.sum(axis=1) @ scaled**2
        by_rest = [amplitude * (residual * kernel).sum() / 2, noise * np.trace(residual) / 2]
        return np.append(np.bincount(self._owners, by_column), by_rest)


def _matern(first: Array, second: Array) -> tuple[Array, Array]:
    """The kernel, and its derivative by minus half the squared distance."""
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    distance = np.sqrt(5 * np.maximum(squares, 0))
    decay = np.exp(-distance)
    return (1 + distance + distance**2 / 3) * decay, 5 / 3 * (1 + distance) * decay


def _whitening(covariance: Array, noise: float) -> Array:
    """The inverse of the Cholesky factor."""
    factor, _ = dpotrf(covariance + noise * np.eye(len(covariance)), lower=True)
    return np.asarray(dtrtri(factor, lower=True)[0])
