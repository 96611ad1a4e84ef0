import gzip

import pytest


@pytest.fixture
def write(tmp_path):
    """Save text or bytes under a name, gzipped if the name ends in .gz, and give the path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        data = content.encode() if isinstance(content, str) else content
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
        return path

    return write
