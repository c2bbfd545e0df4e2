"""What `diagnose` found, in words."""

from nullproof._report.graph import graph_blocks
from nullproof._report.patterns import MOST_LINES, Record, column_blocks, pattern_notes
from nullproof._report.plain import (
    Notes,
    as_text,
    count,
    first_few,
    names_text,
    p_clause,
    percent,
    sentences,
)
from nullproof._report.treatment import Origin, advice_notes

_MOST_CLAIMS = 5
HEADLINES = {
    "evidence_against_mcar": "The holes are not pure chance: there is evidence against MCAR.",
    "weak_evidence": "The holes may be pure chance (MCAR), but there is weak evidence against it.",
    "no_evidence": "Nothing shows that the holes are more than chance (MCAR).",
    "untestable": "This table cannot show whether the holes are pure chance (MCAR).",
    "no_holes": "The table has no holes.",
}


def diagnosis_text(outcome: Record, origin: Origin | None = None, width: int = 100) -> str:
    finding = sentences(HEADLINES[outcome["conclusion"]], grounds(outcome))
    blocks = [
        Notes([("Finding", finding), *pattern_notes(outcome), *finding_notes(outcome)]),
        *column_blocks(outcome, MOST_LINES, strongest(outcome)),
        *(graph_blocks(outcome["graph"], _MOST_CLAIMS, 2 * MOST_LINES) if outcome["graph"] else []),
        Notes(advice_notes(outcome, origin)),
    ]
    return as_text(blocks, width)


def grounds(outcome: Record) -> str:
    if outcome["conclusion"] == "no_holes":
        return "But some values may stand for holes." if outcome["sentinels"] else ""
    if outcome["conclusion"] == "untestable":
        return "No column is observed both where another is missing and where it is not."
    if outcome["conclusion"] == "no_evidence":
        few = outcome["incomplete_rows"] < 30
        return "That is no proof" + (
            ": with so few holes, only a strong link would show." if few else "."
        )
    odds = round(1 / outcome["permutation"]["p_value"])
    chance = f"Chance alone gives as much in about 1 table in {odds}."
    return sentences(chance * (outcome["conclusion"] == "weak_evidence"), _clearest(outcome))


def _clearest(outcome: Record) -> str:
    if not outcome["predictors"]:
        return ""
    best = outcome["predictors"][0]
    return (
        f"The clearest sign: {best['column']!r} is missing in {percent(best['share_there'])} of "
        f"the "
        f"rows where {best['predictor']!r} {best['where']}, and in "
        f"{percent(best['share_elsewhere'])} of the others."
    )


def strongest(outcome: Record) -> dict[str, str]:
    """For each column, the best predictor of its holes."""
    found = {
        own["column"]: f"{own['predictor']!r} {own['where']} ({percent(own['share_there'])} "
        f"against {percent(own['share_elsewhere'])})"
        for own in reversed(outcome["predictors"])
    }
    return found | {
        o["column"]: f"{o['by']!r} {o['where']} ({'nearly ' * bool(o['exceptions'])}always)"
        for o in outcome["skips"]
    }


def finding_notes(outcome: Record) -> list[tuple[str, str]]:
    return [
        ("Skipped", _skips(outcome)),
        ("Suspect", _suspects(outcome)),
        ("Tests", _tests(outcome)),
    ]


def _skips(outcome: Record) -> str:
    by_rule: dict[tuple[str, str, int], list[str]] = {}
    for own in outcome["skips"]:
        by_rule.setdefault((own["by"], own["where"], own["rows"]), []).append(own["column"])
    rules = [
        f"{names_text(columns, 3)} where {by!r} {where} ({count(rows, 'row')})"
        for (by, where, rows), columns in by_rule.items()
    ]
    if not rules:
        return ""
    return f"Missing by rule, as after a skipped question: {first_few(rules, 3, '; ')}."


def _suspects(outcome: Record) -> str:
    by_value: dict[str, list[Record]] = {}
    for own in outcome["sentinels"]:
        by_value.setdefault(own["value"], []).append(own)
    parts = [
        f"{value!r} in {names_text(own['column'] for own in found)} "
        f"({count(sum(own['cells'] for own in found), 'cell')})"
        for value, found in by_value.items()
    ]
    if not parts:
        return ""
    has_zero = any(own["reason"] == "zero" for own in outcome["sentinels"])
    zero = " A zero lies well below the other values there, but may be real." * has_zero
    return (
        f"These may stand for holes, and were taken as values: {first_few(parts, 4, '; ')}.{zero}"
    )


def _tests(outcome: Record) -> str:
    permutation, little = outcome["permutation"], outcome["little"]
    if not permutation:
        return ""
    is_against = outcome["conclusion"] != "no_evidence"
    parts = [f"Permutation test, for any kind of column: {p_clause(permutation['p_value'])}."]
    if little:
        is_corrected = little["p_value"] != little["chi2_p_value"]
        parts.append(
            f"Little's test, for normal numbers: chi-squared {little['statistic']:,.1f} on "
            f"{little['df']:,} degrees of freedom, {p_clause(little['p_value'])}"
            f"{' (corrected for many patterns)' * is_corrected}"
            f"{'' if little['converged'] else ', approximately, as EM did not settle'}."
        )
        if little["p_value"] < 0.05 and not is_against:
            parts.append("They disagree: skewed columns can do that, and so can many weak links.")
    elif outcome["numeric_columns"]:
        parts.append(outcome["tests_not_run"]["little"])
    linked = len({own["column"] for own in outcome["predictors"]})
    parts.append(
        f"Corrected for {count(outcome['pairs_tested'], 'test')}, the holes of "
        f"{count(linked, 'column') if linked else 'no column'} can be predicted from another"
        f"{', though only just' * bool(linked and not is_against)}."
    )
    if outcome["rows_tested"] < outcome["rows"]:
        parts.append(f"Codes, rules and tests are from a random {outcome['rows_tested']:,} rows.")
    return sentences(*parts)
