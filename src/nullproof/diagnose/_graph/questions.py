"""Put a question to a graph and, where there is a formula, to the table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from nullproof._core.errors import InputError
from nullproof._core.progress import report
from nullproof._core.repeatable import one_thread, stream
from nullproof.diagnose._features import holm
from nullproof.diagnose._graph.answers import Deletion, Effect, Recovery
from nullproof.diagnose._graph.back_door import Contrasts, adjustment, back_door_sets
from nullproof.diagnose._graph.distribution import Distribution
from nullproof.diagnose._graph.identify import formula_text, identify, query_text
from nullproof.diagnose._graph.implications import Implication
from nullproof.diagnose._graph.independence import independence_test
from nullproof.diagnose._graph.obstacles import last_edge, obstacle
from nullproof.diagnose._graph.plug_in import Gap, Law, evaluate
from nullproof.diagnose._graph.records import Records
from nullproof.diagnose._graph.structure import Structure

_MOST_TESTED_ROWS = 20_000
#: Shares of the rows with none like them observed: worth a word, and too many for an estimate.
_THIN, _TOO_THIN = 0.005, 0.05


def tested(
    graph: Structure, claims: list[Implication], records: Records, seed: int
) -> pd.DataFrame:
    if len(records) > _MOST_TESTED_ROWS:
        rows = stream(seed, 0).choice(len(records), _MOST_TESTED_ROWS, replace=False)
        records = records.rows(rows, records.values)
    results: list[tuple[str, int, float]] = []
    with one_thread():
        for claim in claims:
            report("Testing the graph", len(results) / len(claims))
            results.append((claim.text(graph), *independence_test(records, claim)))
    table = pd.DataFrame(results, columns=["independence", "rows", "p_value"])
    p_values = table["p_value"].to_numpy(float, copy=True)
    p_values[~np.isnan(p_values)] = holm(p_values[~np.isnan(p_values)])
    table = table.assign(p_adjusted=p_values, rejected=p_values < 0.05)
    return table.sort_values("p_value", kind="stable", ignore_index=True)


def recovery(
    graph: Structure, targets: list[int], given: list[int], records: Records | None, seed: int
) -> Recovery:
    query, sets = query_text(graph, targets, given), (frozenset(targets), frozenset(given))
    if walk := obstacle(graph, *sets):
        reason = (
            f"Along {graph.walk_text(walk)}, the holes of {graph.name(walk[0])!r} depend on its "
            "own value. Different distributions then give the same table."
        )
        return Recovery(query, "not_recoverable", None, last_edge(graph, walk), reason)
    if (formula := identify(graph, *sets)) is None:
        reason = "No formula was found, and no proof that there is none."
        return Recovery(query, "unknown", reason=reason)
    result = Recovery(query, "recoverable", formula_text(graph, formula, targets, given))
    if records is None:
        return result
    try:
        with _estimating(graph):
            distribution = Distribution(records, targets, given)
            law = evaluate(records, formula, given + targets)
            caveat = _support(graph, law)
            shares, means = distribution.tables(formula, law, seed)
    except InputError as error:
        return replace(result, reason=f"There is no estimate. {error}")
    return replace(result, reason=caveat, table=shares, means=means)


def effect(
    graph: Structure, treatment: int, outcome: int, records: Records | None, seed: int
) -> Effect:
    x, y = graph.text(treatment), graph.text(outcome)
    query = f"The effect of {x} on {y}"
    if not nx.has_path(graph.dag, treatment, outcome):
        return Effect(query, "no_effect", reason="The graph has no directed path between them.")
    if (plan := adjustment(graph, treatment, outcome)) is None:
        reason = "No recorded variables block the back-door paths."
        if (own := next(back_door_sets(graph, treatment, outcome), None)) is not None:
            response = query_text(graph, [outcome], [treatment, *sorted(own)])
            part = (
                response if identify(graph, own, frozenset()) else f"P({graph.texts(sorted(own))})"
            )
            reason = f"Adjustment needs {part}, for which no formula was found."
        return Effect(query, "unknown", reason=reason)
    inputs, others = [treatment, *plan.covariates], graph.texts(plan.covariates)
    adjusted, parts = query_text(graph, [outcome], inputs), [(plan.response, [outcome], inputs)]
    if others:
        adjusted = f"sum over {others} of {adjusted} * P({others})"
        parts.append((plan.population, plan.covariates, []))
    details = [formula_text(graph, *part) for part in parts]
    details = [text for text in details if len(set(text.split(" = "))) > 1 or " = " not in text]
    formula = "; ".join([f"P({y} | do({x})) = {adjusted}", *details])
    result = Effect(query, "recoverable", list(map(graph.name, plan.covariates)), formula)
    if records is None:
        return result
    try:
        with _estimating(graph):
            contrasts = Contrasts(records, plan)
            estimates, weakest = contrasts.estimate(records)
            caveat = _support(graph, weakest)
            return replace(result, reason=caveat, table=contrasts.table(estimates, seed))
    except InputError as error:
        return replace(result, reason=f"There is no estimate. {error}")


def deletion(graph: Structure, outcome: int, predictors: list[int]) -> Deletion:
    query = f"{graph.text(outcome)} ~ {' + '.join(map(graph.text, predictors)) or 1}"
    holes = graph.indicators([outcome, *predictors])
    walk = graph.open_walk([outcome], holes, predictors)
    if walk is None:
        reason = (
            "Given the predictors, whether a row is complete does not depend on its outcome. The "
            "regression's form must still be right."
        )
        return Deletion(query, True, None, reason)
    blame = graph.walk_text(walk)
    reason = f"Given the predictors, the outcome still bears on whether a row is complete: {blame}."
    if predictors and not graph.open_walk(predictors, holes, [outcome]):
        reason += " A logistic regression is the exception: only its intercept is biased."
    return Deletion(query, False, blame, reason)


@contextmanager
def _estimating(graph: Structure) -> Iterator[None]:
    try:
        with one_thread():
            yield
    except Gap as gap:
        raise InputError(f"No row has all of {graph.texts(graph.holed(gap.args[0]))}.") from None


def _support(graph: Structure, law: Law) -> str:
    share, factor = law.unsupported
    if factor is None or share < _THIN:
        return ""
    text = (
        f"For {share:.1%} of the rows, no row with like values of {graph.texts(factor.given)} "
        f"shows {graph.name(factor.node)!r}."
    )
    if share > _TOO_THIN:
        raise InputError(text)
    return f"{text} The estimate guesses there."
