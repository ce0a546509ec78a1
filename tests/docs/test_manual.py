"""The manual's examples run, and what it refers to exists."""

import re
import shlex

import pytest

from support.command import ROOT, sard

from .pages import PAGES, anchors, blocks, name_of, prose, spans
from .runner import Runner, check_make

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)
FOLDERS = "bench|cli|cmake|docs|examples|include|python|requirements|scripts|src|tests|\\.ci"


@each_page
def test_the_blocks_run(page, tmp_path):
    assert "```" not in prose(page)
    with Runner(tmp_path) as runner:
        for language, block in blocks(page):
            assert language in Runner.LANGUAGES, f"a block needs one of {Runner.LANGUAGES}"
            getattr(runner, language)(block)
        runner.finish()


def test_the_examples_of_help_run(tmp_path):
    commands = re.findall(r"^  ([a-z]+)  ", sard("--help").stdout, re.MULTILINE)
    assert "run" in commands
    with Runner(tmp_path) as runner:
        for command in ([], *([name] for name in commands)):
            runner.sh(sard(*command, "--help").stdout.split("Example:\n  ")[1])


@pytest.mark.parametrize(
    ("language", "block"),
    [
        ("sh", "sard run absent.onnx"),
        ("sh", "make absent"),
        ("sh", "ls"),
        ("sh", "sard serve model.onnx &\ncurl localhost:8000/absent"),
        ("python", "sard.absent"),
        ("c", 'sard_options_set(options, "absent", "1", &error);'),
    ],
)
def test_a_wrong_block_fails(language, block, tmp_path):
    with Runner(tmp_path) as runner, pytest.raises(AssertionError):
        getattr(runner, language)(block)
        runner.finish()


@each_page
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"({name_of(page)})" not in readme] == []


@pytest.fixture(scope="module")
def sources():
    patterns = [
        "include/*.h",
        "cli/**/*.c",
        "server/**/*.c",
        "frontend/*.c",
        "bench/**/*.py",
        "src/session/options.c",
    ]
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


@each_page
def test_inline_paths_targets_and_names_exist(page, sources):
    for span in spans(page):
        if path := re.match(rf"({FOLDERS})/[^ :]*", span):
            assert list(ROOT.glob(path[0].rstrip("/"))), span
        elif span.startswith("make "):
            check_make(*shlex.split(span)[1:])
        elif span.startswith(("--", "sard ")):
            assert all(f'"{flag}"' in sources for flag in re.findall(r"--\w[\w-]*", span)), span
        elif re.fullmatch(r"sard_[a-z_]+", span):
            metric = span.removeprefix("sard_")  # The server adds that prefix.
            assert re.search(rf'\b{span}\b|"{metric}"', sources), span


def test_the_messages_of_troubleshooting_are_in_the_source():
    patterns = ["src/**/*.[ch]", "python/**/*.c"]
    text = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    text = re.sub(r'"\s*\n\s*"', "", text)  # C joins adjacent strings.
    page = (ROOT / "docs/troubleshooting.md").read_text()
    messages = re.findall(r"^\| `([^`]+)` \|", page, re.MULTILINE)
    assert messages
    for message in messages:
        assert re.search(r"%[\w.*]+".join(map(re.escape, message.split("…"))), text), message
