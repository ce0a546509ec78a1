// Lays out one block as a layered graph: orders each row so that few wires cross, lines vertices up
// in vertical tracks, and spaces the tracks.
//
// A vertex is an item, or a point where a wire passes a row. The first and the last row hold only
// the points where the trunks enter and leave.

const ROW_GAP = 20;
const CARD_GAP = 16;
const WIRE_GAP = 12;
const ORDERING_SWEEPS = 4;
const SPACING_ROUNDS = 40;

function addVertex(row, item) {
  const vertex = { item, width: item?.width ?? 0, up: [], down: [] };
  row.push(vertex);
  return vertex;
}

// Builds the block's rows, and its wires, each of which joins vertices of neighbouring rows.
function buildRows(block, entering) {
  const rows = [[], ...block.ranks.map(() => []), []];
  const places = new Map();
  block.ranks.forEach((items, index) => {
    for (const item of items) places.set(item, [addVertex(rows[index + 1], item), index + 1]);
  });
  const wires = [];
  function join(upper, lower, source) {
    upper.down.push(lower);
    lower.up.push(upper);
    wires.push({ upper, lower, source });
  }
  function route(source, start, startRow) {
    const ends = source.to.filter((link) => !link.isTag && link.target.block === block)
      .map((link) => places.get(link.target));
    if (source === block.trunk) ends.push([(block.exit = addVertex(rows.at(-1))), rows.length - 1]);
    const chain = [start];
    for (const [end, endRow] of ends) {
      while (startRow + chain.length < endRow) {
        chain.push(addVertex(rows[startRow + chain.length]));
        join(chain.at(-2), chain.at(-1), source);
      }
      join(chain[endRow - startRow - 1], end, source);
    }
  }
  if (entering) route(entering, (block.entry = addVertex(rows[0])), 0);
  for (const [item, [vertex, row]] of places) route(item, vertex, row);
  block.wires = wires;
  return rows;
}

function mean(vertices, valueOf) {
  return vertices.reduce((total, vertex) => total + valueOf(vertex), 0) / vertices.length;
}

// Sorts each row by the mean place of its neighbours, downwards and upwards in turn.
function orderRows(rows) {
  const number = (row) => row.forEach((vertex, index) => (vertex.place = (index + 0.5) / row.length));
  rows.forEach(number);
  for (let sweep = 0; sweep <= ORDERING_SWEEPS; sweep++) {
    const side = sweep % 2 ? "down" : "up";
    for (const row of sweep % 2 ? [...rows].reverse() : rows) {
      for (const vertex of row)
        if (vertex[side].length) vertex.place = mean(vertex[side], (other) => other.place);
      number(row.sort((a, b) => a.place - b.place));
    }
  }
}

// Long wires are kept straight first, and then chains of cards, other than their loose ends. A card
// goes below the middle one of its sources.
function straightness(upper, lower) {
  const goesOn = upper.up.length > 0 && lower.down.length > 0;
  const kind = upper.item && lower.item ? (goesOn ? 3 : 2) : upper.item || lower.item ? 1 : goesOn ? 4 : 0;
  return kind - Math.abs(upper.place - mean(lower.up, (source) => source.place)) -
    Math.abs(upper.place - lower.place) / 10;
}

// Puts each vertex in a track with at most one above it. No two tracks cross.
function formTracks(rows) {
  const tracks = [];
  for (const row of rows) {
    const pairs = row.flatMap((lower) => lower.up.map((upper) => [upper, lower]));
    const chosen = [];
    for (const [upper, lower] of pairs.sort((a, b) => straightness(...b) - straightness(...a)))
      if (chosen.every(([above, below]) => (above.place - upper.place) * (below.place - lower.place) > 0))
        chosen.push([upper, lower]);
    for (const [upper, lower] of chosen) lower.track = upper.track;
    row.forEach((vertex, index) => {
      if (!vertex.track) tracks.push((vertex.track = { x: 0, left: [], right: [], neighbours: [] }));
      const before = row[index - 1];
      if (!before) return;
      const distance = (before.width + vertex.width) / 2 + (before.item && vertex.item ? CARD_GAP : WIRE_GAP);
      vertex.track.left.push([before.track, distance]);
      before.track.right.push([vertex.track, distance]);
    });
  }
  return tracks;
}

// Starts each track halfway between its places when all are packed to the left and to the right.
// Then draws it towards those that it has wires to.
function spaceTracks(tracks, wires) {
  for (const { upper, lower } of wires) {
    if (upper.track === lower.track) continue;
    upper.track.neighbours.push(lower.track);
    lower.track.neighbours.push(upper.track);
  }
  const leftmost = (track, start) =>
    track.left.reduce((x, [other, distance]) => Math.max(x, other.x + distance), start);
  const order = tracks.filter((track) => (track.waiting = track.left.length) === 0);
  for (const track of order) {
    track.x = leftmost(track, 0);
    for (const [other] of track.right) if (--other.waiting === 0) order.push(other);
  }
  for (const track of order.reverse())
    track.room = track.right.reduce((room, [other, distance]) => Math.max(room, other.room + distance), 0);
  for (const track of order) track.x = (track.x - track.room) / 2;
  for (let round = 0; round < SPACING_ROUNDS; round++) {
    for (const track of order.reverse()) {
      const wanted = track.neighbours.length ? mean(track.neighbours, (other) => other.x) : track.x;
      const x = track.right.reduce((most, [other, distance]) => Math.min(most, other.x - distance), wanted);
      track.x = leftmost(track, x);
    }
  }
}

// Gives the block its size, and each vertex the `x` of its middle and the extent of its row.
function layOutBlock(block, entering) {
  const rows = buildRows(block, entering);
  orderRows(rows);
  spaceTracks(formTracks(rows), block.wires);
  block.vertices = rows.flat();
  const left = block.vertices.reduce((x, { track, width }) => Math.min(x, track.x - width / 2), Infinity);
  let y = 0;
  block.width = 0;
  for (const row of rows) {
    const height = Math.max(0, ...row.map((vertex) => vertex.item?.height ?? 0));
    for (const vertex of row) {
      Object.assign(vertex, { x: vertex.track.x - left, top: y, bottom: y + height });
      block.width = Math.max(block.width, vertex.x + vertex.width / 2);
    }
    y += height + ROW_GAP;
  }
  block.height = y - ROW_GAP;
}
