"""docs/options.md is current, and the command and Python take the options that it lists."""

import re
import subprocess
from pathlib import Path

import pytest

import sard
from support.command import DEMO, ROOT
from support.command import sard as command

PAGE = (ROOT / "docs/options.md").read_text()
ROWS = re.findall(r"^\| `([\w:]+)` \|(?: `(\S+)`)? \| [^|]+ \|(?: `(\S+)`)? \|", PAGE, re.MULTILINE)


def test_the_page_is_current():
    program = Path(sard.__file__).parents[2] / "option_page"
    page = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    assert page == PAGE, "run `make docs`"


def test_the_command_has_the_flags_of_the_page():
    shared = command("run", "--help").stdout.partition("Model options:")[2]
    listed = {flag for _, flag, _ in ROWS if flag}
    assert "--threads" in listed
    assert listed <= set(re.findall(r"^  (--[\w-]+)", shared, re.MULTILINE))


@pytest.mark.parametrize("name", [name for name, _, _ in ROWS])
def test_python_passes_on_each_option(name, tmp_path):
    with pytest.raises(Exception, match=f"the option '{name}' is|absent"):
        sard.build(tmp_path / "absent", tmp_path / "out", **{name: "?"})


def test_the_stated_defaults_change_nothing(tmp_path):
    defaults = {name: default for name, _, default in ROWS if default}
    assert defaults["optimize"] == "all"
    sard.build(DEMO / "digits.onnx", tmp_path / "unset.sard")
    sard.build(DEMO / "digits.onnx", tmp_path / "set.sard", **defaults)
    assert (tmp_path / "set.sard").read_bytes() == (tmp_path / "unset.sard").read_bytes()
