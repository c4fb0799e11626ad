// The map of nodes: a cell for each, by zone, the fullest first. Below it, the selected node with its pods.

const FULLEST = "fullest resource";
const STEPS = [0.2, 0.4, 0.6, 0.8, 0.95, 1];
const byName = new Intl.Collator("en", { numeric: true }).compare;
const percent = (share) => `${Math.round(100 * share)}%`;
let pointedAt = null; // By the pointer or the arrow keys. The selected node is in the address.
let drawnNodes = []; // What the map was drawn from.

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

function usageOf(nodes, row) {
  const parts = Object.entries(nodes.resources)
    .filter(([, each]) => each.allocatable[row] || each.requested[row])
    .map(([name, each]) => `${name} ${amount(name, each.requested[row])} of ${amount(name, each.allocatable[row])}`);
  const job = heldNodes().get(nodes.names[row]);
  return facts(nodes.cordoned.includes(row) && "cordoned", job && `held for ${job}`, parts);
}

function showPointedAt(nodes) {
  const row = pointedAt === view.node ? -1 : nodes.names.indexOf(pointedAt);
  const hint = make("span.faint", "Click a node for its pods, or use the arrow keys and Enter.");
  update(byId("pointed-at"), row < 0 ? hint : [make("strong.name", pointedAt), ` \u00b7 ${usageOf(nodes, row)}`]);
}

function showSelectedNode(nodes) {
  const row = nodes.names.indexOf(view.node), { data } = queries.node, node = data?.present;
  const podRow = (pod) => make("div.row.line", podLink(pod.pod), pod.state !== "bound" && badge(pod.state), make("span.end.faint.small", amounts(pod.requests)));
  byId("node").hidden = !view.node;
  update(byId("node"), view.node && [
    make("div.heading", make("h3.name", view.node), closeLink({ node: "" })),
    caveat(queries.node),
    data && !node && make("p", "There is no such node now."),
    node && [
      row >= 0 && make("p", usageOf(nodes, row)),
      node.taints.length && make("p.faint", `Taints: ${node.taints.join(", ")}`, node.taintCount > node.taints.length && ", \u2026"),
      node.nominated.length && make("p", "Room is kept for ", separated(node.nominated.map(podLink))),
      make("div", some("residents", node.pods, 12, podRow)),
      !node.podCount && make("p.empty", "It has no pods."),
      node.podCount > node.pods.length && make("p.empty", `${counted(node.podCount - node.pods.length, "more pod")} not shown.`),
    ],
  ]);
}

/** One stop for the Tab key, within which the arrow keys move. */
function cells(nodes, rows, classOf) {
  const grid = make("div.cells");
  const all = rows.map((row) => grid.appendChild(Object.assign(document.createElement("i"), { className: classOf(row) })));
  const indexOf = (name) => rows.findIndex((row) => nodes.names[row] === name);
  let at = indexOf(pointedAt);
  all[at]?.classList.add("current");
  all[indexOf(view.node)]?.classList.add("selected");

  function pointAt(index) {
    if (!all[index]) return false;
    document.querySelector(".cells .current")?.classList.remove("current");
    at = index;
    all[at].classList.add("current");
    pointedAt = nodes.names[rows[at]];
    showPointedAt(nodes);
    return true;
  }
  grid.tabIndex = 0;
  grid.role = "application";
  grid.addEventListener("pointerover", (event) => pointAt(all.indexOf(event.target)));
  grid.addEventListener("click", (event) => pointAt(all.indexOf(event.target)) && go({ node: pointedAt }));
  grid.addEventListener("focus", () => grid.matches(":focus-visible") && pointAt(Math.max(at, 0)));
  grid.addEventListener("keydown", (event) => {
    const width = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width, Home: -at, End: all.length - 1 - at };
    if (event.key === "Enter" && at >= 0) go({ node: nodes.names[rows[at]] });
    if (!(event.key in steps)) return;
    event.preventDefault();
    pointAt(at + steps[event.key]);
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

function showNodes(nodes) {
  const held = heldNodes(), inputs = [nodes, view.q, view.node, view.resource, view.all, JSON.stringify([...held])];
  if (inputs.some((each, at) => each !== drawnNodes[at])) drawMap(nodes, held);
  drawnNodes = inputs;
  showPointedAt(nodes);
  showSelectedNode(nodes);
}

function drawMap(nodes, held) {
  offer(byId("resource"), [FULLEST, ...Object.keys(nodes.resources)], view.resource);
  const chosen = byId("resource").value, parent = byId("zones"), cordoned = new Set(nodes.cordoned);
  const resources = chosen === FULLEST ? Object.values(nodes.resources) : [nodes.resources[chosen]];
  const shares = nodes.names.map((_, row) => fullness(resources, [row]));
  const classOf = (row) => fill(shares[row]) + (cordoned.has(row) ? " cordoned" : "") + (held.has(nodes.names[row]) ? " held" : "");
  const matching = zonesOf(nodes, searchWords()), zones = matching.length ? matching : zonesOf(nodes, []); // The search may be for a pod.
  const total = zones.reduce((sum, [, rows]) => sum + rows.length, 0);
  const focused = parent.contains(document.activeElement) && document.activeElement.ariaLabel;

  const size = Math.max(6, Math.min(26, Math.floor(Math.sqrt(60000 / total))));
  parent.style.setProperty("--cell", `${size}px`);
  parent.style.setProperty("--gap", `${Math.ceil(size / 9)}px`);
  parent.replaceChildren(...given(some("zones", zones, 24, ([title, rows]) => {
    rows.sort((a, b) => shares[b] - shares[a] || (nodes.names[a] < nodes.names[b] ? -1 : 1));
    const open = rows.filter((row) => !cordoned.has(row)), closed = rows.length - open.length;
    const means = (chosen === FULLEST ? ["cpu", "memory"] : [chosen])
      .map((name) => [name, fullness([nodes.resources[name]], open)])
      .map(([name, share]) => (share < 0 ? `no ${name}` : `${name} ${percent(share)}`));
    const grid = Object.assign(cells(nodes, rows, classOf), { ariaLabel: `Nodes of ${title}` });
    const heading = make("h3", title, make("span.faint", ` ${counted(open.length, "node")}${closed ? ` + ${count(closed)} cordoned` : ""}`));
    return make("div.zone", heading, make("p.faint", means.join(" \u00b7 ")), grid);
  })));
  if (!total) parent.append(make("p.empty", "There are no nodes."));
  if (focused) [...parent.querySelectorAll(".cells")].find((each) => each.ariaLabel === focused)?.focus({ preventScroll: true });

  const present = (kind) => parent.querySelector(`.${kind}`);
  update(
    byId("legend"),
    STEPS.map((step, index) => swatch(`fill-${index}`, `\u2264${percent(step)}`)),
    present("over") && swatch("over", "overcommitted"),
    present("cordoned") && swatch("fill-1.cordoned", "cordoned"),
    present("held") && swatch("fill-1.held", "held"),
    present("none") && swatch("none", "offers none"),
  );
}
