"""Whatever the form of a graph, its cards lie apart, and each link is a wire or has a tag."""

import random

import pytest

from support.large_graphs import FORMS, graph
from support.models import parse_model

from .pages import layered_model

FAULTS = """(() => {
  const faults = [];
  const overlap = (a, b) =>
    a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const within = (a, b) => a.x >= b.x && a.x + a.width <= b.x + b.width &&
    a.y >= b.y && a.y + a.height <= b.y + b.height;
  function check(scene) {
    scene.items.forEach((item, index) => {
      const fault = (what) => faults.push(`${item.name} ${what}`);
      if (!within(item, scene)) fault("is outside its scene");
      if (scene.items.slice(0, index).some((other) => overlap(item, other))) fault("overlaps");
      for (const { source, isTag } of item.from) {
        const isWired = item.block.wires.some((w) => w.source === source && w.lower.item === item);
        if (isTag ? !item.lines.at(-1)?.text.startsWith("←") : !isWired) fault("lost a link");
        if (source.block === item.block && source.y + source.height >= item.y) fault("points up");
      }
      if (!item.bodies.every((body) => within(body, item))) fault("spills");
      item.bodies.forEach(check);
    });
  }
  for (const view of [model.plan, model.file].filter(Boolean)) {
    showView(view);
    check(view.scene);
    for (const item of view.items.slice(0, 20)) {
      go(item);
      new Painter(viewport, palette, state).paint();
    }
  }
  return faults.slice(0, 10);
})()"""
LABELS = "state.view.scene.blocks.map((block) => block.label)"


@pytest.mark.parametrize("form", FORMS)
def test_forms(show, form):
    assert show(FORMS[form](120)).evaluate(FAULTS) == []


@pytest.mark.parametrize("reach", [3, 30, 1000])
def test_random_links(show, reach):
    draw = random.Random(reach)
    sources = [[draw.randint(max(0, i - reach), i) for _ in "ab"] for i in range(400)]
    links = " ".join(f"v{i + 1} = Sub(v{a}, v{b})" for i, (a, b) in enumerate(sources))
    assert show(graph(f"v0 = Neg(x) {links} y = Abs(v400)")).evaluate(FAULTS) == []


def test_a_graph_without_nodes(show):
    page = show(parse_model("g (float[1] x, float[1] unused) => (float[1] x) {}"))
    assert page.evaluate(FAULTS) == []
    assert page.evaluate("state.view.items.length") == 3


def test_blocks_are_named_after_modules(show):
    labels = show(layered_model(6)).evaluate(LABELS)
    assert labels == [f"layer.{i}" for i in range(6)]


def test_blocks_without_names_are_found_by_their_repeats(show):
    page = show(layered_model(6, prefix=""))
    sizes = page.evaluate("state.view.scene.blocks.map((block) => block.items.length)")
    assert page.evaluate(LABELS)[-6:-1] == [f"Block {i}" for i in range(2, 7)]
    assert sizes[-6:-1] == [6] * 5


def test_five_thousand_nodes(show):
    page = show(layered_model(500))
    assert len(page.evaluate(LABELS)) == 500
    mask = "model.plan.items.find((item) => item.title === 'Log')"
    assert page.evaluate(f"{mask}.to.filter((link) => link.isTag).length") == 500
    assert page.evaluate(FAULTS) == []
