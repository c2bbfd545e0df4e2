"""The work of `nullproof check`, apart from its options so that help stays quick."""

from nullproof._cli import terminal
from nullproof._cli.check_files import CheckFiles
from nullproof._cli.reading import TableFile
from nullproof._report.advice import Written
from nullproof._report.check import check_text
from nullproof._report.ranges import ranges_text
from nullproof._table.encoding_choices import Choices
from nullproof._table.frames import find_column
from nullproof._workflows import summary
from nullproof._workflows.check import CheckResult
from nullproof._workflows.findings import Findings, read_findings
from nullproof._workflows.job import Job
from nullproof._workflows.models import Settings
from nullproof._workflows.plan import protect_answers, write_plan
from nullproof._workflows.saved import save_model
from nullproof._workflows.training import Training, train
from nullproof._workflows.worksheet import Worksheet


def run_check(
    file: TableFile,
    choices: Choices,
    settings: Settings,
    files: CheckFiles,
    *,
    ranges: bool,
    as_json: bool,
) -> bool:
    """Returns whether the model is certified."""
    table = file.read()
    key = None if files.key is None else find_column(files.key, table.columns)
    job = Job.prepare(table, choices, settings)
    findings = read_findings(Worksheet.of_file(files.answers), job) if files.answers else Findings()
    terminal.tell("Warning", findings.warnings)
    if files.worksheet:
        protect_answers(files.worksheet, job, findings)
    with terminal.progress_bar():
        training = train(job, findings)
        report = summary.summarise(training)
        if ranges or files.save:
            report |= summary.ranges(training)
        written = _write(training, files, key)
        if files.report:
            from nullproof._report.pages.check import check_page

            page = check_page(CheckResult(training), report, "command", written=written)
            page.write(files.report, file.path, table, findings.warnings)
    terminal.tell("Note", report["notes"])
    terminal.tell("Warning", report["warnings"])
    if as_json:
        report["notes"] = [*table.notes, *report["notes"]]
        report["warnings"] = [*table.warnings, *findings.warnings, *report["warnings"]]
        terminal.show_json(report | written._asdict() | summary.by_cell(training))
    else:
        terminal.show(check_text(report, "command", width=terminal.text_width(), written=written))
        if ranges:
            terminal.show(ranges_text(report))
    terminal.tell_written(files.report)
    return training.certificate.certified


def _write(training: Training, files: CheckFiles, key: str | None) -> Written:
    plan = None
    if files.worksheet:
        write_plan(files.worksheet, training, key)
        rows = int(training.estimator.cleaning_estimate_)
        plan = {"path": str(files.worksheet), "suggested_rows": rows}
    if files.save:
        save_model(files.save, training)
    return Written(plan, str(files.save) if files.save else None)
