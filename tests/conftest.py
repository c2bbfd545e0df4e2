import pytest
from typer.testing import CliRunner

from nullproof._cli import app


@pytest.fixture
def run():
    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        result.words = " ".join(result.stdout.split())
        return result

    return run
