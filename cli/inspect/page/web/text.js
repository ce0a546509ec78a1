// Turns facts into text and elements. Nothing on this page is ever parsed as markup.
"use strict";

// Spells out control characters and those that are invisible or reorder the text around them.
function visible(text) {
  return text.replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${character.codePointAt(0).toString(16)}}`,
  );
}

// `children` are elements, texts, arrays of them, or anything false for nothing.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat(Infinity))
    if (child) made.append(typeof child === "string" ? visible(child) : child);
  return made;
}

function fill(container, ...children) {
  container.replaceChildren(element("div", "", children));
}

function button(className, action, ...children) {
  const made = element("button", className, children);
  made.addEventListener("click", action);
  return made;
}

// A table of [term, description] pairs. Those without a description are left out.
function definitions(pairs) {
  const rows = pairs.filter(([, description]) => description);
  return element("dl", "", rows.map(([term, description]) =>
    [element("dt", "", term), element("dd", "", description)]));
}

// Shows the first entries, and a button for more.
function pagedList(entries, render, firstCount) {
  const list = element("div", "");
  let shown = 0;
  const more = button("link small", () => extend(100));
  function extend(count) {
    more.before(element("div", "", entries.slice(shown, shown += count).map(render)));
    more.textContent = `Show more (${formatCount(entries.length - shown)} left)`;
    more.hidden = shown >= entries.length;
  }
  list.append(more);
  extend(firstCount);
  return list;
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// Gives three digits, in the largest unit that fits. Each unit is a thousand of the one before.
function formatScaled(number, units) {
  let unit = 0;
  for (; number >= 999.5 && unit < units.length - 1; unit++) number /= 1000;
  return `${number.toFixed(number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

function formatTime(seconds) {
  return formatScaled(seconds * 1e6, ["µs", "ms", "s"]);
}

function formatBytes(bytes) {
  return bytes < 1000 ? `${Math.ceil(bytes)} B` : formatScaled(bytes / 1000, ["kB", "MB", "GB"]);
}

function formatRate(flops, seconds) {
  return flops > 0 && seconds > 0 ? formatScaled(flops / seconds / 1e9, ["GFLOP/s", "TFLOP/s"]) : "";
}

function formatShare(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

function formatShape(shape) {
  if (!shape) return "";
  return shape.length ? shape.map((size) => size ?? "?").join("×") : "scalar";
}

// Shortens the names of axes, such as batch_size and sequence_length, to leave room for the sizes.
function formatShortShape(shape) {
  const shorten = (word) => (word.length > 5 ? [...word].slice(0, 3).join("") : word);
  return formatShape(shape?.map((size) => (typeof size === "string" ? shorten(size.split("_")[0] || size) : size)));
}

function formatFacts(value) {
  return `${value.type ?? "unknown type"} ${formatShape(value.shape)}`;
}

// The elements of an attribute or a constant. The data holds only the first of a long list.
function formatItems({ type, shape, items }) {
  const texts = type === "string" ? items.map((item) => `"${item}"`) : items;
  const left = shape.reduce((count, size) => count * size, 1) - items.length;
  if (shape.length === 0) return texts[0];
  return `[${texts.join(", ")}${left > 0 ? `, … ${formatCount(left)} more` : ""}]`;
}

function formatPrecision(step) {
  const type = step.type ?? "unknown type";
  return step.weights && step.weights !== step.type ? `${type}, ${step.weights} weights` : type;
}
