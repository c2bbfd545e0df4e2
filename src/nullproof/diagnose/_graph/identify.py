"""Write a distribution in terms of what is observed. Each step is checked by d-separation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple

from nullproof.diagnose._graph.structure import Nodes, Structure

_SMALL_SET_WORK = 20_000
#: Factors to try in one search for an order.
_MOST_TRIALS = 200


class Factor(NamedTuple):
    """The law of `node` given other nodes, in the rows that have all the variables `observed`."""

    node: int
    given: tuple[int, ...]
    observed: tuple[int, ...]


@dataclass(frozen=True)
class Formula:
    """Either a product of the variables' factors, or the complete rows over their chance.

    In the second kind, the factors are those of the indicators. A product leaves the law of its
    `base` as observed, so it is right only given the base.
    """

    variables: tuple[int, ...]
    factors: tuple[Factor, ...]
    weighs: bool
    base: tuple[int, ...] = ()


def identify(graph: Structure, targets: Nodes, given: Nodes) -> Formula | None:
    query = targets | given
    relevant = _closure(graph, query)
    # A variable that hides itself cannot be summed over.
    helpers = (n for n in relevant - query if not graph.dag.has_edge(n, graph.indicator.get(n)))
    spare = sorted(helpers, key=lambda node: (node in graph.indicator, node))
    small = (frozenset(own) for size in range(3) for own in combinations(spare, size))
    for extra in islice(small, max(_SMALL_SET_WORK // (len(query) + 2) ** 3, 1)):
        if formula := _formula(graph, query | extra, given):
            return formula
    whole = graph.variables - graph.incomplete
    for variables in dict.fromkeys(
        [query | (whole & relevant), relevant, query | whole, graph.variables]
    ):
        if formula := _formula(graph, variables, given):
            for node in sorted(variables - query, reverse=True):
                formula = _formula(graph, frozenset(formula.variables) - {node}, given) or formula
            return formula
    return None


def formula_text(graph: Structure, formula: Formula, targets: list[int], given: list[int]) -> str:
    factors = " * ".join(_factor_text(graph, factor) for factor in reversed(formula.factors))
    if formula.weighs:
        every = f"P({graph.texts(formula.variables)}, {_observed(graph, formula.variables)})"
        factors = f"{every} / " + (f"({factors})" if len(formula.factors) > 1 else factors)
    if others := [node for node in formula.variables if node not in {*targets, *given}]:
        factors = f"sum over {graph.texts(others)} of {factors}"
    relation = "is proportional to" if given and not formula.base else "="
    return f"{query_text(graph, targets, given)} {relation} {factors}"


def query_text(graph: Structure, targets: list[int], given: list[int]) -> str:
    return f"P({graph.texts(targets)}{' | ' * bool(given)}{graph.texts(given)})"


def _factor_text(graph: Structure, factor: Factor) -> str:
    subject = graph.text(factor.node)
    if factor.node not in graph.variables:
        subject = subject.replace("missing", "observed", 1)
    conditions = list(map(graph.text, factor.given))
    conditions += [_observed(graph, factor.observed)] if factor.observed else []
    return f"P({subject}{' | ' * bool(conditions)}{', '.join(conditions)})"


def _observed(graph: Structure, nodes: tuple[int, ...]) -> str:
    return f"observed({graph.texts(graph.holed(nodes))})"


def _closure(graph: Structure, query: Nodes) -> Nodes:
    """The recorded causes of the query, of its holes, of their holes, and so on."""
    grown = graph.ancestors(query | graph.indicators(query)) & graph.variables
    return query if grown == query else _closure(graph, grown)


def _formula(graph: Structure, variables: Nodes, given: Nodes) -> Formula | None:
    ordered = tuple(sorted(variables))
    for base in dict.fromkeys([given, frozenset()]):
        factors = _ordered(variables - base, lambda n, rest, b=base: _law(graph, n, rest | b))  # type: ignore[misc]
        if factors is not None:
            return Formula(ordered, factors, False, tuple(sorted(base)))
    factors = _ordered(
        graph.indicators(variables), lambda n, rest: _chance(graph, n, rest | variables)
    )
    return None if factors is None else Formula(ordered, factors, True)


def _law(graph: Structure, node: int, earlier: Nodes) -> Factor | None:
    """P(node | earlier variables), if deleting the rows that lack what it needs leaves it so."""
    needed = (graph.reached([node], earlier) & earlier) - {node}
    observed = graph.holed(needed | {node})
    if graph.open_walk([node], graph.indicators(observed), needed):
        return None
    return Factor(node, tuple(sorted(needed)), tuple(observed))


def _chance(graph: Structure, node: int, earlier: Nodes) -> Factor | None:
    """P(observed | variables, earlier ones observed), if it can be read off the table."""
    needed = (graph.reached([node], earlier) & earlier) - {node}
    holes = graph.indicators(needed)
    if node in holes or graph.open_walk([node], holes, needed):
        return None
    observed = [at for at, own in graph.indicator.items() if own in needed | holes]
    return Factor(node, tuple(sorted(needed & graph.variables)), tuple(sorted(observed)))


def _ordered(
    nodes: Nodes, factor_of: Callable[[int, Nodes], Factor | None]
) -> tuple[Factor, ...] | None:
    """A chain rule in which every factor is recoverable, found from the last factor back."""
    tried: set[Nodes] = set()
    trials = iter(range(_MOST_TRIALS + len(nodes) ** 2))

    def chains(left: Nodes) -> Iterator[tuple[Factor, ...]]:
        if not left:
            yield ()
        for node in sorted(left, reverse=True):
            rest = left - {node}
            if (
                rest not in tried
                and next(trials, None) is not None
                and (last := factor_of(node, rest))
            ):
                tried.add(rest)
                yield from ((*chain, last) for chain in chains(rest))

    return next(chains(nodes), None)
