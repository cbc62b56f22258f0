"""Gaussian process regression on noisy values, some of which are only lower bounds.

Optuna's own process takes no bounds, and needs about as long for a suggestion as a quick trial does to train.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import log_ndtr

# Medians of the log-normal priors, for values with a variance of 1 and inputs from 0 to 1.
_ALONE, _TOGETHER, _NOISE = 0.15, 0.4, 0.4  # variances: of each input's own curve, of their joint one, of a value
_ROUGHNESS_ALONE, _ROUGHNESS_TOGETHER = 4.0, 2.0
_PRIOR_SPREAD = 1.2


class GaussianProcess:
    """The function is a constant, plus a smooth curve for each input, plus a smooth surface over all of them."""

    def __init__(self, inputs: np.ndarray, values: np.ndarray, is_bound: np.ndarray, is_unordered: np.ndarray) -> None:
        self._inputs, self._is_bound, self._is_unordered = inputs, is_bound, is_unordered
        self._centre, self._scale = values.mean(), values.std() or 1.0
        self._given = (values - self._centre) / self._scale
        self._targets, self._extra_noise = self._given.copy(), np.zeros(len(values))
        count = inputs.shape[1]
        prior = np.log([*[_ALONE] * count, *[_ROUGHNESS_TOGETHER] * count, _TOGETHER, _NOISE])
        self._condition(prior)
        self._condition(self._most_probable(prior))

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        squared = (first.T[:, :, None] - second.T[:, None, :]) ** 2
        squared[self._is_unordered] = squared[self._is_unordered] > 0
        return squared

    def _kernel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        (alone, roughness, together, _), distances = self._parameters, self._distances(first, second)
        curves = np.tensordot(alone, np.exp(-_ROUGHNESS_ALONE * distances), 1)
        return 1 + curves + together * np.exp(-np.tensordot(roughness, distances, 1))

    def _most_probable(self, prior: np.ndarray) -> np.ndarray:
        distances = self._distances(self._inputs, self._inputs).reshape(self._inputs.shape[1], -1)
        curves, size = np.exp(-_ROUGHNESS_ALONE * distances), len(self._targets)

        def cost_and_gradient(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
            alone, roughness, together, noise = _unpacked(logarithms)
            surface = together * np.exp(-roughness @ distances)
            covariance = (1 + alone @ curves + surface).reshape(size, size) + np.diag(noise + self._extra_noise)
            inverse, log_determinant = _inverted(covariance)
            weights, offset = inverse @ self._targets, (logarithms - prior) / _PRIOR_SPREAD
            slope = (inverse - np.outer(weights, weights)).ravel()
            by_input = [alone * (curves @ slope), -roughness * (distances @ (slope * surface))]
            gradient = np.concatenate([*by_input, [slope @ surface, noise * slope[:: size + 1].sum()]])
            return (
                self._targets @ weights + log_determinant + offset @ offset
            ) / 2, gradient / 2 + offset / _PRIOR_SPREAD

        limits, options = np.transpose([prior - 5, prior + 4]), {"maxiter": 12, "ftol": 1e-4}
        return minimize(cost_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=limits, options=options).x

    def _condition(self, logarithms: np.ndarray) -> None:
        """Expectation propagation turns each bound into a value with extra noise, given all the others."""
        self._parameters, bound = _unpacked(logarithms), self._is_bound
        covariance = self._kernel(self._inputs, self._inputs) + self._parameters[3] * np.eye(len(bound))
        for _ in range(4 if bound.any() else 0):
            inverse, _ = _inverted(covariance + np.diag(self._extra_noise))
            mean = (self._targets - inverse @ self._targets / inverse.diagonal())[bound]
            variance = (1 / inverse.diagonal() - self._extra_noise)[bound]
            margin = (mean - self._given[bound]) / np.sqrt(variance)
            hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
            shrinkage = np.clip(hazard * (hazard + margin), 1e-3, 1 - 1e-3)
            self._targets[bound] = mean + np.sqrt(variance) * hazard / shrinkage
            self._extra_noise[bound] = variance * (1 / shrinkage - 1)
        self._inverse, _ = _inverted(covariance + np.diag(self._extra_noise))

    def mean(self, points: np.ndarray) -> np.ndarray:
        return self._centre + self._scale * self._kernel(points, self._inputs) @ (self._inverse @ self._targets)

    def covariance(self, points: np.ndarray) -> np.ndarray:
        across = self._kernel(points, self._inputs)
        return self._scale**2 * (self._kernel(points, points) - across @ self._inverse @ across.T)

    def draw(self, points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of what the function, without its noise, may be at these points."""
        covariance = self.covariance(points) + 1e-6 * self._scale**2 * np.eye(len(points))
        return self.mean(points) + rng.normal(size=(count, len(points))) @ np.linalg.cholesky(covariance).T


def _unpacked(logarithms: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
    *by_input, together, noise = np.exp(logarithms)
    alone, roughness = np.reshape(by_input, (2, -1))
    return alone, roughness, together, noise


def _inverted(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse of a covariance, and the logarithm of its determinant."""
    factor, _ = lapack.dpotrf(matrix, lower=True)
    lower, _ = lapack.dpotri(factor, lower=True)
    return lower + np.tril(lower, -1).T, 2 * np.log(factor.diagonal()).sum()
