// What the panel says about the selected item. `go` selects another.

const MOST_OPEN_NODES = 3;
const MOST_SHOWN_NODES = 40; // more than a card has chips

function itemLink(item, go, text) {
  return button("link clip", () => go(item), text);
}

function describeAttribute(attribute) {
  if (attribute.graph) return `a subgraph of ${counted(attribute.graph.nodes.length, "node")}`;
  if (!attribute.items) return formatFacts(attribute);
  return `${attribute.shape.length > 1 ? `${formatFacts(attribute)} ` : ""}${formatItems(attribute)}`;
}

// `others` are the items that make or read the value.
function valueRow(value, others, go) {
  if (!value) return element("div", "row faint", "left out");
  const isConstant = value.bytes !== null;
  const contents = value.items ? ` = ${formatItems(value)}` : isConstant && `, a constant of ${formatBytes(value.bytes)}`;
  return element("div", "row", element("bdi", "", value.name || "left out"),
    element("div", "faint small", formatFacts(value), contents),
    element("div", "small", pagedList(others, ([word, other]) =>
      itemLink(other, go, `${word} ${other.port ?? other.title} ${other.name}`), 3)));
}

function describeNode(node, isOpen, go) {
  const outside = (word, items) => items.filter((item) => item && item !== node.item).map((item) => [word, item]);
  const made = element("details", "",
    element("summary", "", element("b", "", node.domain ? `${node.domain}.${node.op} ` : `${node.op} `),
      element("bdi", "faint", node.name)),
    node.origin !== node.op && element("p", "faint small", `Sard made it in place of a node of type ${node.origin}.`),
    list("Attributes", node.attributes, (each) => definitions([[each.name, describeAttribute(each)]]), 30),
    list("Inputs", node.inputs, (value) => valueRow(value, outside("from", [value?.item]), go), 12),
    list("Outputs", node.outputs, (value) => valueRow(value, outside("to", value.readers), go), 12));
  made.open = isOpen;
  return made;
}

function describeKernel({ kernel, provider, calls, seconds, flops }) {
  const count = calls === 1 ? "" : ` × ${formatCount(calls)}`;
  return line("small", `${kernel} on ${provider}${count}`,
    [formatRate(flops, seconds), formatTime(seconds)].filter(Boolean).join(" · "));
}

const KERNEL_NOTES = new Map([
  ["view", "It changes only strides, and copies nothing unless its input's layout needs that."],
  ["shape", "Sard computes sizes when it meets new input shapes, and not in each run."],
  ["plain", "It runs on the operator's plain kernel, which is simple and slow."],
]);

function describeStep(item, model) {
  const { step } = item;
  const isOuter = item.bodies.length > 0;
  const time = item.time > 0 && `${formatTime(item.time)}, ${formatShare(item.time, model.seconds)} of all steps`;
  return [
    definitions([
      ["Step", item.note ? "" : `${formatCount(item.number)} of ${formatCount(model.plan.stepCount)}`],
      ["Device", !item.isSlight && step.provider],
      ["Precision", !isOuter && formatPrecision(step)],
      ["Kernel", !isOuter && step.kernel],
      [isOuter ? "Time of its subgraphs" : "Time", time],
      ["Rank by time", item.place && formatCount(item.place)],
      ["Speed", formatRate(item.flops, item.seconds)],
    ]),
    !isOuter && !(item.isSlight && item.time) && KERNEL_NOTES.has(step.kernel) && element("p", "note small", KERNEL_NOTES.get(step.kernel)),
    list("Kernels that ran", step.times, describeKernel, 8),
  ];
}

function describeTwins(item, go) {
  const render = (twin) => itemLink(twin, go,
    item.step ? `${twin.title} ${twin.name}` : `Step ${formatCount(twin.number)}: ${operatorsOf(twin)}`);
  return list(item.step ? "In the file" : "Runs in", item.twins, render, 3);
}

// `node` is the one whose chip was clicked, if any.
function detailsOf(item, node, model, go) {
  const close = button("link", () => go(null), "Close");
  const heading = element("div", "line", element("h2", "", item.port ?? operatorsOf(item)), close);
  if (item.port) {
    const others = item.port === "Input" ? item.value.readers.map((reader) => ["to", reader])
      : item.from.map((link) => ["from", link.source]);
    return [heading, valueRow({ ...item.value, name: item.name }, others, go)];
  }
  const isOpen = (each) => (node ? each === node : item.nodes.length <= MOST_OPEN_NODES);
  return [
    heading,
    item.problem && element("p", "note problem", item.problem),
    item.fallback && element("p", "note fallback", `It runs on the host: ${item.fallback}`),
    item.fate && element("p", "note", item.fate[1]),
    item.step && describeStep(item, model),
    describeTwins(item, go),
    pagedList(item.nodes, (each) => describeNode(each, isOpen(each), go), MOST_SHOWN_NODES),
  ];
}
