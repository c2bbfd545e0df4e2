"""Choose a model and close in on its regret from both sides until the verdict is settled."""

from dataclasses import dataclass, replace
from typing import Generic, Literal

import numpy as np

from nullproof._certify.adversary import Adversary, Witness
from nullproof._certify.budget import Budget, default_steps
from nullproof._certify.certificate import PRECISION, Certificate, precision_of
from nullproof._certify.problem import Game, Model, Prover

Method = Literal["auto", "sampled", "worst_case"]

_ATTACKS = 3
_MINIMAX_ROUNDS = 40
#: Rounds to play before turning to the proof for a model that no witness refutes.
_HOPEFUL_ROUNDS = 6
#: Steps spent on turning `approximately_certain` into `certain` when no witness rules it out.
_STEPS_FOR_CERTAINTY = 60
#: Refining stops when the upper bound is within this factor of the attained regret.
_TIGHT = 1.01


@dataclass(frozen=True)
class Settings:
    tolerance: float = 0.01
    absolute_tolerance: float | None = None
    method: Method = "auto"
    n_samples: int = 100
    budget: int | None = None
    refine: bool = False
    seed: int = 0

    def threshold(self, baseline: float) -> float:
        absolute = self.absolute_tolerance
        allowed = self.tolerance * baseline if absolute is None else absolute
        asks_for_certainty = (self.tolerance if absolute is None else absolute) == 0
        return float(PRECISION * baseline if asks_for_certainty else allowed)

    def steps(self, fit_cost: float) -> int:
        return default_steps(fit_cost) if self.budget is None else self.budget


@dataclass(frozen=True)
class Outcome(Generic[Model]):
    model: Model
    certificate: Certificate
    worst: Witness[Model]


@dataclass(eq=False)
class _Contender(Generic[Model]):
    source: str
    model: Model
    upper: float
    lower: float = 0.0
    worst: Witness[Model] | None = None
    prover: Prover[Model] | None = None
    examined: bool = False
    #: Its upper bound can be lowered no further.
    stuck: bool = False


class Search(Generic[Model]):
    def __init__(self, problem: Game[Model], settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.threshold = settings.threshold(problem.baseline)
        self.precision = precision_of(problem.baseline, self.threshold)
        self.budget = Budget(settings.steps(problem.fit_cost))
        self.adversary = Adversary(problem, self.budget, np.random.default_rng(settings.seed))
        self.contenders: list[_Contender[Model]] = []

    def run(self) -> Outcome[Model]:
        """The model with the best proof, or the plausible one if none is certified."""
        if self.settings.method != "auto" and self.problem.doubtful_rows:
            return self._run_paper_method()
        for source, model in self.problem.proposals():
            plausible = self._enter(source, model)
            if plausible.upper <= self.precision or not self.problem.doubtful_rows:
                return self._outcome(plausible)
        self._examine(plausible)
        self._close_in(plausible, choosing=True)
        best = self._best()
        chosen = best if best.upper <= self.threshold else plausible
        self._finish(chosen)
        return self._outcome(chosen)

    def judge(self, source: str, model: Model, sampled: float | None = None) -> Outcome[Model]:
        """Certify one model, good or bad."""
        contender = self._enter(source, model)
        if contender.upper > self.precision:
            self._examine(contender)
            self._close_in(contender, choosing=False)
            self._finish(contender)
        return self._outcome(contender, sampled)

    def _run_paper_method(self) -> Outcome[Model]:
        start = self.problem.fit([self.problem.plausible], np.ones(1), None).model
        if self.settings.method == "worst_case":
            return self.judge("worst_case", self.problem.least_worst_case(start, self.budget))
        # Algorithm 4 has its own budget: the samples are its definition.
        count = self.settings.n_samples
        sampler = Adversary(self.problem, Budget(count + 200), self.adversary.rng)
        samples = [
            sampler.witness(self.problem.random_edge(sampler.rng), start) for _ in range(count)
        ]
        sampler.witnesses = samples
        model = min(
            [start := sampler.minimax(start, np.inf) for _ in range(_HOPEFUL_ROUNDS)],
            key=lambda candidate: sampler.worst(candidate)[0],
        )
        estimate, worst = sampler.worst(model)
        self.adversary.keep(worst, model)
        return self.judge("sampled", model, estimate)

    def _enter(self, source: str, model: Model) -> _Contender[Model]:
        upper = self.problem.simple_bound(model)
        contender = _Contender(source, model, np.inf if np.isnan(upper) else upper)
        self.contenders.append(contender)
        return contender

    def _best(self) -> _Contender[Model]:
        return min(self.contenders, key=lambda contender: contender.upper)

    def _settled(self) -> bool:
        best = self._best().upper
        if best <= self.precision or self.budget.left <= 0:
            return True
        known = best <= self.threshold or self._forced()
        return known and not self.settings.refine

    def _update_lower_bounds(self) -> None:
        for contender in self.contenders:
            lower, worst = self.adversary.worst(contender.model)
            if lower > contender.lower or contender.worst is None:
                contender.lower, contender.worst = lower, worst

    def _examine(self, contender: _Contender[Model]) -> None:
        """Attack the model and, if it holds up, try the tighter bound."""
        contender.examined = True
        self.adversary.attack(contender.model, starts=self.problem.first_attacks)
        self._update_lower_bounds()
        if contender.lower <= self.threshold:
            self._tighten(contender)
        if self.problem.first_attacks < _ATTACKS and contender.upper > self.threshold:
            self.adversary.attack(contender.model, starts=1 + _ATTACKS)
            self._update_lower_bounds()

    def _target(self, contender: _Contender[Model]) -> float:
        """The upper bound at which work on this contender can stop."""
        if contender.lower <= self.precision:
            return self.precision
        return _TIGHT * contender.lower if self.settings.refine else self.threshold

    def _tighten(self, contender: _Contender[Model], *, overdraw: bool = False) -> bool:
        """Take one step with the prover. False if there is no step worth taking."""
        if (self.budget.left <= 0 and not overdraw) or contender.upper <= self._target(contender):
            return False
        first = contender.prover is None
        prover = contender.prover = contender.prover or self.problem.prover(contender.model)
        if prover is None or prover.exhausted:
            return False
        before = self.budget.spent
        prover.advance(self.budget, self._target(contender))
        contender.upper = min(contender.upper, prover.upper)
        # Now and then, see whether what the bound cannot rule out is real.
        due = first or int(before / 100) < int(self.budget.spent / 100)
        if due and contender.upper > self._target(contender):
            self.adversary.follow(contender.model, prover.suspects())
            self._update_lower_bounds()
        return True

    def _close_in(self, start: _Contender[Model], *, choosing: bool) -> None:
        """Branch on a hopeful model; while there is none, play the minimax game."""
        model, rounds = start.model, 0
        while not self._settled():
            hopeful = min(
                (c for c in self.contenders if c.lower <= self.threshold and not c.stuck),
                key=lambda contender: contender.lower,
                default=None,
            )
            decided = self._best().upper <= self.threshold or self._forced()
            safest = min(contender.lower for contender in self.contenders)
            refuting = safest > self.threshold and not decided
            converged = safest <= (1.005 if refuting else 1.1) * self.adversary.unavoidable
            patient = rounds < (_MINIMAX_ROUNDS if refuting else _HOPEFUL_ROUNDS)
            # A given model is judged alone: whether a better one exists is not the question.
            useful = choosing or (not hopeful and start.source != "given")
            if patient and useful and not converged:
                model, rounds = self._play_round(model, rounds, choosing), rounds + 1
                if choosing and not self._settled():
                    self._try_proofs(self.contenders[-1], rounds)
            elif hopeful is None or decided:
                break
            elif not hopeful.examined:
                self._examine(hopeful)
            elif not self._tighten(hopeful):
                hopeful.stuck = True

    def _play_round(self, model: Model, rounds: int, choosing: bool) -> Model:
        """Take the best model for the witnesses, then find new witnesses against it."""
        enough = np.inf if self.settings.refine else self.threshold
        model = self.adversary.minimax(model, enough)
        if not self._settled():
            self.adversary.attack(model, starts=4 if rounds == 0 else 2)
            self.adversary.attack(model, starts=min(rounds, 2), fresh=True)
            if choosing:
                self._enter("minimax", model)
        self._update_lower_bounds()
        return model

    def _try_proofs(self, contender: _Contender[Model], rounds: int) -> None:
        """A proof costs more than a round, so try one only for a clearly safer model."""
        tried = min((c.lower for c in self.contenders if c.prover), default=np.inf)
        if contender.lower <= min(self.threshold, 0.7 * tried):
            self._examine(contender)
        # The least worst-case loss gives the least simple bound, which suits high-leverage holes.
        due = (contender.lower <= self.threshold or rounds >= 3) and not self._forced()
        if due and not self._settled() and all(c.source != "worst_case" for c in self.contenders):
            self._enter("worst_case", self.problem.least_worst_case(contender.model, self.budget))
            self._update_lower_bounds()

    def _forced(self) -> bool:
        return self.adversary.unavoidable > self.threshold

    def _finish(self, chosen: _Contender[Model]) -> None:
        if not chosen.examined:
            self._examine(chosen)
        if self.settings.refine:
            self.adversary.attack(chosen.model, starts=6, fresh=True)
            self._update_lower_bounds()
            while self._tighten(chosen):
                pass
        elif chosen.upper <= self.threshold:
            limit = self.budget.spent + _STEPS_FOR_CERTAINTY
            while self.budget.spent < limit and self._tighten(chosen):
                pass
        elif chosen.prover is None and not self._forced():
            # An undecided verdict should say how close it is, even with the budget spent.
            self._tighten(chosen, overdraw=True)

    def _outcome(self, chosen: _Contender[Model], sampled: float | None = None) -> Outcome[Model]:
        self._update_lower_bounds()
        assert chosen.worst is not None
        worst = chosen.worst
        lower = max(
            chosen.lower, self.problem.exact_regret(chosen.model, worst.repair, worst.rival)
        )
        certificate = self.adversary.certificate(
            chosen.upper, lower, worst, self.threshold, chosen.source
        )
        return Outcome(chosen.model, replace(certificate, sampled_regret=sampled), worst)
