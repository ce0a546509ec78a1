"""The manual's blocks that need PyTorch or a download."""

from docs.pages import NEEDS_DOWNLOADS, PAGES, blocks
from support import run_python
from support.command import ROOT


def python_of(page):
    return [block for language, block in blocks(page) if language == "python"]


def test_the_pages_run_whole(tmp_path):
    pages = [page for page in PAGES if any(map(NEEDS_DOWNLOADS.search, python_of(page)))]
    assert ROOT / "docs/first-run.md" in pages
    for page in pages:
        done = run_python("-c", "\n".join(python_of(page)), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
