"""Structures that make a distribution impossible to recover. docs/graphs.md has the proofs."""

from itertools import pairwise

import networkx as nx

from nullproof.diagnose._graph.structure import Nodes, Structure, Walk


def obstacle(graph: Structure, targets: Nodes, given: Nodes) -> Walk | None:
    """A walk from a variable of the query to its own indicator, which is to blame."""
    for node in graph.holed(targets) + graph.holed(given):
        end = graph.indicator[node]
        if walk := _collider_walk(graph, node, targets, given):
            return walk
        if _causes(graph, node, end) and any(
            _causes(graph, target, end) and _are_adjacent(graph, node, target) for target in targets
        ):
            return _collider_walk(graph, node, frozenset([node]), frozenset())
    return None


def _collider_walk(graph: Structure, node: int, targets: Nodes, given: Nodes) -> Walk | None:
    """It holds a target, and passes only hidden nodes and colliders that are in the query."""
    moves = []
    # A node is entered down an edge, or up one.
    for cause, effect in graph.dag.edges:
        for way in ("up", "down"):
            if cause in graph.hidden or (cause, way) == (node, "up"):
                moves.append((cause, way, effect, "down"))
        if cause in graph.hidden and (effect in graph.hidden or effect == node):
            moves.append((effect, "up", cause, "up"))
        if cause in graph.hidden and effect in (targets | given) - {node}:
            moves.append((effect, "down", cause, "up"))
    start, end = (node, "up", node in targets), (graph.indicator[node], "down", True)
    steps = nx.DiGraph(
        [
            ((a, way, has_target), (b, next_way, has_target or b in targets))
            for a, way, b, next_way in moves
            for has_target in (False, True)
        ]
    )
    try:
        walk = [state[0] for state in nx.shortest_path(steps, start, end)]
    except (nx.NetworkXNoPath, nx.NodeNotFound):
        return None
    # The proof needs each collider once.
    recorded = [at for at in walk if at not in graph.hidden]
    return walk if len(set(recorded)) == len(recorded) else None


def _sources(graph: Structure, node: int) -> set[int]:
    """The node, and all that cause it through hidden nodes alone."""
    edges = [edge for edge in graph.dag.edges if edge[1] in graph.hidden or edge[1] == node]
    part = nx.DiGraph(edges)
    part.add_node(node)
    return {node, *nx.ancestors(part, node)}


def _causes(graph: Structure, cause: int, effect: int) -> bool:
    return cause in _sources(graph, effect)


def _are_adjacent(graph: Structure, first: int, second: int) -> bool:
    return bool(_sources(graph, first) & _sources(graph, second) & {first, second, *graph.hidden})


def last_edge(graph: Structure, walk: Walk) -> str:
    *_, (cause, _) = pairwise(walk)
    return graph.walk_text(walk[-2:] if cause < len(graph.terms) else walk[-3:])
