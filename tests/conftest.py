import csv
import io
import logging

import pytest
from click.testing import CliRunner

from locmds.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `locmds ...` in an empty folder, after writing the files given as name=text."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0, stdin=None, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_bytes(
                text.encode() if isinstance(text, str) else text
            )
        arguments = command.split() if isinstance(command, str) else command
        result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.rows = list(csv.DictReader(io.StringIO(result.stdout)))
        return result

    yield run
    logging.getLogger("locmds").handlers.clear()
