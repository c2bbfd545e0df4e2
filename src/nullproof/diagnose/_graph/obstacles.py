"""Structures that make a distribution impossible to recover. docs/graphs.md has the proofs."""

from itertools import pairwise

import networkx as nx

from nullproof.diagnose._graph.structure import Nodes, Structure, Walk


def obstacle(graph: Structure, targets: Nodes, given: Nodes) -> Walk | None:
    """A walk from a variable of the query to its own indicator, which is to blame."""
    for node in graph.holed(targets) + graph.holed(given):
        walk = _collider_walk(graph, node, targets | given)
        if walk and targets.intersection(walk):
            return walk
        if walk and _causes(graph, node, graph.indicator[node]):
            for target in sorted(targets):
                if _causes(graph, target, walk[-1]) and _are_adjacent(graph, node, target):
                    return walk
    return None


def _collider_walk(graph: Structure, node: int, colliders: Nodes) -> Walk | None:
    """It passes only hidden nodes, and `colliders` at which both its arrows point."""
    end = graph.indicator[node]
    steps = nx.DiGraph()
    steps.add_nodes_from([(node, "up"), (end, "down")])
    # A state is a node and the way it was entered: down an edge, or up one.
    for cause, effect in graph.dag.edges:
        for way in ("up", "down"):
            if cause in graph.hidden or (cause, way) == (node, "up"):
                steps.add_edge((cause, way), (effect, "down"))
        if cause in graph.hidden and (effect in graph.hidden or effect == node):
            steps.add_edge((effect, "up"), (cause, "up"))
        if cause in graph.hidden and effect in colliders - {node}:
            steps.add_edge((effect, "down"), (cause, "up"))
    try:
        return [at for at, _ in nx.shortest_path(steps, (node, "up"), (end, "down"))]
    except nx.NetworkXNoPath:
        return None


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
