// Gives each item of a scene a rank, which is its row from the top. It also chooses the links that
// are not drawn as wires, because they would cross too much. Their readers get a tag instead.

const WIDEST_RANK = 12;
const LONGEST_WIRE = 48; // in ranks
const MOST_PASSING_WIRES = 16; // beside one rank
// A hub's readers lie this far below it until empty ranks are dropped. So all that leads to a mask
// ends up above the first layer, and not beside it.
const HUB_DISTANCE = 1000;

// Returns the items with each one after its sources, and the items of a chain together.
function depthFirstOrder(items) {
  const order = [];
  const seen = new Set();
  for (const last of items.filter((item) => item.to.length === 0)) {
    const path = [{ item: last, next: 0 }];
    while (path.length) {
      const top = path.at(-1);
      const source = top.item.from[top.next++]?.source;
      if (!source) {
        order.push(path.pop().item);
      } else if (!seen.has(source)) {
        seen.add(source);
        path.push({ item: source, next: 0 });
      }
    }
  }
  return order;
}

function distanceOf(link) {
  return link.isTag ? HUB_DISTANCE : 1;
}

function rankEarly(order) {
  for (const item of order)
    item.rank = item.from.reduce((rank, link) => Math.max(rank, link.source.rank + distanceOf(link)), 0);
}

// A hub is a value such as a mask or a shape, which is read all over the graph.
function isHub(links) {
  if (links.length > WIDEST_RANK) return true;
  const ranks = [...new Set(links.map((link) => link.target.rank))];
  const spread = Math.max(...ranks) - Math.min(...ranks);
  const areAlike = links.every((link) => link.target.title === links[0].target.title);
  return areAlike ? ranks.length >= 3 && spread > 8 : ranks.length >= 4 && spread > 16;
}

function tagHubs(order) {
  for (const item of order) {
    const readings = item.to.filter((link) => !link.target.port);
    for (const links of groupBy(readings, (link) => link.value).values())
      if (isHub(links)) links.forEach((link) => (link.isTag = true));
  }
}

// Moves side branches down to the items that read them.
function rankLate(order) {
  for (const item of [...order].reverse())
    if (item.to.some((link) => !link.isTag))
      item.rank = item.to.reduce(
        (rank, link) => Math.min(rank, link.target.rank - distanceOf(link)), Infinity);
}

function dropEmptyRanks(order) {
  const used = [...new Set(order.map((item) => item.rank))].sort((a, b) => a - b);
  const places = new Map(used.map((rank, place) => [rank, place]));
  for (const item of order) item.rank = places.get(item.rank);
}

// Lists the items by rank. One that finds its rank full takes the next with room.
function fillRanks(order) {
  const ranks = [];
  const nextWithRoom = [];
  for (const item of order) {
    const first = item.from.reduce((rank, link) => Math.max(rank, link.source.rank + 1), item.rank);
    let rank = nextWithRoom[first] ?? first;
    while (ranks[rank]?.length === WIDEST_RANK) rank++;
    item.rank = nextWithRoom[first] = rank;
    (ranks[rank] ??= []).push(item);
  }
  return Array.from(ranks, (items) => items ?? []);
}

// The links of one source share a wire, which reaches as far down as this rank.
function reachOf(item) {
  return item.to.reduce((rank, link) => (link.isTag ? rank : Math.max(rank, link.target.rank)), item.rank);
}

function tagLongLinks(ranks) {
  const passing = ranks.map(() => 0);
  for (const item of ranks.flat()) {
    let limit = item.rank + 1;
    while (limit < item.rank + LONGEST_WIRE && passing[limit] < MOST_PASSING_WIRES) limit++;
    for (const link of item.to) link.isTag ||= link.target.rank > limit;
    for (let rank = reachOf(item) - 1; rank > item.rank; rank--) passing[rank]++;
  }
}

function rankItems(items) {
  const order = depthFirstOrder(items);
  rankEarly(order);
  tagHubs(order);
  rankEarly(order);
  rankLate(order);
  dropEmptyRanks(order);
  const ranks = fillRanks(order);
  tagLongLinks(ranks);
  return ranks;
}
