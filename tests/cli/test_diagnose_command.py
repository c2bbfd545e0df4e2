import json
import shlex
from pathlib import Path

import pytest

GRAPH = "age, ward -> cost\nmissing(age), missing(ward), missing(cost)\n"


def test_the_text_leads_with_the_finding_and_ends_with_commands_that_run(run, table):
    result = run("diagnose", "data.csv", "--na=-1", "--ignore", "day")
    assert result.stdout.startswith("Finding:")
    outcome = json.loads(run("diagnose", "data.csv", "--na=-1", "--ignore=day", "--json").stdout)
    assert (outcome["rows"], outcome["incomplete_rows"]) == (40, 6)
    for command in outcome["next"]:
        assert command in result.stdout
        assert "--na=-1 --ignore=day" in command
        filled = command.replace("COL", "cost").replace("Y ~", "cost ~").replace("X", "age")
        assert run(*shlex.split(filled)[1:]).exit_code == 0


def test_a_suspected_sentinel_comes_with_the_command_that_reads_it(run, table):
    table.fillna({"age": -999}).to_csv("coded.csv", index=False)
    again = json.loads(run("diagnose", "coded.csv", "--json").stdout)["next"][0]
    outcomes = [
        json.loads(run(*words, "--json").stdout)
        for words in (shlex.split(again)[1:], ["diagnose", "data.csv"])
    ]
    assert outcomes[0]["columns"] == outcomes[1]["columns"]


def test_a_graph_answers_each_question(run, table):
    Path("graph.txt").write_text(GRAPH)
    questions = "--recover", "cost | ward", "--formula", "cost ~ age", "--effect", "age -> cost"
    result = run("diagnose", "data.csv", "--graph", "graph.txt", *questions)
    for words in (
        "The graph is MCAR",
        "P(cost | ward) is recov",
        "is unbiased",
        "each unit of age",
    ):
        assert words in result.words


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--recover", "age"], "Add --graph"),
        (["--graph", "none.txt"], "none.txt: No such file"),
        (["--graph", "data.csv"], "data.csv: Line"),
        (["--graph", "graph.txt", "--recover", "agee"], "Did you mean 'age'"),
        (["--graph", "graph.txt", "--effect", "age"], "TREATMENT -> OUTCOME"),
        (["--graph", "graph.txt", "--report", "graph.txt"], "also the graph"),
        (["--report", "data.csv"], "also the table"),
        (["--report", "out.pdf"], "writes HTML"),
    ],
)
def test_bad_input_changes_no_file(run, table, files, options, message):
    Path("graph.txt").write_text(GRAPH)
    before, result = files(), run("diagnose", "data.csv", *options)
    assert (result.exit_code, files()) == (2, before)
    assert message in result.stderr
