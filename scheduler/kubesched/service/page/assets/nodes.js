// The map of nodes: a cell for each, by zone, the fullest first.

const FULLEST = "fullest resource";
const STEPS = [0.2, 0.4, 0.6, 0.8, 0.95, 1];
const byName = new Intl.Collator("en", { numeric: true }).compare;
const percent = (share) => `${Math.round(100 * share)}%`;
let currentNode = null;

function amount(resource, value) {
  const rounded = (number) => number.toLocaleString("en", { maximumFractionDigits: 2 });
  if (resource === "cpu") return rounded(value / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-)/.test(resource)) return count(value);
  const power = Math.min(5, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return rounded(value / 1024 ** power) + ["", "Ki", "Mi", "Gi", "Ti", "Pi"][power];
}

/** The largest share that these rows request of any of the resources, or -1 if they offer none. */
function fullness(resources, rows) {
  let largest = -1;
  for (const { requested, allocatable } of resources) {
    let used = 0, offered = 0;
    for (const row of rows) {
      used += requested[row];
      offered += allocatable[row];
    }
    if (offered) largest = Math.max(largest, used / offered);
  }
  return largest;
}

function fill(share) {
  if (share < 0) return "none";
  return share > 1 ? "over" : `fill-${STEPS.findIndex((step) => share <= step)}`;
}

function describeNode(nodes, row) {
  if (row < 0) {
    byId("node").replaceChildren(make("span.faint", "Point at a node, or tab to a zone and use the arrow keys."));
    return;
  }
  const parts = Object.entries(nodes.resources)
    .filter(([, each]) => each.allocatable[row] || each.requested[row])
    .map(([name, each]) => `${name} ${amount(name, each.requested[row])} of ${amount(name, each.allocatable[row])}`);
  if (nodes.cordoned.includes(row)) parts.unshift("cordoned");
  byId("node").replaceChildren(make("strong.name", nodes.names[row]), ` \u00b7 ${parts.join(" \u00b7 ")}`);
}

/** One stop for the Tab key, within which the arrow keys move. */
function cells(nodes, rows, classOf) {
  const grid = make("div.cells");
  const all = rows.map((row) => grid.appendChild(Object.assign(document.createElement("i"), { className: classOf(row) })));
  let at = rows.findIndex((row) => nodes.names[row] === currentNode);
  all[at]?.classList.add("current");

  function select(index) {
    if (!all[index]) return;
    document.querySelector(".cells .current")?.classList.remove("current");
    at = index;
    all[at].classList.add("current");
    currentNode = nodes.names[rows[at]];
    describeNode(nodes, rows[at]);
  }
  grid.tabIndex = 0;
  grid.role = "application";
  grid.addEventListener("pointerover", (event) => select(all.indexOf(event.target)));
  grid.addEventListener("focus", () => select(Math.max(at, 0)));
  grid.addEventListener("keydown", (event) => {
    const width = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width, Home: -at, End: all.length - 1 - at };
    if (!(event.key in steps)) return;
    event.preventDefault();
    select(at + steps[event.key]);
  });
  return grid;
}

function zonesOf(nodes, words) {
  const zones = new Map();
  nodes.names.forEach((name, row) => {
    const [region, zone] = nodes.zones[row];
    const title = (zone.startsWith(region) ? zone : `${region} ${zone}`.trim()) || "No zone";
    if (!matches(words, name, title)) return;
    if (!zones.has(title)) zones.set(title, []);
    zones.get(title).push(row);
  });
  return [...zones].sort(([a], [b]) => byName(a, b));
}

function showNodes(nodes, words) {
  offer(byId("resource"), [FULLEST, ...Object.keys(nodes.resources)]);
  const chosen = byId("resource").value, parent = byId("zones"), cordoned = new Set(nodes.cordoned);
  const resources = chosen === FULLEST ? Object.values(nodes.resources) : [nodes.resources[chosen]];
  const shares = nodes.names.map((_, row) => fullness(resources, [row]));
  const classOf = (row) => fill(shares[row]) + (cordoned.has(row) ? " cordoned" : "");
  const zones = zonesOf(nodes, words), total = zones.reduce((sum, [, rows]) => sum + rows.length, 0);
  const focused = parent.contains(document.activeElement) && document.activeElement.ariaLabel;

  const size = Math.max(6, Math.min(26, Math.floor(Math.sqrt(60000 / total))));
  parent.style.setProperty("--cell", `${size}px`);
  parent.style.setProperty("--gap", `${Math.ceil(size / 9)}px`);
  showSome(parent, zones, allowance(parent, 24), ([title, rows]) => {
    rows.sort((a, b) => shares[b] - shares[a] || (nodes.names[a] < nodes.names[b] ? -1 : 1));
    const open = rows.filter((row) => !cordoned.has(row)), closed = rows.length - open.length;
    const means = (chosen === FULLEST ? ["cpu", "memory"] : [chosen])
      .map((name) => [name, fullness([nodes.resources[name]], open)])
      .map(([name, share]) => (share < 0 ? `no ${name}` : `${name} ${percent(share)}`));
    const grid = Object.assign(cells(nodes, rows, classOf), { ariaLabel: `Nodes of ${title}` });
    const heading = make("h3", title, make("span.faint", ` ${counted(open.length, "node")}${closed ? `, and ${count(closed)} cordoned` : ""}`));
    return make("div", heading, make("p.faint", means.join(" \u00b7 ")), grid);
  });
  if (!total) parent.append(make("p.empty", nodes.names.length ? "No node matches." : "There are no nodes."));
  if (focused) [...parent.querySelectorAll(".cells")].find((each) => each.ariaLabel === focused)?.focus({ preventScroll: true });
  describeNode(nodes, nodes.names.indexOf(currentNode));

  const present = (kind) => parent.querySelector(`.${kind}`);
  byId("legend").replaceChildren(...[
    ...STEPS.map((step, index) => swatch(`fill-${index}`, `\u2264${percent(step)}`)),
    present("over") && swatch("over", "overcommitted"),
    present("cordoned") && swatch("fill-1.cordoned", "cordoned"),
    present("none") && swatch("none", "offers none"),
  ].filter(Boolean));
}
