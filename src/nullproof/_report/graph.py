"""What a missingness graph says, in words."""

from nullproof._core.text import number
from nullproof._report.patterns import Record
from nullproof._report.plain import Block, Grid, Notes, count, names_text, p_text, sentences

_MECHANISMS = {
    "MCAR": "MCAR: the holes depend on no recorded variable.",
    "MAR": "MAR: the holes depend on other values, but only through complete columns",
    "NMAR": "NMAR: even given the complete columns, the holes depend on values that can be missing",
}
_ANSWERS = {
    "recoverable": "is recoverable",
    "not_recoverable": "is not recoverable",
    "unknown": "may or may not be recoverable",
    "no_effect": "is nil",
}


def mechanism_text(graph: Record) -> str:
    path = f", as in {graph['path']}." if graph["path"] else ""
    return f"The graph is {_MECHANISMS[graph['mechanism']]}{path}"


def graph_blocks(graph: Record, most_claims: int, most_lines: int) -> list[Block]:
    outside = f"It leaves out {names_text(graph['outside'])}." if graph["outside"] else ""
    notes = [("Graph", sentences(mechanism_text(graph), outside)), ("Implies", verdict(graph))]
    rows = [
        [own["independence"], p_text(own["p_adjusted"]), "rejected" * own["rejected"]]
        for own in graph["tests"][:most_claims]
        if own["p_value"] is not None
    ]
    return [
        Notes(notes),
        Grid(
            [["Independence, the least credible first", "Corrected p", ""], *rows] if rows else []
        ),
        *(block for own in graph["answers"] for block in answer_blocks(own, most_lines)),
    ]


def verdict(graph: Record) -> str:
    tests = [own for own in graph["tests"] if own["p_value"] is not None]
    if not tests:
        return "No independence was found that this table can test, so the graph is taken on trust."
    if rejected := sum(own["rejected"] for own in tests):
        return (
            f"The table contradicts the graph: it rejects {rejected:,} of "
            f"{count(len(tests), 'implied independence')}. An edge is lacking, most likely between "
            "such a pair. Mend the graph before trusting its answers."
        )
    return (
        f"The table agrees with {count(len(tests), 'implied independence')}. That does not prove "
        "the graph: others may imply the same."
    )


def answer_blocks(answer: Record, most: int = 30) -> list[Block]:
    if "unbiased" in answer:
        finding = "unbiased" if answer["unbiased"] else "biased, in general"
        text = f"On the rows that have all its variables, {answer['query']} is {finding}. "
        text += answer["reason"]
        return [Notes([("Deletion", text)])]
    head = f"{answer['query']} {_ANSWERS[answer['answer']]}"
    if answer.get("blame"):
        head += f", because of the edge {answer['blame']}"
    formula = answer["formula"].split("; ") if answer["formula"] else []
    is_effect, rows = "adjustment" in answer, answer["table"] or []
    cut = f"Only {most} of its {len(rows):,} lines fit here." * (len(rows) > most)
    text = sentences(f"{head}.", answer["reason"], cut)
    if is_effect:
        return [Notes([("Effect", text, *formula)]), _effects(rows[:most])]
    means = (answer["means"] or [])[:most]
    return [
        Notes([("Recover", text, *formula)]),
        _figures(rows[:most], "Share"),
        _figures(means, "Mean"),
    ]


def _figure(value: float | None, error: float | None = None) -> str:
    return "" if value is None else number(value, 100 * (error or 0))


def _share(value: float | None, error: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _figures(rows: list[Record], head: str) -> Grid:
    if not rows:
        return Grid()
    names = ["Of" if name == "mean_of" and head == "Mean" else name for name in rows[0]["at"]]
    fields = "estimate", "std_error", "complete_rows"
    places = _figure if head == "Mean" else _share
    cells = [
        [*map(str, own["at"].values()), *(places(own[f], own["std_error"]) for f in fields)]
        for own in rows
    ]
    return Grid([[*names, head, "Std. error", "Rows that have these"], *cells])


def _effects(rows: list[Record]) -> Grid:
    cells = [
        [
            *own["at"].values(),
            _figure(own["estimate"]),
            " to ".join(number(own[end]) for end in ("ci_low", "ci_high") if own[end] is not None),
            _figure(own["complete_rows"]),
        ]
        for own in rows
    ]
    return Grid(
        [["Change", "In", "Effect", "95% interval", "Rows that have these"], *cells] * bool(rows)
    )
