// The lists beside the graph: the summary of the model, and the results of a search. Each function
// takes `go`, which selects an item and brings it into sight.

const KEYS = [
  ["Arrows, drag", "Pan"], ["+ −, wheel", "Zoom"], ["0", "Show everything"],
  ["N, P", "Select the next or previous card"], ["S, Shift+S", "Go down or up the slowest steps"],
  ["/, Enter", "Search, and go to the next match"], ["V", "Switch between steps and file"],
  ["T", "Light or dark"], ["Escape", "Clear the selection or search"],
];

function operatorsOf(item) {
  const isShort = item.nodes.length > 1 && item.nodes.length <= 4 && !item.isSlight;
  return isShort ? item.nodes.map((node) => node.op).join(" + ") : item.title;
}

function bar(share) {
  const made = element("div", "bar");
  made.style.width = `${100 * share}%`;
  return made;
}

function line(className, text, figure) {
  return element("div", `line ${className}`, element("bdi", "clip", text), figure && element("span", "", figure));
}

function itemRow(item, go, ...more) {
  return button("row", () => go(item),
    line("", operatorsOf(item), item.port ?? (item.time > 0 && formatTime(item.time))),
    line("faint small", item.port ? formatFacts(item.value) : item.name), more);
}

function rankingRow(item, model, go) {
  const kernel = item.step.times.reduce((a, b) => (b.seconds > a.seconds ? b : a)).kernel;
  return button("row", () => go(item),
    line("", `${item.place}. ${operatorsOf(item)}`, `${formatTime(item.seconds)} · ${formatShare(item.seconds, model.seconds)}`),
    line("faint small", `${kernel} · ${item.name}`, formatRate(item.flops, item.seconds)), bar(item.heat));
}

function list(heading, entries, render, firstCount) {
  return entries.length > 0 && [element("h3", "", heading), pagedList(entries, render, firstCount)];
}

function reasonList(heading, items, reason, go) {
  const render = (item) => itemRow(item, go, element("div", `note small ${reason}`, item[reason]));
  return list(`${heading} (${formatCount(items.length)})`, items, render, 4);
}

function timeByOperator(model) {
  const totals = [...groupBy(model.ranking, (item) => item.title)]
    .map(([title, items]) => ({ title, count: items.length, seconds: sumOf(items, "seconds") }))
    .sort((a, b) => b.seconds - a.seconds);
  return list("Time by operator", totals, ({ title, count, seconds }) => element("div", "row",
    line("", `${title} × ${formatCount(count)}`, `${formatTime(seconds)} · ${formatShare(seconds, model.seconds)}`),
    bar(seconds / model.seconds)), 4);
}

function countList(heading, items, keyOf) {
  const groups = [...groupBy(items, keyOf)].sort((a, b) => b[1].length - a[1].length);
  return list(heading, groups, ([key, members]) => line("", key, formatCount(members.length)), 8);
}

function summaryTiles({ file, plan, seconds }) {
  const tiles = [
    seconds > 0 && [formatTime(seconds), "all steps"], [formatCount(file.nodes.length), "nodes"],
    plan && [formatCount(plan.stepCount), "steps"], [formatBytes(file.weightBytes), "weights"],
  ];
  return element("div", "tiles", tiles.map((tile) => tile &&
    element("div", "", element("b", "", tile[0]), element("span", "faint small", tile[1]))));
}

function describeRuns({ plan, problem, provider, isa, threads, runs }) {
  if (!plan) return element("p", "note problem", `Sard cannot load this model: ${problem}`);
  const where = provider === "cpu" ? `the CPU (${isa}, ${counted(threads, "thread")})` : provider;
  const gpuNote = provider === "cpu" ? "" : " Each kernel was waited for, so real runs are faster.";
  return element("p", "faint small", runs ? `Medians of ${counted(runs, "run")} on ${where}.${gpuNote}`
    : `Prepared for ${where}. Add --profile to see each step's time.`);
}

function overviewOf(model, go) {
  const { file, plan } = model;
  const working = (plan?.steps ?? []).filter((item) => !item.isSlight && !item.bodies.length);
  const plain = working.filter((item) => isOnPlainKernel(item) && !item.fallback);
  return [
    summaryTiles(model),
    describeRuns(model),
    reasonList("Nodes that cannot run", file.items.filter((item) => item.problem), "problem", go),
    reasonList("Fallbacks on the host", working.filter((item) => item.fallback), "fallback", go),
    timeByOperator(model),
    list("Slowest steps", model.ranking, (item) => rankingRow(item, model, go), 10),
    list(`On plain kernels, which are slow (${formatCount(plain.length)})`,
      plain.sort((a, b) => b.seconds - a.seconds), (item) => itemRow(item, go), 3),
    list("Inputs and outputs", (plan ?? file).scene.items.filter((item) => item.port), (item) => itemRow(item, go), 6),
    countList("Steps by device and precision", working, ({ step }) => `${step.provider} · ${formatPrecision(step)}`),
    countList("Nodes in the file", file.nodes, (node) => node.op),
    element("h3", "", "Keys"),
    element("div", "small", definitions(KEYS)),
  ];
}

// An item matches if it has every word, in any of its names, operators, kernels or marks.
function search(view, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return view.items.filter((item) => {
    const { step, nodes } = item;
    item.searchText ??= visible([
      item.name, item.title, item.block.label, item.problem && "unsupported", item.fallback && "fallback",
      item.fate?.[0], step && [step.kernel, step.provider, formatPrecision(step), step.times.map((time) => time.kernel)],
      nodes.map((node) => [node.name, node.op, node.domain, node.outputs.map((value) => value.name)]),
      nodes.map((node) => node.inputs.map((value) => value?.bytes && value.name)),
    ].flat(Infinity).filter(Boolean).join(" ")).toLowerCase();
    return words.every((word) => item.searchText.includes(visible(word)));
  });
}

// `elsewhere` is a button for the other view's matches, or false.
function resultsOf(matches, elsewhere, go) {
  const seconds = sumOf(stepsOf(matches), "seconds");
  const count = `${formatCount(matches.length)} ${matches.length === 1 ? "match" : "matches"}`;
  return [
    line("", count, seconds > 0 && `${formatTime(seconds)} in all`), elsewhere,
    pagedList(matches, (item) => itemRow(item, go), 50),
  ];
}

function legendOf(model) {
  if (model.seconds > 0)
    return ["Time of a step", element("span", "ramp"), formatTime(model.ranking[0].seconds)];
  const used = new Set(model.file.nodes.map((node) => node.family));
  return FAMILIES.filter(([family]) => used.has(family)).map(([family]) => {
    const swatch = element("span", "swatch");
    swatch.style.background = `var(--${family})`;
    return [swatch, element("span", "", family)];
  });
}
