import sys

import pytest

from offramp.cli.app import main


@pytest.fixture
def offramp_says(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["offramp", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return call
