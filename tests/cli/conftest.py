import pytest
from click.testing import CliRunner

from dualgap.cli import main


@pytest.fixture
def dualgap(tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, *paths, code=0):
        result = CliRunner().invoke(main, [*line.split(), *map(str, paths)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
