"""`sard classify` on folders: bad files, accuracy and the sheet."""

import base64
import io
import os
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image

from support.command import sard, sard_error, sard_json


@pytest.fixture
def model(save_model, tmp_path, monkeypatch):
    """Its three classes are red, green and blue pictures."""
    monkeypatch.chdir(tmp_path)
    return save_model("""g (float[n, 3, 4, 4] x) => (float[n, 3] y) {
        pooled = GlobalAveragePool(x)
        y = Flatten(pooled)
    }""")


def paint(path, colour, kind="PNG"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (300, 150), colour).save(path, kind)


def labels(text):
    Path("labels").write_text(text, encoding="utf-8")
    return "--labels", "labels"


def test_a_bad_file_is_reported_and_the_rest_go_on(model):
    paint("in/2.JPG", "red", "JPEG")
    paint("in/10.jpg", "green")
    paint("in/deeper/no extension", "blue")
    paint("in/.hidden/a.png", "blue")
    Path("in/3.jpg").write_bytes(Path("in/2.JPG").read_bytes()[:700])
    Path("in/4.png").touch()
    Path("in/._2.JPG").write_text("macOS's attributes")
    Path("in/notes.txt").write_text("not a picture")
    if os.name == "posix":
        Path("in/deeper/loop").symlink_to("..")
        os.mkfifo("in/pipe.png")
    report = sard_json("classify", model, "in/", "absent.png", status=1)
    assert [(p["path"], p.get("error") or p["top"][0]["index"]) for p in report["pictures"]] == [
        ("in/2.JPG", 0),
        ("in/3.jpg", "the JPEG is cut short"),
        ("in/4.png", "the file is empty"),
        ("in/10.jpg", 1),
        ("in/deeper/no extension", 2),
        ("absent.png", "No such file or directory"),
    ]
    assert (report["classified"], report["failed"], report["accuracy"]) == (3, 3, None)
    result = sard("classify", model, "in", status=1)
    assert "in/3.jpg: the JPEG is cut short" in result.stderr
    assert result.stdout.endswith("Classified 3 pictures; 2 failed.\n")


def test_a_folder_without_pictures(model):
    assert "no JPEG, PNG, WebP, BMP or TIFF" in sard_error("classify", model, ".")


@pytest.mark.posix  # Two folders differ only in case.
def test_accuracy_from_folder_names(model):
    options = labels("n02119022 red fox, Vulpes vulpes\nlime\nLime\n")
    right = {"Red_Fox": "red", "n02119022": "red", "vulpes-vulpes": "red", "lime": "green"}
    for folder, colour in (right | {"Lime": "green", "other": "blue"}).items():
        paint(f"in/{folder}/a.png", colour)
    report = sard_json("classify", model, "in", *options)
    verdicts = {Path(p["path"]).parent.name: p.get("correct") for p in report["pictures"]}
    assert verdicts == dict.fromkeys(right, True) | {"Lime": False, "other": None}
    assert (report["labelled"], report["correct"], report["accuracy"]) == (5, 4, 0.8)
    text = sard("classify", model, "in", *options).stdout
    assert "in/Lime/a.png  (wrong: expected Lime)" in text
    assert "Accuracy: 80.0% (4 of 5 in folders named after labels)" in text
    inside = sard_json("classify", model, "a.png", "--labels=../../labels", cwd="in/lime")
    assert inside["accuracy"] == 1


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.posix  # Windows forbids the name of a picture.
def test_sheet(model):
    markup = "<script>alert('&amp;')</script>"
    options = labels(f"red\n{markup}\nblue")
    paint('in/red/"><script>.png', "red")
    paint(os.fsdecode(b"in/red/\xff\x1b.png"), "green")
    paint("in/z.png", "blue")
    Path("in/zz.png").write_text("no")
    result = sard("classify", model, "in", *options, "--sheet", "sheet.html", status=1)
    assert r"in/red/\xff\x1b.png" in result.stdout
    page = Page("sheet.html")
    cards = [attributes["class"] for tag, attributes in page.tags if tag == "figure"]
    assert cards == ["right", "wrong", "unlabelled", "failed"]
    assert {"script", "link"}.isdisjoint(tag for tag, _ in page.tags)
    for text in (markup, '"><script>.png', "Wrong: expected red", "Accuracy: 50.0%"):
        assert text in page.text
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    for source, colour in zip(sources, [(255, 0, 0), (0, 128, 0), (0, 0, 255)], strict=True):
        data = base64.b64decode(source.removeprefix("data:image/jpeg;base64,"), validate=True)
        thumbnail = Image.open(io.BytesIO(data))
        assert thumbnail.size == (200, 100)
        assert thumbnail.getpixel((9, 9)) == pytest.approx(colour, abs=3)


def test_a_failed_run_keeps_the_old_sheet(model):
    paint("a.png", "red")
    Path("out").mkdir()
    Path("out/sheet.html").write_text("old")
    sard("classify", model, "a.png", *labels("a\nb"), "--sheet=out/sheet.html", status=1)
    sard("classify", model, "absent.png", "--sheet=out/sheet.html", status=1)
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]
    assert "cannot write no/s.html" in sard_error("classify", model, "a.png", "--sheet=no/s.html")
