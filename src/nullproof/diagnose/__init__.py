"""Why values are missing, and what can be recovered. Start with :func:`explain`."""

from typing import TYPE_CHECKING, Any

from nullproof._core.lazy import load

if TYPE_CHECKING:
    from nullproof.diagnose._explain import Diagnosis as Diagnosis
    from nullproof.diagnose._explain import explain as explain
    from nullproof.diagnose._graph.answers import Effect as Effect
    from nullproof.diagnose._graph.answers import Recovery as Recovery
    from nullproof.diagnose._graph.graph import MissingnessGraph as MissingnessGraph
    from nullproof.diagnose._little import little_test as little_test
    from nullproof.diagnose._patterns import Patterns as Patterns
    from nullproof.diagnose._patterns import patterns as patterns
    from nullproof.diagnose._permutation import permutation_test as permutation_test

_HOMES = {
    "Diagnosis": "_explain",
    "Effect": "_graph.answers",
    "MissingnessGraph": "_graph.graph",
    "Patterns": "_patterns",
    "Recovery": "_graph.answers",
    "explain": "_explain",
    "little_test": "_little",
    "patterns": "_patterns",
    "permutation_test": "_permutation",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    return load(__name__, name, _HOMES)


def __dir__() -> list[str]:
    return __all__
