"use strict";
const report = JSON.parse(document.getElementById("report").textContent);
const byId = (id) => document.getElementById(id);
const grouped = (number) => number.toLocaleString("en");
const share = (bytes) => `${((100 * bytes) / report.file_bytes).toFixed(1)}%`;
const sum = (items) => items.reduce((total, item) => total + item.bytes, 0);
const largestFirst = (a, b) => b.bytes - a.bytes;

const HEADING_HEIGHT = 18;
// Smaller tiles, in square pixels, are drawn as one.
const LEAST_AREA = 40;
const MOST_ROWS = 100;
const HUES = [212, 28, 150, 330, 265, 50, 185, 0, 95, 295];
const NO_INPUT = report.basis === "link" ? "[made by the linker]" : "[unknown]";

// The names of the groups that the map is zoomed into.
let zoom = [];

function element(tag, text, className) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

// The namespaces and classes that a name is in, and last its own, without template arguments or a return type.
function components(name) {
  let depth = 0;
  let outer = "";
  const plain = name.replaceAll("(anonymous namespace)", "{anonymous}").replace(/\boperator\b.*/, "operator");
  for (const character of plain) {
    if (character === "(" && depth === 0) break;
    if (character === "<") depth++;
    else if (character === ">") depth--;
    else if (depth === 0) outer += character;
  }
  return outer.split(" ").pop().split("::").filter(Boolean);
}

// Each grouping gives the parts of a symbol, with the groups that they go in.
const GROUPINGS = {
  section: (symbol) => Object.entries(symbol.sections).map(([section, bytes]) => [[section], bytes]),
  input: (symbol) => [[(symbol.input ?? NO_INPUT).split("/").pop().replace(/\)$/, "").split("("), symbol.bytes]],
  namespace(symbol) {
    const path = symbol.kind === "other" ? ["[no symbol]"] : components(symbol.name).slice(0, -1);
    return [[path.length ? path : ["[global]"], symbol.bytes]];
  },
};

function matching(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return report.symbols.filter((symbol) => {
    const text = [symbol.name, ...(symbol.raw_names ?? []), symbol.input ?? "", ...Object.keys(symbol.sections)];
    const lower = text.join("\n").toLowerCase();
    return symbol.bytes > 0 && words.every((word) => lower.includes(word));
  });
}

function buildTree(symbols) {
  const group = (name, path) => ({ name, path, bytes: 0, children: [], groups: new Map() });
  const root = group(report.file, []);
  for (const symbol of symbols) {
    for (const [path, bytes] of GROUPINGS[byId("grouping").value](symbol)) {
      let node = root;
      root.bytes += bytes;
      for (const name of path) {
        if (!node.groups.has(name)) {
          node.groups.set(name, group(name, [...node.path, name]));
          node.children.push(node.groups.get(name));
        }
        node = node.groups.get(name);
        node.bytes += bytes;
      }
      node.children.push({ name: symbol.name, bytes, symbol });
    }
  }
  return root;
}

// Lays sorted nodes out in rows along the shorter side, and ends a row when its tiles would get less square.
function squarify(nodes, { x, y, width, height }) {
  const scale = (width * height) / sum(nodes);
  const placed = [];
  for (let start = 0; start < nodes.length; ) {
    const side = Math.min(width, height);
    const worst = (area, last) => {
      const square = (area / side) ** 2;
      return Math.max((nodes[start].bytes * scale) / square, square / (nodes[last].bytes * scale));
    };
    let area = nodes[start].bytes * scale;
    let end = start + 1;
    while (end < nodes.length && worst(area + nodes[end].bytes * scale, end) <= worst(area, end - 1)) {
      area += nodes[end++].bytes * scale;
    }
    const thickness = area / side;
    const isColumn = width >= height;
    let along = 0;
    for (const node of nodes.slice(start, end)) {
      const length = (node.bytes * scale) / thickness;
      const column = { x, y: y + along, width: thickness, height: length };
      placed.push([node, isColumn ? column : { x: x + along, y, width: length, height: thickness }]);
      along += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
    start = end;
  }
  return placed;
}

function drawChildren(parent, box, hue) {
  const least = (LEAST_AREA * parent.bytes) / (box.width * box.height);
  const nodes = parent.children.filter((node) => node.bytes >= least);
  const small = parent.children.filter((node) => node.bytes < least);
  if (small.length) nodes.push({ name: `${grouped(small.length)} more`, bytes: sum(small), path: parent.path });
  squarify(nodes.sort(largestFirst), box).forEach(([node, place], index) => {
    drawTile(node, place, hue ?? HUES[index % HUES.length]);
  });
}

function drawTile(node, { x, y, width, height }, hue) {
  const only = node.children?.length === 1 ? node.children[0].symbol : undefined;
  const isOpen = node.children && only?.kind !== "other" && width > 36 && height > HEADING_HEIGHT + 12;
  const isNamed = node.symbol && node.symbol.kind !== "other";
  const tile = element("div", "", `tile ${isOpen ? "group" : isNamed ? "leaf" : "other"}`);
  if (width > 30 && height > 17) {
    const isShortened = node.symbol?.kind === "function" && width < 7 * node.name.length;
    const label = (isShortened && components(node.name).at(-1)) || node.name;
    tile.textContent = label + (isOpen ? "  " : "\n") + (isOpen || height > 33 ? grouped(node.bytes) : "");
    tile.tabIndex = 0;
  }
  tile.title = `${node.name}\n${grouped(node.bytes)} bytes, ${share(node.bytes)}`;
  tile.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px;--hue:${hue}`;
  tile.onclick = () => (node.symbol ? describe(node.symbol) : zoomTo(node.path));
  tile.onkeydown = (event) => event.key === "Enter" && tile.click();
  byId("map").append(tile);
  if (isOpen) {
    drawChildren(node, { x: x + 2, y: y + HEADING_HEIGHT, width: width - 4, height: height - HEADING_HEIGHT - 2 }, hue);
  }
}

function describe(symbol) {
  const REASONS = {
    export: "exported",
    constructor: "run when the library is loaded or unloaded",
    retained: "retained by an option, an attribute, the name of a section, or the lack of --gc-sections",
    reference: "used by",
    section: "in one input section with",
    alias: "at one address with",
  };
  const parts = Object.entries(symbol.sections).map(([section, bytes]) => `${grouped(bytes)} in ${section}`);
  const shared = symbol.shared_bytes ? `; ${grouped(symbol.shared_bytes)} are its share of what others use too` : "";
  const lines = [symbol.name + (symbol.input ? ` (${symbol.input})` : "")];
  lines.push(`${grouped(symbol.bytes)} bytes: ${parts.join(", ")}${shared}`);
  for (let at = symbol; at?.kept && lines.length < MOST_ROWS; at = report.symbols[at.kept.by]) {
    lines.push(`  ${REASONS[at.kept.reason]} ${report.symbols[at.kept.by]?.name ?? ""}`.trimEnd());
  }
  byId("detail").textContent = lines.join("\n");
}

// The first `numbers` columns hold figures.
function table(title, headings, numbers, rows) {
  if (!rows.length) return [];
  const made = element("table", "");
  for (const [index, cells] of [headings, ...rows.slice(0, MOST_ROWS)].entries()) {
    const row = made.insertRow();
    cells.forEach((cell, column) => row.append(element(index ? "td" : "th", cell, column < numbers ? "number" : "")));
  }
  const more = rows.length > MOST_ROWS ? ` (the largest ${MOST_ROWS} of ${grouped(rows.length)})` : "";
  return [element("h2", title + more), made];
}

function drawTables(node) {
  const leaves = (at) => (at.symbol ? [at] : at.children.flatMap(leaves));
  const symbols = leaves(node).sort(largestFirst);
  const symbolRow = ({ name, bytes, symbol }) => [grouped(bytes), share(bytes), name, symbol.input ?? ""];
  const passes = (report.link?.passes ?? []).filter((pass) => pass.rewrites > 0);
  const passRow = (pass) => [grouped(pass.bytes_saved), grouped(pass.rewrites), pass.name];
  const opaque = [...(report.link?.opaque ?? [])].sort(largestFirst);
  const opaqueRow = (unit) => [grouped(unit.bytes), unit.name, unit.input ?? "", unit.reason];
  const adviceRow = (item) => [grouped(item.bytes), item.text];
  byId("tables").replaceChildren(
    ...table("What each pass saved", ["bytes", "rewrites", "pass"], 2, passes.map(passRow)),
    ...table("Code that stayed opaque", ["bytes", "name", "input", "reason"], 1, opaque.map(opaqueRow)),
    ...table("Advice", ["up to", "what to do"], 1, (report.advice ?? []).map(adviceRow)),
  );
  byId("tables").prepend(...table("Symbols", ["bytes", "share", "name", "input"], 2, symbols.map(symbolRow)));
}

function zoomTo(path) {
  zoom = path;
  draw();
}

function draw() {
  const trail = [buildTree(matching(byId("search").value))];
  for (const name of zoom) {
    if (!trail.at(-1).groups.has(name)) break;
    trail.push(trail.at(-1).groups.get(name));
  }
  const node = trail.at(-1);
  const button = (at) => Object.assign(element("button", at.name), { onclick: () => zoomTo(at.path) });
  byId("path").replaceChildren(...trail.map(button));
  byId("total").textContent = node.bytes ? `${grouped(node.bytes)} bytes, ${share(node.bytes)}` : "Nothing matches";
  drawTables(node);
  const map = byId("map");
  map.replaceChildren();
  drawChildren(node, { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight });
}

const facts = [`${grouped(report.file_bytes)} bytes`, report.machine];
if (report.link?.baseline_bytes) facts.push(`${grouped(report.link.baseline_bytes)} before the passes`);
if (report.basis === "exports") facts.push("stripped, so only exports have names");
document.title = `${report.file}: sotrim report`;
byId("title").textContent = report.file;
byId("summary").textContent = facts.join(" · ");
byId("search").oninput = draw;
byId("grouping").onchange = () => zoomTo([]);
window.onresize = draw;
draw();
