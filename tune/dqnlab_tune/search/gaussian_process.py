"""Gaussian process regression on noisy values, of which some are only lower bounds, and some only early signs.

Optuna's own process takes neither, and needs about as long for a suggestion as a quick trial does to train.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import log_ndtr

_ROUGHNESS_ALONE = 4.0
_SHARED_NOISE = 0.3  # the correlation between the luck in a run's early sign and in its value
_PRIOR_SPREAD = 1.2


class Observations(NamedTuple):
    inputs: np.ndarray  # from 0 to 1
    values: np.ndarray
    is_bound: np.ndarray
    is_early: np.ndarray  # these have a variance of about 1, in a unit of their own
    runs: np.ndarray  # equal for a value and the early sign of the same run


class _Parameters(NamedTuple):
    """The defaults are the medians of log-normal priors, for values with a variance of 1."""

    alone: np.ndarray  # the variance of each input's own curve
    roughness: np.ndarray  # of the joint surface, along each input
    together: float = 0.4  # the variance of that surface
    noise: float = 0.4
    early_noise: float = 0.4
    early_slope: float = 0.8  # of the early signs against the function
    early_own: float = 0.2  # the variance of what moves them alone, against the function's

    @classmethod
    def from_logarithms(cls, logarithms: np.ndarray) -> "_Parameters":
        by_input, others = np.split(np.exp(logarithms), [2 - len(cls._fields)])
        return cls(*by_input.reshape(2, -1), *others)


class GaussianProcess:
    """The function is a constant, plus a smooth curve for each input, plus a smooth surface over all of them.

    Early signs follow a multiple of it, plus another such function. The data decide how far to trust them.
    """

    def __init__(self, seen: Observations, is_unordered: np.ndarray) -> None:
        self._seen, self._is_unordered = seen, is_unordered
        exact = seen.values[~(seen.is_bound | seen.is_early)]
        self._centre, self._scale = exact.mean(), exact.std() or 1.0
        self._given = np.where(seen.is_early, seen.values, (seen.values - self._centre) / self._scale)
        self._targets, self._extra_noise = self._given.copy(), np.zeros(len(seen.values))
        self._apart = self._distances(seen.inputs, seen.inputs)
        self._curves = np.exp(-_ROUGHNESS_ALONE * self._apart)
        self._same_kind = seen.is_early[:, None] == seen.is_early
        self._shared_noise = (seen.runs[:, None] == seen.runs) * np.where(self._same_kind, 1, _SHARED_NOISE)
        count = len(is_unordered)
        prior = np.log(np.hstack(_Parameters(np.full(count, 0.3), np.full(count, 2.0))))
        self._condition(prior)
        self._condition(self._most_probable(prior))

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        squared = (first.T[:, :, None] - second.T[:, None, :]) ** 2
        squared[self._is_unordered] = squared[self._is_unordered] > 0
        return squared

    def _kernel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        found, distances = self._parameters, self._distances(first, second)
        curves = np.tensordot(found.alone, np.exp(-_ROUGHNESS_ALONE * distances), 1)
        return curves + found.together * np.exp(-np.tensordot(found.roughness, distances, 1))

    def _terms(self, tried: _Parameters) -> tuple[np.ndarray, ...]:
        """The observations' covariance, and the parts that its gradient needs."""
        early = self._seen.is_early
        surface = tried.together * np.exp(-np.tensordot(tried.roughness, self._apart, 1))
        kernel = np.tensordot(tried.alone, self._curves, 1) + surface
        slopes, spreads = np.where(early, tried.early_slope, 1), np.where(early, tried.early_noise, tried.noise) ** 0.5
        common, own = np.outer(slopes, slopes), tried.early_own * np.outer(early, early)
        noise = self._shared_noise * np.outer(spreads, spreads)
        return self._same_kind + kernel * (common + own) + noise, surface, kernel, common, own, noise

    def _most_probable(self, prior: np.ndarray) -> np.ndarray:
        early = self._seen.is_early

        def cost_and_gradient(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
            tried, offset = _Parameters.from_logarithms(logarithms), (logarithms - prior) / _PRIOR_SPREAD
            covariance, surface, kernel, common, own, noise = self._terms(tried)
            inverse, log_determinant = _inverted(covariance + np.diag(self._extra_noise))
            weights = inverse @ self._targets
            slope = inverse - np.outer(weights, weights)  # of twice the cost, in each entry of the covariance
            by_kernel, by_noise, by_factor = slope * (common + own), (slope * noise).sum(axis=1), slope * kernel
            gradient = _Parameters(
                tried.alone * np.tensordot(self._curves, by_kernel),
                -tried.roughness * np.tensordot(self._apart, by_kernel * surface),
                np.vdot(by_kernel, surface),
                by_noise[~early].sum(),
                by_noise[early].sum(),
                2 * np.vdot(by_factor[early], common[early]),
                np.vdot(by_factor, own),
            )
            cost = self._targets @ weights + log_determinant + offset @ offset
            return cost / 2, np.hstack(gradient) / 2 + offset / _PRIOR_SPREAD

        limits, options = np.transpose([prior - 5, prior + 4]), {"maxiter": 12, "ftol": 1e-4}
        return minimize(cost_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=limits, options=options).x

    def _condition(self, logarithms: np.ndarray) -> None:
        """Expectation propagation turns each bound into a value with extra noise, given all the others."""
        self._parameters, bound = _Parameters.from_logarithms(logarithms), self._seen.is_bound
        covariance = self._terms(self._parameters)[0]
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

    def _across(self, points: np.ndarray) -> np.ndarray:
        kernel = self._kernel(points, self._seen.inputs)
        return np.where(self._seen.is_early, self._parameters.early_slope * kernel, 1 + kernel)

    @property
    def noise(self) -> float:
        """The variance of one value about the function."""
        return self._scale**2 * self._parameters.noise

    def early_correlation(self) -> float:
        """Between the early signs and the function, over the inputs that were seen."""
        found, kernel = self._parameters, self._terms(self._parameters)[2]
        variance = max(0.0, kernel.diagonal().mean() - kernel.mean())
        of_signs = (found.early_slope**2 + found.early_own) * variance + found.early_noise
        return found.early_slope * (variance / of_signs) ** 0.5 if self._seen.is_early.any() else 0.0

    def mean(self, points: np.ndarray) -> np.ndarray:
        return self._centre + self._scale * self._across(points) @ (self._inverse @ self._targets)

    def covariance(self, points: np.ndarray) -> np.ndarray:
        across = self._across(points)
        return self._scale**2 * (1 + self._kernel(points, points) - across @ self._inverse @ across.T)

    def draw(self, points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of what the function, without its noise, may be at these points."""
        covariance = self.covariance(points) + 1e-6 * self._scale**2 * np.eye(len(points))
        return self.mean(points) + rng.normal(size=(count, len(points))) @ np.linalg.cholesky(covariance).T


def _inverted(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse of a covariance, and the logarithm of its determinant."""
    factor, _ = lapack.dpotrf(matrix, lower=True)
    lower, _ = lapack.dpotri(factor, lower=True)
    return lower + np.tril(lower, -1).T, 2 * np.log(factor.diagonal()).sum()
