// Divides a scene's ranks into blocks, such as a residual block or a transformer's layer.
//
// The graph is first cut into segments, wherever the wires of at most one item pass. Segments then
// join by the module that their names point to, or else by the pattern in which they repeat.

const SHORTEST_DIVIDED = 10; // a scene of fewer ranks is one block
const LONGEST_SEGMENT = 64; // in ranks
const LONGEST_BLOCK = 96;
const LONGEST_UNNAMED_BLOCK = 12;
const LONGEST_PERIOD = 16; // in segments

function cutIntoSegments(ranks) {
  const crossing = ranks.map(() => 0); // the wires that leave each rank downwards
  for (const item of ranks.flat())
    for (let rank = reachOf(item) - 1; rank >= item.rank; rank--) crossing[rank]++;
  const segments = [];
  for (let first = 0, last; first < ranks.length; first = last + 1) {
    for (last = first; crossing[last] > 1 && last < first + LONGEST_SEGMENT; ) last++;
    if (crossing[last] > 1)
      for (let rank = last - 1; rank > first + LONGEST_SEGMENT / 2; rank--)
        if (crossing[rank] < crossing[last]) last = rank;
    segments.push(ranks.slice(first, last + 1));
  }
  return segments;
}

// Gives "encoder.layer.3" for "encoder.layer.3.output.dense.weight", and "fc" for "fc.weight".
function moduleOf(path) {
  return (/^(.*?[./_]\d+(?:[./]\d+)*)[./]/.exec(path) ?? /^([^./]+)[./]/.exec(path))?.[1];
}

// Drops the outer modules that all the paths share, up to one that has numbered parts.
function dropCommonModules(votes) {
  while (votes.length) {
    const outer = /^[^./]*[./](?=\D)/.exec(votes[0].path)?.[0];
    if (!outer || !votes.every(({ path }) => path.startsWith(outer))) return;
    for (const vote of votes) vote.path = vote.path.slice(outer.length);
  }
}

// Each gives the [name, weight] pairs by which a node votes for its module. Some exporters keep the
// modules' paths in the names of nodes, and others only in those of weights.
const BALLOTS = [
  (node) => [[node.name, 1]],
  (node) => node.inputs.filter((value) => value?.bytes).map((value) => [value.name, value.bytes]),
];

function votesOf(segment, ballot) {
  return segment.flat().filter((item) => item !== item.scene.arithmetic)
    .flatMap((item) => item.nodes).flatMap(ballot)
    .map(([name, weight]) => ({ path: name.slice(0, 200).replace(/^\//, ""), weight }))
    .filter(({ path }) => moduleOf(path));
}

// A segment in which no module has half of the votes is named after its first and its last.
function electModule(votes) {
  const groups = groupBy(votes.filter(({ path }) => moduleOf(path)), ({ path }) => moduleOf(path));
  const totals = [...groups].map(([module, cast]) => ({ module, weight: sumOf(cast, "weight") }));
  const winner = totals.find(({ weight }) => 2 * weight >= sumOf(votes, "weight"));
  return winner?.module ?? (totals.length > 1 ? `${totals[0].module} … ${totals.at(-1).module}` : undefined);
}

// Labels each segment, or returns null if the names show no numbered modules. A segment stays with
// the one before it unless it names a new module.
function labelByNames(segments) {
  for (const ballot of BALLOTS) {
    const votes = segments.map((segment) => votesOf(segment, ballot));
    dropCommonModules(votes.flat());
    const elected = votes.map(electModule);
    if (new Set(elected.filter((module) => /\d$/.test(module ?? ""))).size < 2) continue;
    const seen = new Set();
    let current = elected.find(Boolean);
    return elected.map((module) => {
      if (module && !seen.has(module)) seen.add((current = module));
      return current;
    });
  }
  return null;
}

// Finds the run of segments at `start` whose repeats cover the most.
function findRepeat(segments, signatures, start) {
  let best = { period: 1, count: 0 };
  for (let period = 1, size = 0; period <= LONGEST_PERIOD; period++) {
    if (start + 2 * period > segments.length) break;
    size += segments[start + period - 1].flat().length;
    const isVaried = period === 1 || new Set(signatures.slice(start, start + period)).size > 1;
    if (size < 3 || !isVaried) continue;
    let end = start + period;
    while (end < segments.length && signatures[end] === signatures[end - period]) end++;
    const count = Math.floor((end - start) / period);
    if (count > 1 && count * period > best.count * best.period) best = { period, count };
  }
  return best;
}

// A segment that repeats nothing is a block if it branches, and otherwise gets no label.
function labelByRepeats(segments) {
  const signatures = segments.map((segment) => segment.flat().map((item) => item.title).join());
  const labels = [];
  let number = 0;
  while (labels.length < segments.length) {
    const { period, count } = findRepeat(segments, signatures, labels.length);
    if (count === 0) labels.push(segments[labels.length].length > 2 ? `Block ${++number}` : "");
    for (let left = count; left > 0; left--) labels.push(...Array(period).fill(`Block ${++number}`));
  }
  return labels;
}

// One wire, the trunk, leads from each block into the next. Other links between blocks become tags.
function chooseTrunks(blocks) {
  blocks.forEach((block, index) => {
    const next = blocks[index + 1];
    const leaving = block.items.flatMap((item) => item.to).filter((link) => link.target.block !== block);
    block.trunk = leaving.filter((link) => !link.isTag && link.target.block === next).at(-1)?.source;
    for (const link of leaving)
      link.isTag ||= link.source !== block.trunk || link.target.block !== next;
  });
}

function divideIntoBlocks(ranks) {
  const segments = ranks.length < SHORTEST_DIVIDED ? [ranks] : cutIntoSegments(ranks);
  const labels = segments.length === 1 ? [""] : labelByNames(segments) ?? labelByRepeats(segments);
  const blocks = [];
  segments.forEach((segment, index) => {
    const label = labels[index];
    const open = blocks.at(-1);
    const longest = label ? LONGEST_BLOCK : LONGEST_UNNAMED_BLOCK;
    if (open?.label === label && open.ranks.length + segment.length <= longest)
      open.ranks.push(...segment);
    else
      blocks.push({ label, ranks: segment });
  });
  for (const block of blocks) {
    block.items = block.ranks.flat();
    block.time = sumOf(stepsOf(block.items), "seconds");
    for (const item of block.items) item.block = block;
  }
  chooseTrunks(blocks);
  return blocks;
}
