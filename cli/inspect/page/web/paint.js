// Paints a view on the canvas. From afar, cards say less, and in larger letters.

const DETAILED_SCALE = 0.62; // below this, a card has only its title
const OUTLINED_SCALE = 0.15; // and below this, only its colour
const SMALLEST_LETTERS = 5.5; // in pixels

function readPalette() {
  const style = getComputedStyle(document.documentElement);
  const names = [
    "canvas", "frame", "card", "line", "wire", "ink", "faint", "accent", "problem", "fallback",
    "heat-1", "heat-2", "heat-3", "other", ...FAMILIES.map(([family]) => family),
  ];
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}

// Both colours are of the form #rrggbb.
function blend(from, to, share) {
  const part = (color, start) => parseInt(color.slice(start, start + 2), 16);
  return `rgb(${[1, 3, 5].map((at) => Math.round(part(from, at) * (1 - share) + part(to, at) * share))})`;
}

function heatColor(palette, heat) {
  const stops = ["card", "heat-1", "heat-2", "heat-3"].map((name) => palette[name]);
  const below = Math.min(Math.floor(heat * 3), 2);
  return blend(stops[below], stops[below + 1], heat * 3 - below);
}

// One painting. `state` has the model, the view, the selected item and the matches of a search.
class Painter {
  constructor(viewport, palette, state) {
    this.context = viewport.startPainting();
    this.scale = viewport.scale;
    this.shown = viewport.shownArea();
    this.palette = palette;
    this.state = state;
    this.context.textBaseline = "middle";
    this.context.lineJoin = "round";
  }

  isShown(x, y, width, height) {
    const { left, top, right, bottom } = this.shown;
    return x < right && x + width > left && y < bottom && y + height > top;
  }

  box(x, y, width, height, radius, color, outline, thickness = 1) {
    const { context } = this;
    context.beginPath();
    if (radius * this.scale < 1) context.rect(x, y, width, height);
    else context.roundRect(x, y, width, height, radius);
    if (color) {
      context.fillStyle = color;
      context.fill();
    }
    if (!outline) return;
    context.strokeStyle = outline;
    context.lineWidth = thickness;
    context.stroke();
  }

  write(text, x, y, font, color, align = "left") {
    Object.assign(this.context, { font, fillStyle: color, textAlign: align });
    this.context.fillText(text, x, y);
  }

  // Writes a text, and a figure at the right end, which has the first claim on the room.
  writeLine(text, figure, x, y, width, { font, color, figureFont, figureColor }) {
    const shown = figure ? fitText(figure, figureFont, width) : "";
    const room = width - (shown ? widthOf(shown, figureFont) + 6 : 0);
    this.write(fitText(text, font, room), x, y, font, color);
    if (shown) this.write(shown, x + width, y, figureFont, figureColor, "right");
  }

  // The size, from `least` to `most`, at which letters come nearest to 11 pixels; 0 if too small.
  letterSize(least, most) {
    const size = Math.round(Math.min(Math.max(11 / this.scale, least), most));
    return size * this.scale < SMALLEST_LETTERS ? 0 : size;
  }

  stroke(path, color, thickness) {
    Object.assign(this.context, { strokeStyle: color, lineWidth: Math.max(thickness, thickness / 2 / this.scale) });
    this.context.stroke(path);
  }

  scene(scene) {
    const blocks = scene.blocks.filter((b) => this.isShown(b.x, b.y, b.frameWidth, b.frameHeight));
    for (const block of blocks)
      if (block.heading) this.box(block.x, block.y, block.frameWidth, block.frameHeight, 10, this.palette.frame);
    this.stroke(scene.trunks, this.palette.wire, 1.3);
    for (const block of blocks) {
      this.stroke(block.path, this.palette.wire, 1.3);
      if (block.heading) this.heading(block);
      for (const item of block.items) if (this.isShown(item.x, item.y, item.width, item.height)) this.card(item);
    }
  }

  heading(block) {
    const size = this.letterSize(13, 38);
    if (!size || !block.label) return;
    const { palette, state } = this;
    const [font, figureFont] = [fontOf(size, 600), fontOf(size)];
    const share = block.time > 0 ? formatShare(block.time, state.model.seconds) : "";
    const [x, y, width] = [block.x + 10, block.y + 5 + size / 2, block.frameWidth - 20];
    const label = fitText(block.label, font, width - (share ? widthOf(share, figureFont) + 8 : 0), true);
    this.box(x, y - size / 2, widthOf(label, font) + 3, size, 0, palette.frame);
    this.write(label, x, y, font, palette.ink);
    this.write(share, x + width, y, figureFont, palette.faint, "right");
  }

  fillOf(item) {
    const { palette } = this;
    if (item.port) return blend(palette.card, palette.accent, 0.16);
    if (item.problem) return blend(palette.card, palette.problem, 0.2);
    if (item.heat > 0) return heatColor(palette, item.heat);
    if (item.isSlim) return palette.canvas;
    const isTinted = this.scale < DETAILED_SCALE && !item.bodies.length && !this.state.model.seconds;
    return isTinted ? blend(palette.card, palette[item.family], 0.4) : palette.card;
  }

  card(item) {
    const { context, palette, state, scale } = this;
    const alarm = item.problem ? palette.problem : item.fallback && palette.fallback;
    context.globalAlpha = state.matches && !state.matches.has(item) && !item.bodies.length ? 0.3 : 1;
    const outline = alarm || (scale > OUTLINED_SCALE && palette.line);
    const thickness = alarm ? 2.5 : Math.max(1, 0.8 / scale);
    this.box(item.x, item.y, item.width, item.height, item.port ? 12 : 6, this.fillOf(item), outline, thickness);
    if (scale < DETAILED_SCALE) this.title(item);
    else this.fullText(item);
    context.globalAlpha = 1;
    for (const body of item.bodies) this.body(body, item);
  }

  // Writes the longest name that fits, and below it the time if there is room.
  title(item) {
    const size = this.letterSize(12, item.isSlim ? 20 : 28);
    if (!size) return;
    const [font, room] = [fontOf(size, item.isSlim ? 400 : 600), item.width - 8];
    const short = item.title.replace("Normalization", "Norm");
    const fused = item.nodes.length > 1 && !item.isSlight ? [operatorsOf(item).replaceAll(" ", ""), `${short} +${item.nodes.length - 1}`] : [];
    const names = (item.nodes.length > 4 ? fused.slice(1) : fused).map((name) => fitText(name, font, Infinity));
    const text = names.find((name) => widthOf(name, font) <= room) ?? fitText(short, font, room);
    const hasTime = item.time > 0 && !item.bodies.length && item.height > 2.3 * size;
    const [x, y] = [item.x + item.width / 2, item.y + (item.bodies.length ? 22 : item.height / 2 + 1)];
    const color = this.palette[item.isSlight ? "faint" : "ink"];
    this.write(text, x, hasTime ? y - 0.55 * size : y, font, color, "center");
    if (hasTime) this.write(formatTime(item.time), x, y + 0.6 * size, fontOf(size * 0.9), color, "center");
  }

  slimText(item) {
    const { ink, faint } = this.palette;
    const note = item.note ?? (item.fate?.[0] || formatShortShape(item.value?.shape));
    const [font, figureFont, width] = [fontOf(11, 600), fontOf(10), item.width - 16];
    const room = width - 8 - widthOf(fitText(item.title, font, width), font);
    const figure = room > 40 && fitText(note, figureFont, room);
    this.writeLine(item.title, figure, item.x + 8, item.y + SLIM_HEIGHT / 2 + 0.5, width, {
      font, color: item.port ? ink : faint, figureFont, figureColor: faint,
    });
  }

  fullText(item) {
    const { palette } = this;
    if (item.isSlim) this.slimText(item);
    for (const chip of item.chips) {
      const [x, y] = chipCorner(item, chip);
      const isChosen = item.nodes.length > 1 && chip.node && chip.node === this.state.node;
      this.box(x, y, chip.width, CHIP_HEIGHT, 4, palette[chip.family], isChosen && palette.ink, 2);
      this.write(chip.text, x + chip.width / 2, y + CHIP_HEIGHT / 2 + 0.5, CHIP_FONT, "#fff", "center");
    }
    item.lines.forEach(({ text, figure, color }, index) => {
      const y = item.y + item.linesTop + (index + 0.5) * LINE_HEIGHT;
      const plain = (index === 0 && !item.isSlim) || item.heat > 0.4 ? "ink" : "faint";
      this.writeLine(text, figure, item.x + CARD_PADDING + 1, y, CARD_WIDTH - 2 * CARD_PADDING - 2, {
        font: color ? fontOf(11, 600) : LINE_FONT, color: palette[color ?? plain],
        figureFont: fontOf(11, index === 0 ? 600 : 400), figureColor: palette[plain],
      });
    });
  }

  body(scene, owner) {
    const { palette } = this;
    const top = scene.y - BODY_HEADING + 4;
    this.box(scene.x - 5, top, scene.width + 10, owner.y + owner.height - top - 8, 6, palette.canvas, palette.line);
    const size = this.letterSize(12, 22);
    const font = fontOf(size, 600);
    if (size) this.write(fitText(scene.label, font, scene.width), scene.x + 4, top + 14, font, palette.faint);
    this.scene(scene);
  }

  ring(item, color, pixels) {
    const gap = 3;
    this.box(item.x - gap, item.y - gap, item.width + 2 * gap, item.height + 2 * gap, 9, null, color, pixels / this.scale);
  }

  // Shows all of an item's links. Those that have no wire are dashed.
  selection(item) {
    const [wires, dashes] = [new Path2D(), new Path2D()];
    for (const { source, target, isTag } of [...item.from, ...item.to]) {
      if (isTag) {
        const [x, y] = [source.x + source.width / 2, source.y + source.height];
        const end = target.x + target.width / 2;
        dashes.moveTo(x, y);
        dashes.bezierCurveTo(x, y + 60, end, target.y - 60, end, target.y);
        continue;
      }
      const { block } = target;
      const lastTo = (vertex) => (wire) => wire.source === source && (wire.lower === vertex || wire.lower.item === vertex);
      const traceBack = (within, end) => {
        for (let wire = within.wires.find(lastTo(end)); wire; wire = within.wires.find(lastTo(wire.upper)))
          traceWire(wires, wire);
      };
      traceBack(block, target);
      if (source.block === block) continue;
      traceTrunk(wires, source.block, block);
      traceBack(source.block, source.block.exit);
    }
    this.stroke(wires, this.palette.accent, 2.2);
    this.context.setLineDash([6 / this.scale, 4 / this.scale]);
    this.stroke(dashes, this.palette.accent, 1.6);
    this.context.setLineDash([]);
    // In the file's view, the other nodes of its step are marked too.
    if (!item.step) for (const twin of item.twins) twin.twins.forEach((other) => this.ring(other, this.palette.accent, 1));
    this.ring(item, this.palette.accent, 2.5);
  }

  paint() {
    const { palette, state } = this;
    this.scene(state.view.scene);
    // These stay visible at any distance.
    for (const item of state.view.items) {
      if (!this.isShown(item.x, item.y, item.width, item.height)) continue;
      if (state.matches?.has(item)) this.ring(item, palette.accent, 1.5);
      else if (this.scale < DETAILED_SCALE && (item.problem || item.fallback))
        this.ring(item, item.problem ? palette.problem : palette.fallback, 2);
    }
    if (state.item) this.selection(state.item);
  }
}
