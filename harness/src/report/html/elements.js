// Builds elements. Strings become text nodes, so nothing in a result is ever markup.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const figure = (caption, ...children) => html("figure", {}, html("figcaption", {}, caption), children);
const lines = (texts) => html("pre", {}, texts.join("\n"));
const brief = (number) => number?.toExponential(1) ?? "";

function table(header, rows, attributes = {}) {
  const cell = (content) => (content?.tagName === "TD" ? content : html("td", {}, content));
  const head = html("tr", {}, header.map((name) => html("th", {}, name)));
  return html("div", { class: "scroll" }, html("table", attributes, head, rows.map((row) => html("tr", {}, row.map(cell)))));
}

// Shows a page of items at a time, which keeps a report of any size quick.
function paged(items, size, show) {
  const box = html("div");
  const fill = (count) => {
    const more = items.length > count && html("button", { onclick: () => fill(count + size) }, `More (${items.length - count} left)`);
    box.replaceChildren(html("div", {}, show(items.slice(0, count)), more));
  };
  fill(size);
  return box;
}
