// Decides what an item's card says, and measures it. A card has a chip for each node, then lines of
// text, then its subgraphs.

const CARD_WIDTH = 196;
const CARD_PADDING = 6;
const CARD_FOOT = 4;
const CHIP_HEIGHT = 18;
const CHIP_GAP = 3;
const MOST_CHIP_ROWS = 3;
const LINE_HEIGHT = 15;
const SLIM_HEIGHT = 24;
const MOST_TAGS = 2;
const BODY_MARGIN = 14;
const BODY_HEADING = 28;

const ruler = document.createElement("canvas").getContext("2d");
const textWidths = new Map();

function fontOf(size, weight = 400) {
  return `${weight} ${size}px system-ui, sans-serif`;
}

const CHIP_FONT = fontOf(12, 600);
const LINE_FONT = fontOf(11);

function widthOf(text, font) {
  const key = font + text;
  if (!textWidths.has(key)) {
    ruler.font = font;
    textWidths.set(key, ruler.measureText(text).width);
  }
  return textWidths.get(key);
}

// Shortens a text to fit. The end of a path says the most, so `keepsEnd` drops the start.
function fitText(whole, font, width, keepsEnd = false) {
  const text = visible(keepsEnd ? whole.slice(-100) : whole.slice(0, 100));
  if (widthOf(text, font) <= width) return text;
  const characters = [...text];
  let count = Math.floor((characters.length * width) / widthOf(text, font));
  for (; count > 0; count--) {
    const cut = keepsEnd ? `…${characters.slice(-count).join("")}` : `${characters.slice(0, count).join("")}…`;
    if (widthOf(cut, font) <= width) return cut;
  }
  return "";
}

function measureChips(item) {
  const room = CARD_WIDTH - 2 * CARD_PADDING;
  const chips = [];
  let x = 0;
  let row = 0;
  for (const node of item.nodes) {
    const text = fitText(node.op, CHIP_FONT, room - 12);
    const width = widthOf(text, CHIP_FONT) + 12;
    const left = item.nodes.length - chips.length;
    const isLastRow = row === MOST_CHIP_ROWS - 1;
    if (isLastRow && x + width > room - (left > 1 ? 36 : 0)) {
      chips.push({ text: `+${left}`, family: "layout", x, row, width: Math.min(33, room - x) });
      break;
    }
    if (x + width > room) [x, row] = [0, row + 1];
    chips.push({ node, text, family: node.family, x, row, width });
    x += width + CHIP_GAP;
  }
  return chips;
}

// Gives the card's lines. Each has a text, and may have a figure at its right end and a colour.
function linesOf(item) {
  const { step, twins } = item;
  const lines = [];
  const figure = item.time > 0 ? formatTime(item.time) : "";
  if (item.value?.shape || figure) lines.push({ text: formatShortShape(item.value?.shape), figure });
  if (step && !item.bodies.length)
    lines.push({ text: `${step.provider} · ${formatPrecision(step)}`, figure: item.place && `#${item.place}` });
  if (!step && twins.length)
    lines.push({ text: `${twins.length > 1 ? `${twins.length} steps from` : "step"} ${twins[0].number}` });
  if (item.problem) lines.push({ text: "cannot run", color: "problem" });
  else if (item.fallback) lines.push({ text: "falls back on the host", color: "fallback" });
  else if (isOnPlainKernel(item)) lines.push({ text: "plain kernel" });
  return lines;
}

function isOnPlainKernel(item) {
  return item.step?.kernel === "plain" && !item.bodies.length;
}

// A tag names an input that has no wire.
function tagsOf(item) {
  const names = item.from.filter((link) => link.isTag).map((link) => link.value.name);
  if (names.length > MOST_TAGS)
    names.splice(MOST_TAGS - 1, Infinity, `${formatCount(names.length - MOST_TAGS + 1)} more`);
  return names.map((name) => ({ text: `← ${fitText(name, LINE_FONT, CARD_WIDTH - 32, true)}` }));
}

// The item's subgraphs must have their sizes. Ports, and items that do little or nothing, are slim.
function measureCard(item) {
  item.width = CARD_WIDTH;
  item.isSlim = Boolean(item.port || (item.isSlight && !item.bodies.length && !item.problem));
  item.chips = item.isSlim ? [] : measureChips(item);
  item.lines = [...(item.isSlim ? [] : linesOf(item)), ...tagsOf(item)];
  item.linesTop = item.isSlim ? SLIM_HEIGHT - CARD_FOOT
    : CARD_PADDING + (item.chips.at(-1).row + 1) * (CHIP_HEIGHT + CHIP_GAP);
  item.height = item.linesTop + item.lines.length * LINE_HEIGHT + CARD_FOOT;
  if (!item.bodies.length) return;
  item.bodiesTop = item.height + BODY_HEADING;
  item.width = Math.max(CARD_WIDTH, sumOf(item.bodies, "width") + BODY_MARGIN * (item.bodies.length + 1));
  item.height = item.bodiesTop + Math.max(...item.bodies.map((body) => body.height)) + BODY_MARGIN;
}
