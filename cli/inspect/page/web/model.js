// Makes the two views of the model from the data that graph_json.h describes.
//
// A view is the file's graph or the optimised one. It has a scene for each graph and subgraph. A
// scene's items are what gets a card: its inputs and outputs, and its steps or, in the file's view,
// its nodes. A link joins an item to one that reads its results.

const FAMILIES = [
  ["attention", /Attention|Softmax|Rotary/],
  ["product", /Conv|MatMul|Gemm|Einsum|^(LSTM|GRU|RNN|Q?MoE)$/],
  ["normalization", /Norm|^LRN$/],
  ["activation", /[eE]lu$|Sigmoid$|Swish$|^(Tanh|Clip|Erf|Mish|Softplus)$/],
  ["pool", /Pool|^Reduce|^Arg(Max|Min)$|^TopK$/],
  ["quantization", /[qQ]uantize|^Cast/],
  ["layout", /^(Reshape|Transpose|Squeeze|Unsqueeze|Flatten|Expand|Slice|Split|Shape|Identity)$/],
  ["control", /^(If|Loop|Scan|SequenceMap)$/],
];

function familyOf(op) {
  return FAMILIES.find(([, pattern]) => pattern.test(op))?.[0] ?? "other";
}

function addItem(scene, fields) {
  const item = {
    scene, nodes: [], bodies: [], from: [], to: [], twins: [], seconds: 0, flops: 0, ...fields,
  };
  scene.items.push(item);
  scene.view.items.push(item);
  return item;
}

// Steps that only compute shapes do nothing in a run, but there may be hundreds, which would hide
// the rest. So they share one item, which has no links but those to outputs.
function addStep(scene, step) {
  const number = ++scene.view.stepCount;
  const isArithmetic = step.kernel === "shape" && step.times.length === 0;
  if (isArithmetic && scene.arithmetic) return scene.arithmetic;
  const [seconds, flops] = ["seconds", "flops"].map((key) => sumOf(step.times, key));
  const item = addItem(scene, { step, number, seconds, flops, fallback: step.fallback });
  if (isArithmetic) scene.arithmetic = item;
  scene.view.steps.push(item);
  return item;
}

// Names the item after the node that does its main work, and finds the value that it hands on.
function summarize(item) {
  const isAside = (node) => node.family === "layout" || node.family === "quantization";
  const lead = item.nodes.find((node) => node.family === "product") ??
    item.nodes.find((node) => !isAside(node)) ?? item.nodes[0];
  const isAttention = item.nodes.length > 1 && item.step.kernel.includes("attention");
  item.title = isAttention ? "Attention" : lead.op;
  item.family = isAttention ? "attention" : lead.family;
  item.name = item.nodes[0].name;
  item.problem = lead.problem;
  item.value = item.nodes.at(-1).outputs[0];
  item.isSlight = item.step?.kernel === "view" || item.step?.kernel === "shape";
  if (item === item.scene.arithmetic)
    Object.assign(item, { title: "Shape arithmetic", value: null, note: counted(item.nodes.length, "step") });
}

function connect(item, values) {
  const sources = new Set();
  for (const value of values) {
    if (!value?.item || value.item === item) continue;
    if (value.readers.at(-1) !== item) value.readers.push(item);
    const { arithmetic } = item.scene;
    if (sources.has(value.item) || item === arithmetic || (value.item === arithmetic && !item.port)) continue;
    sources.add(value.item);
    const link = { source: value.item, target: item, value, isTag: false };
    item.from.push(link);
    value.item.to.push(link);
  }
}

function buildScene(view, graph, owner, label) {
  const scene = { view, owner, label, items: [] };
  const { values } = graph;
  for (const value of values) value.readers = [];
  // A subgraph's inputs come first among its values. The constants there belong to an outer graph.
  view.weightBytes += sumOf(values.slice(graph.inputs.length), "bytes");
  const isRead = new Set(graph.outputs.map((output) => output.value));
  for (const node of graph.nodes) node.inputs.forEach((index) => isRead.add(index));
  for (const index of graph.inputs) {
    const value = values[index];
    if (value.bytes === null && (!owner || isRead.has(index)))
      value.item = addItem(scene, { port: "Input", title: value.name, name: value.name, value });
  }
  const steps = graph.steps.map((step) => addStep(scene, step));
  for (const node of graph.nodes) {
    node.item = node.step === null ? addItem(scene, {}) : steps[node.step];
    node.item.nodes.push(node);
    node.family = familyOf(node.op);
    node.inputs = node.inputs.map((index) => values[index]);
    node.outputs = node.outputs.map((index) => values[index]);
    for (const value of node.outputs) value.item = node.item;
    view.nodes.push(node);
    for (const { name, graph: body } of node.attributes)
      if (body) node.item.bodies.push(buildScene(view, body, node.item, name));
  }
  for (const item of scene.items.filter((each) => !each.port)) {
    summarize(item);
    connect(item, item.nodes.flatMap((node) => node.inputs));
  }
  for (const { name, value: index } of graph.outputs) {
    const value = values[index];
    connect(addItem(scene, { port: "Output", title: name, name, value }), [value]);
  }
  return scene;
}

function buildView(graph) {
  const view = { items: [], steps: [], nodes: [], stepCount: 0, weightBytes: 0 };
  view.scene = buildScene(view, graph, null, "");
  return view;
}

function groupBy(entries, keyOf) {
  const groups = new Map();
  for (const entry of entries) {
    const key = keyOf(entry);
    if (groups.has(key)) groups.get(key).push(entry);
    else groups.set(key, [entry]);
  }
  return groups;
}

const FATES = {
  constant: ["folded", "It depends only on constants, so it does not run."],
  removed: ["optimised away", "The optimiser merged it into another node, or found it needless."],
  unknown: ["", "Other nodes have the same name, so its step is not known."],
};

// Finds the steps of each of the file's nodes, as its `twins`, or else its fate. A node that the
// optimiser makes has the name of the one that it replaces. Names need not be unique.
function matchViews(file, plan) {
  const nameOf = (node) => `${node.origin}\0${node.name}`;
  const fullNameOf = (node) => `${nameOf(node)}\0${node.outputs[0]?.name}`;
  const [namesakes, fullNamesakes] = [nameOf, fullNameOf].map((key) => groupBy(file.nodes, key));
  const [byName, byFullName] = [nameOf, fullNameOf].map((key) => groupBy(plan.nodes, key));
  for (const node of file.nodes) {
    const { item } = node;
    const isUnique = namesakes.get(nameOf(node)).length === 1;
    const found = isUnique ? byName.get(nameOf(node))
      : fullNamesakes.get(fullNameOf(node)).length === 1 && byFullName.get(fullNameOf(node));
    item.twins = [...new Set((found || []).map((made) => made.item))];
    for (const twin of item.twins) twin.twins.push(item);
    item.fallback = item.twins.find((twin) => twin.fallback)?.fallback;
    if (found) continue;
    const isConstant = item.from.every((link) => link.source.fate === FATES.constant);
    item.fate = byName.has(nameOf(node)) ? FATES.unknown
      : isConstant ? FATES.constant : FATES.removed;
    item.isSlight = item.fate !== FATES.unknown;
  }
}

// The steps that do the work of these items and of their subgraphs.
function stepsOf(items, found = new Set()) {
  for (const item of items) {
    for (const step of item.step ? [item] : item.twins) found.add(step);
    for (const body of item.bodies) stepsOf(body.items, found);
  }
  return found;
}

function sumOf(entries, key) {
  let total = 0;
  for (const entry of entries) total += entry[key];
  return total;
}

function buildModel(data) {
  const file = buildView(data.file);
  const plan = data.plan && buildView(data.plan);
  if (plan) matchViews(file, plan);
  const ranking = (plan?.steps ?? []).filter((item) => item.seconds > 0);
  ranking.sort((a, b) => b.seconds - a.seconds).forEach((item, index) => (item.place = index + 1));
  for (const item of [...file.items, ...(plan?.items ?? [])]) {
    item.time = sumOf(stepsOf([item]), "seconds");
    item.heat = item.bodies.length || !item.time ? 0 : Math.min(item.time / ranking[0].seconds, 1);
  }
  return { ...data, file, plan, ranking, seconds: sumOf(ranking, "seconds") };
}
