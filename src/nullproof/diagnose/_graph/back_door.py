"""A causal effect by back-door adjustment, from parts that are each recovered."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

from nullproof._core.arrays import Floats, Mask
from nullproof._core.errors import InputError
from nullproof.diagnose._graph.distribution import compared
from nullproof.diagnose._graph.identify import Factor, Formula, identify
from nullproof.diagnose._graph.obstacles import obstacle
from nullproof.diagnose._graph.plug_in import (
    Law,
    complete_rows,
    evaluate,
    nodes_of,
    standard_errors,
)
from nullproof.diagnose._graph.records import Records
from nullproof.diagnose._graph.structure import Nodes, Structure

_MOST_CANDIDATES = 500
_MOST_SETS = 8
_UNITS = {"number": "unit", "date": "day", "time": "hour", "duration": "second"}
_MOST_LEVELS = 50


@dataclass(frozen=True)
class Adjustment:
    treatment: int
    outcome: int
    covariates: list[int]
    #: The outcome given the treatment and the covariates, and the covariates by themselves.
    response: Formula
    population: Formula


def back_door_sets(graph: Structure, treatment: int, outcome: int) -> Iterator[Nodes]:
    """Recorded causes that block every path into the treatment, the smallest sets first."""
    cut = nx.restricted_view(graph.dag, [], list(graph.dag.out_edges(treatment))).copy()
    allowed = graph.variables - nx.descendants(graph.dag, treatment) - {treatment, outcome}
    minimal = nx.find_minimal_d_separator(cut, {treatment}, {outcome}, restricted=set(allowed))
    if minimal is None:
        return
    yield frozenset(minimal)
    ends = {treatment, outcome}
    causes = sorted(allowed & graph.ancestors(ends | graph.indicators(ends | minimal)))
    small = (frozenset(own) for size in range(len(causes)) for own in combinations(causes, size))
    for own in (*islice(small, _MOST_CANDIDATES), frozenset(causes)):
        if own != minimal and nx.is_d_separator(cut, {treatment}, {outcome}, set(own)):
            yield own


def adjustment(graph: Structure, treatment: int, outcome: int) -> Adjustment | None:
    for own in islice(back_door_sets(graph, treatment, outcome), _MOST_SETS):
        if obstacle(graph, own, frozenset()):
            continue
        population = identify(graph, own, frozenset())
        if population and (response := identify(graph, frozenset([outcome]), own | {treatment})):
            return Adjustment(treatment, outcome, sorted(own), response, population)
    return None


class Contrasts:
    """Each treatment against the first or, for a measurement, a unit between its quartiles."""

    def __init__(self, records: Records, plan: Adjustment) -> None:
        self._records, self._plan = records, plan
        self._inputs = [plan.treatment, *plan.covariates]
        self._rows = int(records.having([*self._inputs, plan.outcome]).sum())
        treatment, outcome = records.variables[plan.treatment], records.variables[plan.outcome]
        self._doses, self._unit = treatment.support, 1.0
        if not treatment.is_discrete:
            quartiles = np.quantile(treatment.values[treatment.seen], [0.25, 0.75], method="lower")
            self._doses = quartiles if np.ptp(quartiles) else treatment.support[[0, -1]]
            self._unit = float(np.ptp(self._doses))
        self._events = outcome.support[int(len(outcome.support) == 2) :] if outcome.levels else None
        if not 1 < len(self._doses) <= _MOST_LEVELS or len(outcome.levels) > _MOST_LEVELS:
            raise InputError(
                f"A treatment needs 2 to {_MOST_LEVELS} levels, and an outcome no more."
            )
        measures = [f"mean of {outcome.name}"]
        if self._events is not None:
            measures = [f"share with {outcome.name} = {outcome.text(at)}" for at in self._events]
        first, *others = map(treatment.text, self._doses)
        each = "" if treatment.is_discrete else f"each {_UNITS[treatment.kind]} of "
        changes = [f"{each}{treatment.name} from {first} to {other}" for other in others]
        self._index = pd.MultiIndex.from_product([changes, measures], names=["change", "outcome"])

    def estimate(self, records: Records) -> tuple[Floats, Law]:
        """With the law that is least supported by the table."""
        plan = self._plan
        response = evaluate(records, plan.response, [*self._inputs, plan.outcome])
        return self._differences(response, evaluate(records, plan.population, plan.covariates))

    def table(self, estimates: Floats, seed: int) -> pd.DataFrame:
        records, plan = self._records, self._plan
        nodes = nodes_of(plan.response) | nodes_of(plan.population)

        def deleted() -> Floats:
            rows = complete_rows(records, [*self._inputs, plan.outcome])
            return self._differences(rows, rows)[0]

        errors = standard_errors(records, nodes, lambda own: self.estimate(own)[0], seed)
        table = compared(estimates, errors, deleted).set_axis(self._index)
        reach = stats.norm.ppf(0.975) * table["std_error"]
        table.insert(2, "ci_low", table["estimate"] - reach)
        table.insert(3, "ci_high", table["estimate"] + reach)
        return table

    def _differences(self, response: Law, population: Law) -> tuple[Floats, Law]:
        plan = self._plan
        y = response.at([plan.outcome])
        Y = y if self._events is None else (y == self._events).astype(float)
        rows = response.weights * self._rows
        model = self._records.regression_on(self._inputs, response.at(self._inputs), rows)
        weakest = max(response, population, key=lambda law: law.unsupported[0])
        others, means = population.at(plan.covariates), []
        for dose in self._doses:
            at = np.column_stack([np.full(len(others), dose), others])
            means.append(population.weights @ model.means(Y, at))
            share = float(population.weights @ ~self._overlaps(response, at))
            weakest = weakest.doubting(share, Factor(plan.outcome, tuple(self._inputs), ()))
        return (np.array(means[1:]) - means[0]).ravel() / self._unit, weakest

    def _overlaps(self, response: Law, at: Floats) -> Mask:
        """Whether rows like these were seen to get this treatment."""
        W, rows = response.at(self._inputs), response.weights * self._rows
        if self._records.variables[self._plan.treatment].is_discrete:
            W, rows = W[W[:, 0] == at[0, 0]], rows[W[:, 0] == at[0, 0]]
        if not len(W):
            return np.zeros(len(at), dtype=bool)
        return self._records.regression_on(self._inputs, W, rows).covers(at)
