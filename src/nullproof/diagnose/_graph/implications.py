"""The independences that a graph implies and that an incomplete table can test."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from nullproof.diagnose._graph.structure import Nodes, Structure


class Implication(NamedTuple):
    """`first` and `second` are independent, `given` others, in rows that have `observed`."""

    first: int
    second: int
    given: tuple[int, ...]
    observed: tuple[int, ...]

    def text(self, graph: Structure) -> str:
        given = f" given {graph.texts(self.given)}" if self.given else ""
        rows = f", in the rows that have {graph.texts(self.observed)}" if self.observed else ""
        return f"{graph.text(self.first)} is independent of {graph.text(self.second)}{given}{rows}"


def implications(graph: Structure) -> Iterator[Implication]:
    """One for each pair of nodes, if a small separating set is found that can be observed."""
    visible = frozenset(graph.dag) - graph.hidden
    for first, second in combinations(sorted(visible), 2):
        pair = frozenset([first, second])
        if pair & graph.indicators(pair) or graph.dag.has_edge(first, second):
            continue
        # A variable cannot be held fixed in the rows that lack it.
        allowed = visible - pair - {at for at, own in graph.indicator.items() if own in pair}
        whole = allowed - graph.incomplete
        found = (_separator(graph, first, second, own) for own in dict.fromkeys([whole, allowed]))
        if (separator := next((own for own in found if own is not None), None)) is not None:
            observed = graph.holed(pair | separator)
            given = sorted(separator - graph.indicators(observed))
            yield Implication(first, second, tuple(given), tuple(observed))


def _separator(graph: Structure, first: int, second: int, allowed: Nodes) -> Nodes | None:
    """It holds the indicator of each variable in play, since only observed values can be used."""
    included = graph.indicators([first, second])
    if not graph.open_walk([first], {second}, included):
        return included
    while True:
        # If any set separates the pair, their ancestors do (Tian, Paz and Pearl, 1998).
        found = (graph.ancestors([first, second, *included]) & allowed) | included
        for end, other in ((first, second), (second, first)):
            if other in (reached := graph.reached([end], found)):
                return None
            found = (reached & found) | included
        if graph.indicators(found) <= found:
            return found
        included |= graph.indicators(found)
