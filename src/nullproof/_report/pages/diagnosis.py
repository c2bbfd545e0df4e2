"""The pages of a diagnosis and of a graph."""

from nullproof import plot
from nullproof._report import diagnosis as words
from nullproof._report.graph import graph_blocks, mechanism_text, verdict
from nullproof._report.page import Illustration, Page, Section
from nullproof._report.patterns import Record, column_blocks, pattern_notes
from nullproof._report.plain import Grid, Notes, p_text, percent, sentences
from nullproof._report.treatment import Origin, advice_notes
from nullproof.diagnose import Diagnosis, MissingnessGraph

_MOST_LINES = 200
_MOST_TESTS = 25
_TONES = {"evidence_against_mcar": "bad", "weak_evidence": "open", "untestable": "open"}
_GRAPH = "An arrow is a direct cause. The lack of one is an assumption too."


def diagnosis_page(result: Diagnosis, origin: Origin | None = None) -> Page:
    outcome = result.to_dict()
    graph = outcome["graph"]
    lead = [
        ("Finding", words.grounds(outcome)),
        ("Graph", sentences(mechanism_text(graph), verdict(graph)) if graph else ""),
        *words.finding_notes(outcome),
        *advice_notes(outcome, origin),
    ]
    sections = [Section("Where the holes are", [Notes(pattern_notes(outcome)), *_pictures(result)])]
    if result._inquiry:
        drawing = Illustration(plot.graph(result._inquiry.graph), _GRAPH)
        blocks = graph_blocks(graph, _MOST_TESTS, _MOST_LINES)
        sections.insert(0, Section("The graph", [drawing, *blocks]))
    sections += [
        Section(
            "Columns with holes", column_blocks(outcome, _MOST_LINES, words.strongest(outcome))
        ),
        Section("The strongest links between holes and values", [_links(outcome)]),
    ]
    headline, tone = words.HEADLINES[result.conclusion], _TONES.get(result.conclusion, "plain")
    return Page(headline, [Notes(lead)], sections, tone, "nullproof diagnose")


def graph_page(graph: MissingnessGraph) -> Page:
    lead = (
        Notes([("Graph", mechanism_text(graph.to_dict()))]),
        Illustration(plot.graph(graph), _GRAPH),
    )
    return Page("", lead, subject="A missingness graph")


def holes_illustration(table: object) -> Illustration:
    return Illustration(plot.matrix(table), "Each column's holes, from the first row to the last.")


def _pictures(result: Diagnosis) -> list[Illustration]:
    if not result.patterns.missing_cells:
        return []
    caption = "The commonest patterns: which columns are missing together, and in how many rows."
    # A stream's sample may have no holes.
    along = [holes_illustration(result)] if result._holes[1].any() else []
    return [*along, Illustration(plot.patterns(result), caption)]


def _links(outcome: Record) -> Grid:
    """At most two for each set of like holes, or one block of columns would fill the table."""
    rows, seen = [], dict[tuple[str, float], str]()
    for own in outcome["predictors"]:
        key = own["predictor"], own["strength"]
        if key not in seen and list(seen.values()).count(own["column"]) < 2:
            shares = percent(own["share_there"]), percent(own["share_elsewhere"])
            where = f"{own['predictor']!r} {own['where']}"
            rows.append([own["column"], where, *shares, p_text(own["p_value"])])
        seen.setdefault(key, own["column"])
        if len(rows) == _MOST_TESTS:
            break
    heads = ["Column", "Where", "Missing there", "Elsewhere", "Corrected p"]
    return Grid([heads, *rows] if rows else [])
