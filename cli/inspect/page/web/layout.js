// Lays out a view. Each scene's blocks run down in columns, as many as suit the window, so that a
// deep network fits on one screen. A subgraph lies inside the card of its node.

const FRAME_PADDING = 14;
const FRAME_HEADING = 26;
const BLOCK_GAP = 14;
const COLUMN_GAP = 36;
const WRAP_MARGIN = 14; // above and below the columns, for the wires between them
const READABLE_SCALE = 0.8; // a further column is not worth more than this
const PORT_INSET = 16;

function packColumns(blocks, tallest) {
  const columns = [];
  for (const block of blocks) {
    const height = block.frameHeight + BLOCK_GAP;
    if (!columns.length || columns.at(-1).height + height > tallest + 1)
      columns.push({ blocks: [], width: 0, height: 0 });
    const column = columns.at(-1);
    column.blocks.push(block);
    column.height += height;
    column.width = Math.max(column.width, block.width + 2 * FRAME_PADDING);
  }
  return {
    columns,
    width: sumOf(columns, "width") + COLUMN_GAP * (columns.length - 1),
    height: columns.reduce((most, column) => Math.max(most, column.height), 0) - BLOCK_GAP + 2 * WRAP_MARGIN,
  };
}

function chooseColumns(blocks, room) {
  const scaleOf = ({ width, height }) => Math.min(room.width / width, room.height / height, READABLE_SCALE);
  let best = packColumns(blocks, Infinity);
  for (let tallest = best.height; tallest > room.height / 2; tallest *= 0.97) {
    const packed = packColumns(blocks, tallest);
    const isAsFew = packed.columns.length === best.columns.length && packed.height < best.height;
    if (scaleOf(packed) > scaleOf(best) || (isAsFew && scaleOf(packed) === scaleOf(best))) best = packed;
  }
  return best;
}

function measureScene(scene, room) {
  const blocks = (scene.blocks = scene.items.length ? divideIntoBlocks(rankItems(scene.items)) : []);
  for (const item of scene.items) {
    const share = { width: room.width / item.bodies.length, height: room.height };
    for (const body of item.bodies) measureScene(body, share);
    measureCard(item);
  }
  blocks.forEach((block, index) => {
    layOutBlock(block, blocks[index - 1]?.trunk);
    block.heading = block.label ? FRAME_HEADING : 0;
    block.frameHeight = block.heading + block.height;
  });
  Object.assign(scene, chooseColumns(blocks, room));
  scene.width = Math.max(scene.width, CARD_WIDTH);
}

// A wire leaves and enters a card at the point that is nearest to its other end.
function portOf({ item, x, width }, towards) {
  const reach = item ? width / 2 - PORT_INSET : 0;
  return Math.max(x - reach, Math.min(x + reach, towards));
}

function traceWire(path, { upper, lower }) {
  const start = portOf(upper, lower.width < upper.width || !lower.item ? lower.x : (upper.x + lower.x) / 2);
  const end = portOf(lower, start);
  const middle = (upper.bottom + lower.top) / 2;
  path.moveTo(start, upper.item ? upper.top + upper.item.height : upper.top);
  path.lineTo(start, upper.bottom);
  path.bezierCurveTo(start, middle, end, middle, end, lower.top);
  if (!lower.item) return;
  path.moveTo(end - 3, lower.top - 5);
  path.lineTo(end, lower.top - 1);
  path.lineTo(end + 3, lower.top - 5);
}

// The trunk goes straight down to the next block, or else up between the columns.
function traceTrunk(path, block, next) {
  const [start, end] = [block.exit, next.entry];
  path.moveTo(start.x, start.top);
  if (next.x === block.x) {
    const middle = (start.top + end.top) / 2;
    path.bezierCurveTo(start.x, middle, end.x, middle, end.x, end.top);
    return;
  }
  const [gutter, below, above] = [next.x - COLUMN_GAP / 2, start.top + WRAP_MARGIN, next.y - WRAP_MARGIN];
  const corners = [[start.x, below], [gutter, below], [gutter, above], [end.x, above], [end.x, end.top]];
  corners.slice(1).forEach((following, index) => path.arcTo(...corners[index], ...following, 10));
  path.lineTo(end.x, end.top);
}

function placeItem(item, x, y) {
  Object.assign(item, { x, y });
  let left = x + BODY_MARGIN;
  for (const body of item.bodies) {
    placeScene(body, left, y + item.bodiesTop);
    left += body.width + BODY_MARGIN;
  }
}

function placeBlock(block, x, y, frameWidth) {
  Object.assign(block, { x, y, frameWidth });
  for (const vertex of block.vertices) {
    vertex.x += x + (frameWidth - block.width) / 2;
    vertex.top += y + block.heading;
    vertex.bottom += y + block.heading;
    if (vertex.item) placeItem(vertex.item, vertex.x - vertex.width / 2, vertex.top);
  }
  block.path = new Path2D();
  for (const wire of block.wires) traceWire(block.path, wire);
}

function placeScene(scene, x, y) {
  Object.assign(scene, { x, y });
  for (const column of scene.columns) {
    let top = y + WRAP_MARGIN;
    for (const block of column.blocks) {
      placeBlock(block, x, top, column.width);
      top += block.frameHeight + BLOCK_GAP;
    }
    x += column.width + COLUMN_GAP;
  }
  scene.trunks = new Path2D();
  scene.blocks.forEach((block, index) => block.trunk && traceTrunk(scene.trunks, block, scene.blocks[index + 1]));
}

// `room` is the size of the window. Every item gets its `x`, `y`, `width` and `height`.
function layOutView(view, room) {
  measureScene(view.scene, room);
  placeScene(view.scene, 0, 0);
}

// Gives the innermost item at a point, and the node whose chip is there.
function findAt(scene, x, y) {
  const holds = (left, top, width, height) => x >= left && x <= left + width && y >= top && y <= top + height;
  const block = scene.blocks.find((each) => holds(each.x, each.y, each.frameWidth, each.frameHeight));
  const item = block?.items.find((each) => holds(each.x, each.y, each.width, each.height));
  if (!item) return null;
  const chip = item.chips.find((each) => holds(...chipCorner(item, each), each.width, CHIP_HEIGHT));
  return item.bodies.map((body) => findAt(body, x, y)).find(Boolean) ?? { item, node: chip?.node };
}

function chipCorner(item, chip) {
  const y = item.y + CARD_PADDING + chip.row * (CHIP_HEIGHT + CHIP_GAP);
  return [item.x + CARD_PADDING + chip.x, y];
}
