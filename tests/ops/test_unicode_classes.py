"""Unicode classes and case folding in regular expressions, against Python and onnxruntime's RE2."""

import re
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from sard.capi.onnxruntime_pybind11_state import InvalidGraph
from support import check, make_session, node_model, run_onnxruntime, run_sard

TABLES = (Path(__file__).parents[2] / "src/ops/text/unicode_classes.h").read_text()
NAMES = re.findall(r'"(\w+)"', TABLES)
# The planes that hold characters, and the edges of those for private use.
CODES = [*range(1, 0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]
CODES += [*range(0xEFFFF, 0xF0002), *range(0xFFFFC, 0x100002), *range(0x10FFFC, sys.maxunicode + 1)]
TEXT = "".join(map(chr, CODES))
CASED = [c for c in TEXT if c.lower() != c.upper()]
SAMPLES = [
    *"aAkK\u212asS\u017fiI\u0130\u0131ßẞµ\u03bc\u0345ǅяЯ日あ1٣½ -_\n€😀\u0378\ue000",
    "",
    "ab",
]


def members(run, name):
    feeds = {"x": np.array([TEXT], object)}
    settings = {"mark": 0, "mincharnum": 1, "pad_value": "", "tokenexp": rf"\p{{{name}}}+"}
    return run(node_model("Tokenizer", feeds, domain="com.microsoft", **settings), feeds)[
        0
    ].tolist()


def agree(pattern, subjects):
    feeds = {"x": np.array(subjects, object)}
    model = node_model("RegexFullMatch", feeds, pattern=pattern)
    check(model, feeds, run_onnxruntime(model, feeds))


def test_every_class_has_the_members_that_re2_gives_it():
    assert len(NAMES) == 29 + 163  # Unicode 15.1's categories and scripts
    for name in [*NAMES, *"CLMNPSZ", "Any"]:
        assert members(run_sard, name) == members(run_onnxruntime, name), name


def test_categories_are_those_of_python():
    stable = [c for c in TEXT if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c)]
    categories = {c: unicodedata.category(c) for c in stable if unicodedata.category(c) != "Cn"}
    for name in set(categories.values()):
        found = categories.keys() & "".join(members(run_sard, name)[0])
        assert found == {c for c, category in categories.items() if category == name}, name


@pytest.mark.parametrize("flags", ["", "(?i)"])
@pytest.mark.parametrize(
    "pattern",
    [
        *[r"\pL", r"\PL", r"\p{Lu}", r"\P{Lu}", r"\p{^Lu}", r"\P{^Ll}", r"\p{Lt}", r"\p{Mn}"],
        *[r"\p{Any}", r"\P{Any}", r"\p{Greek}", r"\P{Latin}", r"\pLb", r"\p{Ll}{2}|\pC?"],
        *[r"[\p{Han}\p{Hiragana}\d]", r"[^\p{Lu}\pN]", r"[^\P{Lu}]", r"[\P{Lu}\P{Ll}]"],
        *[r"[^\P{Cyrillic}\P{Lu}]", r"[\pN-a]", r"\w", r"\W", r"[^\W]", "[[:^upper:]]", "[h-t]"],
    ],
)
def test_classes_combine_as_in_re2(flags, pattern):
    agree(flags + pattern, SAMPLES)


def test_nul_is_a_common_control():
    feeds = {"x": np.array(["\0"], object)}
    for pattern in (r"\p{Cc}", r"\p{Common}", "[[:cntrl:]]", r"\W"):
        check(node_model("RegexFullMatch", feeds, pattern=pattern), feeds, [np.array([True])])


def test_case_folding_is_that_of_re2():
    """Each pattern lists a few characters, so that a wrong link between two shows."""
    for first in range(61):
        agree(f"(?i)[{''.join(CASED[first::61])}]", CASED)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"\p{greek}", "'greek' is neither a general category"),
        (r"[\p{Cn}]", "'Cn' is neither"),
        (r"\p{}", "'' is neither"),
        (r"\pé", "'é' is neither"),
        (r"\p{Lu", "a brace is not closed"),
        (r"\p{^", "ends too soon"),
        (r"\P", "ends too soon"),
    ],
)
def test_bad_classes(pattern, message):
    with pytest.raises(InvalidGraph, match=message):
        make_session(node_model("RegexFullMatch", {"x": np.array(["a"], object)}, pattern=pattern))
