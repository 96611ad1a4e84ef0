import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import offramp

USER = """
from offramp.arrays.kernels import kernel
from offramp.constant import VALUE

@kernel
def value():
    return VALUE
"""
#: Lets files be made, and nothing be written to them.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0));"


@pytest.fixture
def value_with(tmp_path):
    """What a kernel returns in a new process, and whether that had to compile it."""
    package = tmp_path / "offramp"
    shutil.copytree(Path(offramp.__file__).parent, package, ignore=shutil.ignore_patterns("*.pyc"))
    (package / "user.py").write_text(USER)

    def value_with(constant, cache=tmp_path / "cache", first=""):
        (package / "constant.py").write_text(f"VALUE = {constant}")
        done = subprocess.run(
            [sys.executable, "-Bc", f"{first}from offramp.user import value; print(value())"],
            cwd=tmp_path,
            env=os.environ | {"OFFRAMP_CACHE": str(cache)},
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), "Compiling" in done.stderr

    return value_with


def test_a_cached_kernel_notices_an_edit_in_another_file(value_with):
    assert [value_with(1), value_with(1), value_with(22)] == [(1, True), (1, False), (22, True)]


def test_an_edit_after_the_import_is_not_taken_for_the_loaded_code(value_with):
    edit = "import offramp.user, offramp.constant as c; open(c.__file__, 'w').write('VALUE = 22');"
    assert [value_with(1, first=edit), value_with(22)] == [(1, True), (22, True)]


def test_a_cache_that_cannot_be_written_costs_a_compilation(value_with, tmp_path):
    blocked = tmp_path / "offramp" / "user.py"
    assert [value_with(1, blocked), value_with(22, blocked)] == [(1, True), (22, True)]


def test_a_full_disk_costs_a_compilation(value_with):
    pytest.importorskip("resource")
    assert value_with(1, first=FULL_DISK) == (1, True)


def another_constant(content):
    return content.replace(b"ABCD", b"ABCE")


@pytest.mark.parametrize(
    ("files", "damage"),
    [("*.nbi", lambda _: b""), ("*.nbc", lambda whole: whole[:99]), ("*.nbc", another_constant)],
)
def test_a_damaged_file_costs_one_compilation(value_with, tmp_path, files, damage):
    value_with(constant := int.from_bytes(b"ABCD", "little"))
    [path] = (tmp_path / "cache").rglob(files)
    path.write_bytes(damage(path.read_bytes()))
    assert [value_with(constant), value_with(constant)] == [(constant, True), (constant, False)]
