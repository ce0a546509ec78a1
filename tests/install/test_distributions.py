"""Each way of installing the Python package works in a new environment outside the checkout.

`make test-install` builds dist/ and runs these.
"""

import platform
import re
import subprocess
import zipfile

from scripts import environment
from support.installation import Installation

ROOT = environment.ROOT


def built(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def test_the_wheel_runs_on_its_own_libraries(tmp_path):
    installation = Installation(tmp_path, built("*.whl"))
    installation.check_package()
    installation.check_command()
    (program,) = tmp_path.glob("venv/lib/*/site-packages/sard/bin/sard")
    found = dict(re.findall(r"(lib[a-z]+)\S* => (\S+)", subprocess.getoutput(f"ldd '{program}'")))
    for library in ("libjansson", "libjpeg", "libpng", "libtiff", "libwebp"):
        assert found[library].startswith(str(tmp_path))


def test_the_wheel_is_manylinux_typed_and_small():
    wheel = built("*.whl")
    assert wheel.name.endswith(f"-cp311-abi3-manylinux_2_28_{platform.machine()}.whl")
    python = environment.ensure("manylinux") / "bin/python"
    verdict = subprocess.check_output([python, "-m", "auditwheel", "show", wheel], text=True)
    (glibc,) = re.findall(r'platform tag: "manylinux_2_(\d+)_', " ".join(verdict.split()))
    assert int(glibc) <= 28
    with zipfile.ZipFile(wheel) as archive:
        assert "sard/py.typed" in archive.namelist()
    assert wheel.stat().st_size < 15e6


def test_the_source_distribution_without_the_commands_libraries(tmp_path):
    # Re-rooting CMake's searches hides every library that the system has.
    settings = [f"CMAKE_FIND_ROOT_PATH={tmp_path}", "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"]
    options = [f"--config-settings=cmake.define.{setting}" for setting in settings]
    installation = Installation(tmp_path, built("*.tar.gz"), *options)
    installation.check_package()
    result = installation.run("sard", "--help")
    assert result.returncode == 1
    assert "libjansson-dev" in result.stderr


def test_installing_from_git(tmp_path):
    installation = Installation(tmp_path, f"git+{ROOT.as_uri()}")
    installation.check_package()
    installation.check_command()
