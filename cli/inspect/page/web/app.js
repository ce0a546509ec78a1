// Starts the page, and acts on what the user does.

const PAN_DISTANCE = 90;
const ZOOM_FACTOR = 1.35;

const byId = (id) => document.getElementById(id);
const model = buildModel(JSON.parse(byId("model").textContent));
// `matches` is a set of items during a search, and otherwise null.
const state = { model, view: null, item: null, node: null, matches: null };
const viewport = new Viewport(byId("graph"), requestPainting, pointAt);
let palette;
let isPaintingDue = false;

function requestPainting() {
  if (isPaintingDue) return;
  isPaintingDue = true;
  requestAnimationFrame(() => {
    isPaintingDue = false;
    new Painter(viewport, palette, state).paint();
  });
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  palette = readPalette();
  requestPainting();
}

function switchTheme() {
  setTheme(document.documentElement.dataset.theme !== "dark");
}

function select(item, node = null) {
  const panel = byId("details");
  if (panel.contains(document.activeElement)) byId("graph").focus();
  Object.assign(state, { item, node });
  panel.hidden = !item;
  fill(panel, item && detailsOf(item, node, model, go));
  panel.scrollTop = 0;
  if (node && item.nodes.length > 1) panel.querySelector("details[open]").scrollIntoView({ block: "nearest" });
  requestPainting();
}

function go(item) {
  if (item) showView(item.scene.view);
  select(item);
  if (item) viewport.reveal(item);
}

function pointAt(x, y, isClick) {
  const found = findAt(state.view.scene, x, y);
  byId("graph").classList.toggle("pointing", Boolean(found));
  byId("graph").title = found ? visible((found.node ?? found.item).name) : "";
  if (isClick) select(found?.item ?? null, found?.node);
}

function otherView() {
  return state.view === model.file ? model.plan : model.file;
}

function prepareView(view) {
  if (!view.scene.blocks) layOutView(view, viewport.room());
  return view;
}

function showView(view) {
  if (view === state.view) return;
  state.view = prepareView(view);
  byId("show-plan").setAttribute("aria-pressed", view === model.plan);
  byId("show-file").setAttribute("aria-pressed", view === model.file);
  viewport.fit(view.scene);
  select(null);
  updateSearch();
}

// The selection follows to the same work in the other view.
function switchView(view) {
  if (!view || view === state.view) return;
  if (state.item?.twins.length) go(state.item.twins[0]);
  else showView(view);
}

function updateSearch() {
  const query = byId("search").value.trim();
  byId("results").hidden = !query;
  byId("overview").hidden = Boolean(query);
  state.matches = query ? new Set(search(state.view, query)) : null;
  requestPainting();
  if (!query) return;
  const other = otherView();
  const count = other && state.matches.size === 0 ? search(prepareView(other), query).length : 0;
  const offer = `Show ${formatCount(count)} in the ${other === model.file ? "file" : "steps"}`;
  fill(byId("results"), resultsOf([...state.matches], count > 0 && button("link", () => showView(other), offer), go));
}

// Selects the item after or before the selected one, and wraps around.
function advance(items, direction) {
  const index = items.indexOf(state.item);
  if (items.length) go(items.at(index < 0 ? Math.min(direction, 0) : (index + direction) % items.length));
}

function readingOrder(scene) {
  return scene.blocks.flatMap((block) => block.items).flatMap((item) => [item, ...item.bodies.flatMap(readingOrder)]);
}

function clearSearch() {
  byId("search").value = "";
  updateSearch();
  byId("graph").focus();
}

const KEY_ACTIONS = new Map(Object.entries({
  ArrowLeft: () => viewport.pan(PAN_DISTANCE, 0),
  ArrowRight: () => viewport.pan(-PAN_DISTANCE, 0),
  ArrowUp: () => viewport.pan(0, PAN_DISTANCE),
  ArrowDown: () => viewport.pan(0, -PAN_DISTANCE),
  "+": () => viewport.zoom(ZOOM_FACTOR),
  "=": () => viewport.zoom(ZOOM_FACTOR),
  "-": () => viewport.zoom(1 / ZOOM_FACTOR),
  0: () => viewport.fit(state.view.scene),
  n: () => advance(readingOrder(state.view.scene), 1),
  p: () => advance(readingOrder(state.view.scene), -1),
  s: (event) => advance(model.ranking, event.shiftKey ? -1 : 1),
  v: () => switchView(otherView()),
  t: switchTheme,
  "/": () => byId("search").focus(),
  Escape: () => (state.item ? select(null) : clearSearch()),
}));

const SEARCH_KEY_ACTIONS = new Map(Object.entries({
  Enter: (event) => advance([...(state.matches ?? [])], event.shiftKey ? -1 : 1),
  Escape: clearSearch,
}));

function pressKey(event) {
  const scrollsPanel = event.key.startsWith("Arrow") && event.target.closest("aside");
  if (event.ctrlKey || event.metaKey || event.altKey || scrollsPanel) return;
  const actions = event.target === byId("search") ? SEARCH_KEY_ACTIONS : KEY_ACTIONS;
  const action = actions.get(event.key.length === 1 ? event.key.toLowerCase() : event.key);
  if (!action) return;
  event.preventDefault();
  action(event);
}

function start() {
  document.title = `${visible(model.path)} · Sard`;
  byId("title").textContent = visible(model.path);
  byId("show-plan").disabled = !model.plan;
  const clicks = {
    "show-plan": () => switchView(model.plan), "show-file": () => switchView(model.file),
    "zoom-in": KEY_ACTIONS.get("+"), "zoom-out": KEY_ACTIONS.get("-"), "zoom-fit": KEY_ACTIONS.get("0"),
    theme: switchTheme,
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
  byId("search").addEventListener("input", updateSearch);
  document.addEventListener("keydown", pressKey);
  const darkness = matchMedia("(prefers-color-scheme: dark)");
  darkness.addEventListener("change", () => setTheme(darkness.matches));
  setTheme(darkness.matches);
  byId("legend").append(...element("div", "", legendOf(model)).childNodes);
  fill(byId("overview"), overviewOf(model, go));
  showView(model.plan ?? model.file);
}

start();
