import os
import shutil
import subprocess
import sys
from pathlib import Path

import offramp

USER = """
from offramp.compiled import kernel
from offramp.constant import VALUE

@kernel
def value():
    return VALUE
"""


def test_a_cached_kernel_notices_an_edit_in_another_file(tmp_path):
    package = tmp_path / "offramp"
    shutil.copytree(Path(offramp.__file__).parent, package, ignore=shutil.ignore_patterns("*.pyc"))
    (package / "user.py").write_text(USER)

    def value_with(constant, cache=tmp_path / "cache"):
        (package / "constant.py").write_text(f"VALUE = {constant}")
        done = subprocess.run(
            [sys.executable, "-c", "from offramp.user import value; print(value())"],
            cwd=tmp_path,
            env=os.environ | {"OFFRAMP_CACHE": str(cache)},
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), "Compiling" in done.stderr

    assert [value_with(1), value_with(1), value_with(22)] == [(1, True), (1, False), (22, True)]
    assert value_with(333, cache=package / "user.py") == (333, True)  # which cannot be written
