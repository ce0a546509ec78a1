"""The page of `sard inspect --html`, used with the mouse and the keyboard."""

import io
import json
import unicodedata

import pytest
from PIL import Image

from support.models import parse_model, random_array

from .pages import HOSTILE_NAMES, hostile_model, layered_model

CONVOLUTION = parse_model(
    """g (float[N, 4, 64, 64] x) => (float[] y) {
        [fold] k = Exp(w)
        [filter] a = Conv<pads = [1, 2, 1, 2]>(x, k)
        [clamp] b = LeakyRelu<alpha = 0.25>(a)
        [needless] c = Identity(b)
        [shrink] y = GlobalMaxPool(c)
    }""",
    {"w": random_array((32, 4, 3, 5))},
)


def card(name):
    """The script's expression for the item of the current view that has this name."""
    return f"state.view.items.find((item) => item.name === {json.dumps(name)})"


def place(page, point):
    """Where a point of the graph, given as the script's expression, is in the window."""
    return page.evaluate(f"""{{
        const [[x, y], box] = [{point}, viewport.canvas.getBoundingClientRect()];
        [box.x + viewport.x + x * viewport.scale, box.y + viewport.y + y * viewport.scale];
    }}""")


def corner(page, name):
    """A point inside the card's upper right corner, where there is no text."""
    return place(page, f"[{card(name)}.x + {card(name)}.width - 12, {card(name)}.y + 12]")


def color_at(page, point):
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB").getpixel(tuple(map(int, point)))


def words(page, selector):
    return " ".join(page.text(selector).split())


def test_a_click_shows_a_step_and_its_nodes_attributes(show):
    page = show(CONVOLUTION, "--axis", "N=2")
    page.click(*corner(page, "filter"))
    details = words(page, "#details")
    for fact in ["Conv + LeakyRelu", "Device cpu", "Precision float32", "pads [1, 2, 1, 2]"]:
        assert fact in details
    assert "float32 2×32×64×64" in details  # noqa: RUF001
    chip = f"chipCorner({card('filter')}, {card('filter')}.chips[1]).map((at) => at + 5)"
    page.click(*place(page, chip))
    assert "alpha 0.25" in words(page, "#details")
    assert "pads" not in words(page, "#details")
    page.click(5, 400)
    assert page.evaluate("document.querySelector('#details').hidden")


def test_the_files_view_tells_what_became_of_each_node(show):
    page = show(CONVOLUTION)
    page.press("v")
    for name, fate in [
        ("fold", "depends only on constants"),
        ("needless", "found it needless"),
        ("clamp", "Step 1: Conv + LeakyRelu"),
    ]:
        page.click(*corner(page, name))
        assert fate in words(page, "#details")
    page.press("v")
    assert page.evaluate("state.view === model.plan && state.item.name") == "filter"


def test_steps_are_ranked_and_coloured_by_time(show):
    page = show(CONVOLUTION, "--profile")
    times = page.evaluate("model.plan.steps.map((item) => [item.seconds, item.name])")
    (_, slowest), (_, other) = sorted(times, reverse=True)
    ranking = words(page, "#overview").split("SLOWEST STEPS")[1]
    assert ranking.index(slowest) < ranking.index(other)
    assert color_at(page, corner(page, slowest)) == (0xFF, 0x84, 0x52)
    page.press("s")
    assert "Rank by time 1" in words(page, "#details")
    page.press("s")
    assert page.evaluate("state.item.name") == other


def test_an_unsupported_node_is_marked(show):
    text = "g (float[1] x) => (float[1] y) { [fine] a = Relu(x) [odd] y = Frobnicate(a) }"
    page = show(parse_model(text))
    assert "Frobnicate odd Sard has no such operator" in words(page, "#overview")
    red, green, _ = color_at(page, corner(page, "odd"))
    assert red > green + 20
    assert color_at(page, corner(page, "fine")) == (255, 255, 255)


def test_a_fallback_is_marked(show):
    text = "g (float[9] x) => (int64[] y) { [on] a = Sin(x) [off] y = NonZero(a) }"
    page = show(parse_model(text), "--provider", "opencl")
    reason = page.evaluate(f"{card('off')}.step.fallback")
    assert f"FALLBACKS ON THE HOST (1) NonZero off {reason}" in words(page, "#overview")
    assert "opencl · float32" in page.evaluate(f"{card('on')}.lines.map((line) => line.text)")


def test_search(show):
    page = show(layered_model(12))
    page.press("/", *"softmax layer.1")
    assert words(page, "#results").startswith("3 matches")
    page.press("Enter", "Enter")
    assert page.evaluate("state.item.name") == "encoder.layer.10.s10"
    x, y = corner(page, "encoder.layer.10.s10")
    assert 0 < x < 1080
    assert 50 < y < 900
    page.press("Escape")
    assert page.evaluate("[state.matches, document.querySelector('#search').value]") == [None, ""]


def test_panning_and_zooming(show):
    page = show(layered_model(12))
    start = corner(page, "encoder.layer.5.s5")

    def moved():
        x, y = corner(page, "encoder.layer.5.s5")
        return round(x - start[0]), round(y - start[1])

    page.press("ArrowLeft", "ArrowDown")
    assert moved() == (90, -90)
    page.drag((300, 300), (330, 350))
    assert moved() == (120, -40)
    page.press("0")
    assert moved() == (0, 0)
    scale = page.evaluate("viewport.scale")
    page.press("+", "+", "-")
    assert page.evaluate("viewport.scale") == pytest.approx(1.35 * scale)
    page.press("0")
    page.mouse("mouseWheel", *start, deltaX=0, deltaY=-200)
    page.screenshot()
    assert page.evaluate("viewport.scale") > 1.2 * scale
    assert moved() == pytest.approx((0, 0), abs=1)


def test_light_and_dark(show):
    page = show(CONVOLUTION, scheme="dark")
    assert max(color_at(page, corner(page, "filter"))) < 80
    page.press("t")
    assert min(color_at(page, corner(page, "filter"))) > 200


def spelled(name):
    hidden = {"Cc", "Cf", "Zl", "Zp"}
    return "".join(f"\\u{{{ord(c):x}}}" if unicodedata.category(c) in hidden else c for c in name)


@pytest.mark.parametrize("is_runnable", [True, False])
def test_names_stay_text(show, is_runnable):
    page = show(hostile_model(is_runnable), "--optimize", "basic")
    page.press("n")
    for name in [*HOSTILE_NAMES[:-1], "x" * 999 + "…", "nul-", "bad-\ufffd\ufffd-bytes"]:
        page.press("n")
        assert page.text("#details summary bdi") == spelled(name)
    page.press("/", *"__proto__")
    assert words(page, "#results").startswith("1 match")
    assert page.evaluate("window.attacked") is None
    assert page.evaluate("[document.scripts.length, document.images.length]") == [2, 0]
    assert page.evaluate("document.documentElement.scrollWidth") == 1440


def test_the_policy_stops_a_script_that_is_added_to_the_file(show, tmp_path):
    page = show(CONVOLUTION)
    path = tmp_path / "model.html"
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"<header>", b"<script>window.added = 1</script><header>"))
    page.open(path)
    assert page.evaluate("window.added") is None
    assert "Content Security Policy" in str(page.complaints())
    path.write_bytes(whole.replace(b"\n", b"\r\n"))
    page.open(path)
    assert page.evaluate("model.file.nodes.length") == 5
