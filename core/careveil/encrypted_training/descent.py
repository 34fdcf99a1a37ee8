"""The site's half of training: from each gradient to the next weights, by L-BFGS with a preconditioner.

Ciphertexts give no sign when a value leaves its range, so the site scores its own rows before it sends any weights.
From those scores it fits the cubic that stands in for the sigmoid, and it takes no step that raises the true loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from careveil.encrypted_training.scales import check_room, grid_of
from careveil.encrypted_training.shape import Shape
from careveil.encrypted_training.step import Examples, Step, forward
from careveil.errors import RefusedError
from careveil.federation.stages import FINISHED, State
from careveil.model.arrays import Floats

_MEMORY = 10
_CONFIDENCE = 0.999
_NEGLIGIBLE_EXCESS = 0.002
"""A loss for each row, above that of the exact fit, that is accepted however many rows there are."""
_LEAST_GAIN = 1e-5
"""As a share of the loss. A step that gains less is the last."""


@dataclass(frozen=True, eq=False)
class Descent:
    """Minimises the log loss of scores with a cubic, half the squared error of others, and a ridge penalty."""

    shape: Shape
    examples: Examples
    penalty: float
    most_steps: int

    def start(self) -> State:
        shape, examples = self.shape, self.examples
        for y, counts in zip(examples.y.T, examples.counts.T, strict=True):
            if len(np.unique(y[counts > 0])) < 2:
                raise RefusedError("a target is unknown, or the same, in every stored row; there is nothing to learn")
        weights = np.zeros((shape.scores, shape.units, shape.columns))
        if shape.is_network:
            weights = np.random.default_rng(0).normal(0, 0.3 / np.sqrt(shape.units * shape.columns), weights.shape)
            # A square has no slope at zero. Opposite signs cancel these, and leave the units nearly linear.
            weights[:, :, -1] = 1 / np.sqrt(shape.units)
        else:
            means = np.average(examples.y, axis=0, weights=examples.counts)
            weights[:, 0, -1] = np.where(shape.cubic, special.logit(means), means)
        none = np.zeros((0, weights.size))
        return {"steps": np.array(0), "weights": weights, "moves": none, "changes": none}

    def step(self, state: State) -> Step:
        """What to ask the store. Each cubic is the least-squares fit to the sigmoid at the rows' present scores."""
        weights, cubics = state["weights"].copy(), np.zeros((self.shape.scores, 4))
        for score in np.flatnonzero(self.shape.cubic):
            scores = (self.examples.x @ weights[score, 0])[self.examples.counts[:, score] > 0]
            middle = (scores.max() + scores.min()) / 2
            reach = max(scores.max() - middle, 1.0)
            powers = np.vander((scores - middle) / reach, 4, increasing=True)
            cubics[score] = np.linalg.solve(powers.T @ powers + 1e-6 * np.eye(4), powers.T @ special.expit(scores))
            # So the cubic is evaluated only between -1 and 1, on the very rows that it was fitted to.
            weights[score, 0, -1] -= middle
            weights[score] /= reach
        step = Step(self.shape, weights, cubics)
        check_room(step, self.examples)
        return step

    def advance(self, state: State, step: Step, answer: Floats) -> State:
        """The state after the store's answer to `step`. Once it holds `FINISHED`, its weights have been checked."""
        weights, moves, changes = state["weights"], state["moves"], state["changes"]
        gradient = answer + self._penalties * weights
        if "move" in state and np.vdot(state["move"], change := gradient - state["gradient"]) > 0:
            moves = np.vstack([moves, state["move"].ravel()])[-_MEMORY:]
            changes = np.vstack([changes, change.ravel()])[-_MEMORY:]
        before = self._loss(weights)
        move, after = self._search(weights, self._direction(gradient, moves, changes), before)
        if len(moves) and before - after <= _LEAST_GAIN * before:
            moves = changes = moves[:0]
            move, after = self._search(weights, self._direction(gradient, moves, changes), before)
        steps = state["steps"] + 1
        state = {"steps": steps, "weights": weights + move, "move": move, "gradient": gradient}
        is_last = before - after <= _LEAST_GAIN * before or steps >= self.most_steps
        if is_last or steps == 1:
            self._check_answer(step, answer)
        if is_last:
            self._check_fit(state["weights"], has_run_out=bool(steps >= self.most_steps))
            return state | {FINISHED: np.array(True)}
        return state | {"moves": moves, "changes": changes}

    def run(self, gradient: Callable[[Step], Floats]) -> State:
        state = self.start()
        while FINISHED not in state:
            step = self.step(state)
            state = self.advance(state, step, gradient(step))
        return state

    @cached_property
    def _penalties(self) -> Floats:
        """For each column. A linear model's intercept is free."""
        return np.append(np.full(self.shape.columns - 1, self.penalty), self.penalty * self.shape.is_network)

    def _loss(self, weights: Floats) -> float:
        scores, y = forward(self.shape, weights, self.examples.x)[1], self.examples.y
        losses = np.where(self.shape.cubic, np.logaddexp(0, scores) - y * scores, np.square(scores - y) / 2)
        return float(np.vdot(losses, self.examples.counts) + (self._penalties * weights**2).sum() / 2)

    def _hessian(self, curvatures: Floats) -> Floats:
        x = self.examples.x
        return np.asarray((x.T * curvatures) @ x + np.diag(self._penalties + 1e-6 * len(x)))

    @cached_property
    def _preconditioners(self) -> Floats:
        means = np.average(self.examples.y, axis=0, weights=self.examples.counts)
        usual = np.where(self.shape.cubic, means * (1 - means), 1.0) / self.shape.units
        return np.array([np.linalg.inv(self._hessian(counts)) for counts in (self.examples.counts * usual).T])

    def _direction(self, gradient: Floats, moves: Floats, changes: Floats) -> Floats:
        """The two loops of L-BFGS (Nocedal, 1980)."""

        def conditioned(vector: Floats) -> Floats:
            return (vector.reshape(gradient.shape) @ self._preconditioners).ravel()

        direction, shares = -gradient.ravel(), []
        for move, change in zip(moves[::-1], changes[::-1], strict=True):
            shares.append(move @ direction / (move @ change))
            direction = direction - shares[-1] * change
        direction = conditioned(direction)
        if len(moves):
            direction *= moves[-1] @ changes[-1] / (changes[-1] @ conditioned(changes[-1]))
        for move, change, share in zip(moves, changes, shares[::-1], strict=True):
            direction += (share - change @ direction / (move @ change)) * move
        return direction.reshape(gradient.shape)

    def _search(self, weights: Floats, direction: Floats, before: float) -> tuple[Floats, float]:
        """The direction, doubled or halved for as long as that lowers the loss, or no move at all; and its loss."""
        length, loss = 1.0, self._loss(weights + direction)
        for factor in (2.0, 0.5):
            while 2**-12 < length < 2**12:
                tried = self._loss(weights + direction * length * factor)
                if not (tried < loss or (factor < 1 and not loss < before)):
                    break
                length, loss = length * factor, tried
        return (direction * length, loss) if loss < before else (np.zeros_like(weights), before)

    def _check_answer(self, step: Step, answer: Floats) -> None:
        if not np.abs(answer - step.gradient(self.examples)).max() <= 2 * grid_of(step, self.examples):
            raise RefusedError(
                "the gradient from the ciphertexts is not that of the site's rows; replace the store, and if it "
                "happens again narrow the study's ranges so that extreme values are clipped"
            )

    def _check_fit(self, weights: Floats, has_run_out: bool) -> None:
        """A linear model must lie inside the confidence region of the exact fit, by Newton's decrement."""
        examples = self.examples
        for score, has_cubic in enumerate(() if self.shape.is_network else self.shape.cubic):
            own, counts = weights[score, 0], examples.counts[:, score]
            fitted = special.expit(examples.x @ own) if has_cubic else examples.x @ own
            gradient = (counts * (fitted - examples.y[:, score])) @ examples.x + self._penalties * own
            hessian = self._hessian(counts * fitted * (1 - fitted) if has_cubic else counts)
            allowed = max(special.chdtri(len(own), 1 - _CONFIDENCE) / 2, _NEGLIGIBLE_EXCESS * counts.sum())
            if not gradient @ np.linalg.solve(hessian, gradient) / 2 <= allowed:
                raise RefusedError(
                    f"the model had not settled after {self.most_steps} steps; raise learner.rounds"
                    if has_run_out
                    else "the scores spread too widely for a cubic to follow the sigmoid, so the model would be wrong; "
                    "raise learner.penalty, or train at the site"
                )
