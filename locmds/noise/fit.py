"""Fit the positions together with whatever the stated noise leaves open."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.signal import USUAL_EXPONENT, per_neper
from locmds.noise.mixture import Mixture
from locmds.noise.offsets import Offsets, regress
from locmds.problem.build import path_loss_guess, spans
from locmds.problem.problem import Problem


@dataclass
class Fit:
    """A minimum of a problem whose weights are the readings' inverse variances."""

    problem: Problem
    state: Array  # (trials, s)
    cost: Array  # (trials, parts)
    trust: Array  # (trials, m): a reading's weight over that of a good one
    shift: Array  # (trials, m): what the fit added to each target
    # (trials,): the degrees of freedom behind a fitted scale; infinite if stated, 0 if unknown
    freedom: Array
    fitted: dict[str, Array]  # (trials,) by name: sigmas, the range offset and the path loss
    offset_covariance: Any = 0.0  # (trials, n, d, d), from the doubt about fitted offsets

    @classmethod
    def plain(cls, problem: Problem, state: Array, cost: Array) -> "Fit":
        shape = problem.weight.shape
        ones, zeros = np.broadcast_to(1.0, shape), np.broadcast_to(0.0, shape)
        return cls(problem, state, cost, ones, zeros, np.full(len(state), np.inf), {})

    def merged(self, trials: Array, other: "Fit") -> "Fit":
        """This fit with another one in place of the listed trials."""

        def put(whole: Array, part: Array) -> Array:
            whole = whole.copy()
            whole[trials] = part
            return whole

        target, weight = (
            put(getattr(self.problem, k), getattr(other.problem, k)) for k in ("target", "weight")
        )
        names = ("state", "cost", "trust", "shift", "freedom")
        arrays = {name: put(getattr(self, name), getattr(other, name)) for name in names}
        if np.ndim(other.offset_covariance):
            blocks = np.zeros((len(self.state), *other.offset_covariance.shape[1:]))
            arrays["offset_covariance"] = put(
                blocks + self.offset_covariance, other.offset_covariance
            )
        blank = np.full(len(self.state), np.nan)
        fitted = self.fitted | {
            k: put(self.fitted.get(k, blank), v) for k, v in other.fitted.items()
        }
        return Fit(replace(self.problem, target=target, weight=weight), **arrays, fitted=fitted)


class NoiseFit:
    """Alternates between the noise and the positions. `problem` has the readings as they came."""

    def __init__(self, batch: Batch, problem: Problem, state: Array) -> None:
        self.batch, self.given, self.problem, self.state = batch, problem, problem, state
        self.spans, self.present = spans(batch), problem.weight > 0
        self.laws = {kind: self._first_law(kind, span) for kind, span in self.spans.items()}
        self.cost: Array = np.empty(0)
        self.offsets: dict[str, Offsets] = {}
        if "rss" in self.spans:
            self.allow_offsets("rss")
        self.p0, self.exponent = path_loss_guess(batch)
        self.restored = np.zeros(self.present.shape, bool)  # readings that may not be doubted

    def _first_law(self, kind: str, span: slice) -> Mixture:
        readings, present = self.batch.readings[kind], self.present[:, span]
        variance = 1 / np.where(
            present, self.given.weight[:, span], self.given.weight[:, span].max() or 1
        )
        extra = np.ones((len(present), 1))
        if readings.noise is None:
            floor, shape, most = readings.jitter + 0 * variance, variance * readings.unrest, np.inf
        else:  # if repeats share a bias, their mean is only as good as one of them
            floor, shape, most = variance, variance * (readings.repeats - 1), 0.0
            extra *= 1e-20
        gross = self.batch.size if kind in ("range", "tdoa") else 20.0 if kind == "rss" else 1.0
        return Mixture(present, floor, shape, extra, most, kind == "range", kind != "rss", gross)

    def settle(self, rounds: int) -> None:
        for _ in range(rounds):
            before = self.problem.weight
            misses, doubt = self.left_out()
            common = self._common_scale(misses, doubt)
            for kind, law in self.laws.items():
                law.update(misses[:, self.spans[kind]], doubt[:, self.spans[kind]], common)
            self._reweigh()
            moved = self._fit_parameters()
            self.state, self.cost = self.problem.minimise(self.state, steps=25)
            change = np.abs(self.problem.weight - before).sum(axis=1) / (
                before.sum(axis=1) + 1e-300
            )
            if max(np.quantile(change, 0.9), moved) < 0.005:
                break

    def restore(self, rows: Array) -> None:
        """Give these readings their full weight back."""
        self.restored |= rows
        self._reweigh()
        self.state, self.cost = self.problem.minimise(self.state)

    def left_out(self) -> tuple[Array, Array]:
        """Each reading's residual from a fit without it, and the variance of that fit's
        prediction."""
        problem = self.problem
        self.leverage = leverage = np.minimum(problem.leverage(self.state), 1 - 1e-6)
        misses = problem.residuals(self.state)
        delays = np.hstack([law.weights()[1] for law in self.laws.values()])
        return misses / (1 - leverage) + delays, leverage / (1 - leverage) / (
            problem.weight + 1e-300
        )

    def _common_scale(self, misses: Array, doubt: Array) -> Any:
        """How much larger than assumed the noise is, over all kinds whose sigma is fitted."""
        if any(law.shares is not None for law in self.laws.values()):
            return 1.0
        variance = np.hstack([law.variance for law in self.laws.values()])
        fitted = np.hstack([law.present & (law.most_extra > 0) for law in self.laws.values()])
        spare = fitted * variance / (variance + doubt)
        misfit = (spare * misses**2 / (variance + doubt)).sum(axis=1, keepdims=True)
        total = spare.sum(axis=1, keepdims=True)
        return np.where(total > 0.3, misfit / (total + 1e-300), 1.0)

    def _reweigh(self) -> None:
        weight, delay = (
            np.hstack(a) for a in zip(*(law.weights() for law in self.laws.values()), strict=True)
        )
        weight, delay = np.where(self.restored, self.good_weight, weight), delay * ~self.restored
        target = self.given.target.copy()
        if span := self.spans.get("rss"):
            rss = np.nan_to_num(self.batch.readings["rss"].value)
            target[:, span, 0] = (self.p0 - rss) / per_neper(self.exponent)
        target[:, :, 0] -= delay + sum(offsets.added for offsets in self.offsets.values())
        self.problem = replace(self.problem, target=target, weight=weight)

    @property
    def good_weight(self) -> Array:
        return np.hstack([law.present / law.variance for law in self.laws.values()])

    def allow_offsets(self, kind: str) -> None:
        self.offsets[kind] = Offsets(self.batch, kind, self.present.shape[1])

    def _fit_parameters(self) -> float:
        """Step the devices' offsets and the path loss. Returns a measure of the longest step."""
        moved = 0.0
        for offsets in self.offsets.values():
            before = offsets.added
            offsets.update(self.problem, self.state)
            moved = max(
                moved, float(((offsets.added - before) ** 2 * self.good_weight).max()) ** 0.5 / 10
            )
            self._reweigh()
        stated = self.batch.path_loss
        if (span := self.spans.get("rss")) and None in (stated.p0, stated.exponent):
            slope = per_neper(self.exponent)
            basis = np.zeros((self.batch.trials, 2, self.present.shape[1]))
            basis[:, 0, span] = -1 / slope
            basis[:, 1, span] = self.problem.predicted(self.state)[:, span] / self.exponent
            pull, information, _ = regress(self.problem, self.state, basis)
            firm = np.array(
                [1e-3 if stated.p0 is None else 1e20, 2 if stated.exponent is None else 1e20]
            )
            pull[:, 1:] += (USUAL_EXPONENT - self.exponent) * 2
            step = np.linalg.solve(
                information * (1 + 1e-9 * np.eye(2)) + np.diag(firm), pull[:, :, None]
            )[:, :, 0]
            step /= np.maximum(np.abs(step / [6, 0.4]).max(axis=1, keepdims=True), 1)
            self.p0, self.exponent = (
                self.p0 + step[:, :1],
                np.maximum(self.exponent + step[:, 1:], 0.5),
            )
            law, scale = self.laws["rss"], (slope / per_neper(self.exponent)) ** 2
            law.floor, law.shape = law.floor * scale, law.shape * scale  # the noise is in decibels
            moved = max(moved, float(np.abs(step[:, 1]).max()))
        self._reweigh()
        return moved

    def result(self) -> Fit:
        batch, problem = self.batch, self.problem
        trust = np.minimum(problem.weight / (self.good_weight + 1e-300), 1) + ~self.present
        spare = self.present * np.minimum(2 * trust, 1) * (1 - self.leverage)
        fitted, freedom = {}, np.full(batch.trials, np.inf)
        for kind, span in self.spans.items():
            law, readings = self.laws[kind], batch.readings[kind]
            if readings.noise is None:
                sigma = np.sqrt(law.variance.mean(axis=1))
                fitted[f"{kind} sigma"] = sigma * (
                    per_neper(self.exponent[:, 0]) if kind == "rss" else 1
                )
                own = spare[:, span].sum(axis=1) + np.sum(readings.repeats - 1) / 2
                # A kind that only fills in beside a better one must not spoil that one's freedom.
                matters = self.leverage[:, span].sum(axis=1) > 0.2 * self.leverage.sum(axis=1)
                own = np.maximum(own, np.minimum(spare.sum(axis=1), 1))
                freedom = np.where(matters, np.minimum(freedom, own), freedom)
        if "range" in self.offsets:
            mean = self.offsets["range"].added[:, self.spans["range"]].mean(axis=1)
            fitted["range offset"] = np.where(mean != 0, mean, np.nan)
        if "rss" in self.spans:
            if batch.path_loss.p0 is None:
                fitted["rss p0"] = self.p0[:, 0]
            if batch.path_loss.exponent is None:
                fitted["rss exponent"] = self.exponent[:, 0]
        doubt = sum(offsets.node_covariance(problem.layout) for offsets in self.offsets.values())
        shift = problem.target[:, :, 0] - self.given.target[:, :, 0]
        return Fit(
            problem,
            self.state,
            self.cost,
            trust,
            shift,
            np.where(freedom > 0.3, freedom, 0),
            fitted,
            doubt,
        )
