"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest
from released import surface

pytestmark = pytest.mark.filterwarnings("ignore::nullproof.DataWarning")


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text("utf-8"))


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    surface.write_tables()


def test_names_and_parameters(release):
    now = surface.names()
    assert release["names"].keys() - now.keys() == set()
    for name, old in release["names"].items():
        if old is not None:
            by_position = [own for own in old if " keyword_only" not in own]
            assert [own for own in now[name] if " keyword_only" not in own] == by_position, name
            assert set(old) <= set(now[name]), name
            assert all(" = " in own for own in set(now[name]) - set(old)), name


def test_options(release):
    old, now = release["options"], surface.options()
    assert {name: now.get(name) for name in old} == old
    commands = {name.split()[0] for name in old}
    added = [name for name in now.keys() - old.keys() if name.split()[0] in commands]
    assert not [name for name in added if now[name]["required"]]


@pytest.mark.parametrize("part", ["command_fields", "result_attributes"])
def test_fields_and_attributes(release, tables, part):
    now = getattr(surface, part)()
    gone = {name: set(old) - set(now[name]) for name, old in release[part].items()}
    assert not {name: own for name, own in gone.items() if own}
