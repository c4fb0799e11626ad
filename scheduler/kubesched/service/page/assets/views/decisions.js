// Recent decisions, each with the scores of its best nodes.

const ANY_RESULT = "any";
const hues = new Map(); // A plugin keeps its colour and its place from one refresh to the next.
const chosenIn = ({ ranking, node }) => ranking?.find((each) => each.node === node);
const idOf = (decision) => `${decision.number}:${decision.pod}`; // Numbers start again with each process.

function hue(plugin) {
  if (!hues.has(plugin)) hues.set(plugin, hues.size);
  return `hue-${hues.get(plugin) % 8}`;
}

function bar(scores, longest) {
  const parts = Object.entries(scores).filter(([, score]) => score > 0).sort(([a], [b]) => hues.get(a) - hues.get(b));
  return make("span.bar", parts.map(([plugin, score]) => {
    const part = Object.assign(make(`i.${hue(plugin)}`), { title: `${plugin}: ${score}` });
    part.style.width = `${(100 * score) / longest}%`;
    return part;
  }));
}

/** The other nodes with the chosen one's score, if none has a higher one. */
function tiedWith(scored) {
  const chosen = chosenIn(scored), others = scored.ranking?.filter((each) => each !== chosen) ?? [];
  if (!chosen || others.some((each) => each.score > chosen.score)) return [];
  return others.filter((each) => each.score === chosen.score).map((each) => each.node);
}

function tie(scored, feasible) {
  const tied = tiedWith(scored), perhapsMore = tied.length === scored.ranking?.length - 1 && feasible > scored.ranking.length;
  return tied.length && make("p", make("strong", "A tie. "), separated(tied.map(nodeLink)), perhapsMore && ", and perhaps others,",
    ` scored the same as ${scored.node}. A scheduler picks among the best at random.`);
}

/** In a narrow window the columns are lettered, and the nodes' names stand above the table. */
function scoreTable({ ranking, node }) {
  const plugins = Object.keys(ranking[0].scores), letter = (at) => "ABCD"[at];
  const longest = Math.max(100, ...ranking.flatMap((each) => Object.values(each.scores)));
  const cell = (score, picture) => make("td", make("div", make("span.number", String(score)), picture));
  const breakable = (plugin) => plugin.split(/(?<=[a-z])(?=[A-Z])/).map((word) => [word, make("wbr")]);
  const rows = plugins.map((plugin) => make(
    "tr",
    Object.assign(make("th", swatch(hue(plugin), breakable(plugin))), { scope: "row" }),
    ranking.map(({ scores }) => cell(scores[plugin], meter(scores[plugin] / longest, hue(plugin)))),
  ));
  // Clouds name their nodes with a long domain, which tells them apart no better.
  const domain = ranking[0].node.replace(/^[^.]*/, ""), shared = /[a-z]$/.test(domain) && ranking.every((each) => each.node.endsWith(domain));
  const names = ranking.map((each, at) => Object.assign(
    make(each.node === node ? "th.chosen" : "th",
      make("span.name.wide", shared ? each.node.slice(0, -domain.length) : each.node), make("span.narrow", letter(at))),
    { title: each.node, scope: "col" },
  ));
  return make(
    "div.scores",
    make("div.narrow.key", ranking.map((each, at) => make("p", make("strong", `${letter(at)} `), nodeLink(each.node)))),
    make("table",
      make("thead", make("tr", make("th.faint", "Weighted score"), names)),
      make("tbody", rows),
      make("tfoot", make("tr", make("th", "Total"), ranking.map((each) => cell(each.score))))),
  );
}

/** What has become of the pod, if the decision no longer describes it. */
function sequel({ result, node, now }) {
  if (now.state === "gone") return "The pod has since finished, or been deleted.";
  const placed = ["binding", "bound", "feasible", "infeasible", "skipped"].includes(result) && now.node === node;
  return now.state === "bound" && !placed && `The pod has since been bound to ${now.node}.`;
}

const isOvertaken = (decision) => ["unschedulable", "error"].includes(decision.result) && Boolean(sequel(decision));
const resultBadge = (decision) => badge(isOvertaken(decision) ? `was ${decision.result}` : decision.result);

function account(decision) {
  const { nodes, victims = [], victimCount = 0 } = decision;
  return [
    make("p.faint", facts(
      decision.time && `${new Date(decision.time).toLocaleTimeString()}`,
      `profile ${decision.profile}`,
      decision.gang,
      nodes.total && `${count(nodes.examined)} of ${counted(nodes.total, "node")} examined, ${count(nodes.feasible)} feasible`,
      decision.rank && `rank ${count(decision.rank)}`,
    )),
    sequel(decision) && make("p", make("strong", sequel(decision))),
    decision.message && make("p", decision.message),
    decision.nominatedNode && make("p", "Nominated for ", nodeLink(decision.nominatedNode)),
    victimCount && make("p", `Preempts ${counted(victimCount, "pod")}: `, podList(victims, victimCount)),
    tie(decision, nodes.feasible),
    decision.ranking && scoreTable(decision),
  ];
}

const podList = (pods, total) => [separated(pods.map(podLink)), total > pods.length && ` and ${count(total - pods.length)} more`];

function remark(decision) {
  if (isOvertaken(decision)) return `${sequel(decision)} Before: ${decision.gist}`;
  if (decision.victimCount) return `preempts ${counted(decision.victimCount, "pod")}: ${decision.gist}`;
  if (decision.message) return decision.gist;
  return decision.nodes.feasible === 1 ? "no other node was scored" : "its scores were not kept";
}

function decisionRow(decision, longest) {
  const chosen = !decision.message && chosenIn(decision), node = decision.node ?? decision.nominatedNode;
  const open = view.decision === idOf(decision);
  const route = make(
    "span.route",
    make("span.name", decision.pod), // Never clipped: replicas differ only at the end.
    node && make("span.name.clipped", make("span.faint", " \u2192 "), node),
    decision.rank > 1 && make("span.faint", ` rank ${count(decision.rank)}`),
    chosen && tiedWith(decision).length && make("span.badge.tie", "tie"),
  );
  const picture = chosen
    ? [bar(chosen.scores, longest), make("span.number", String(chosen.score))]
    : make(decision.message ? "span.cause.faint.clamped" : "span.remark.faint.clipped", remark(decision));
  const summary = link("a.summary", { decision: open ? "" : idOf(decision) }, resultBadge(decision), route, picture);
  summary.ariaExpanded = String(open);
  const body = open && make("div.body", account(decision), make("p", link("a", { pod: decision.pod, judge: "" }, "The pod as it is now")));
  return make("div.decision", summary, body && Object.assign(body, { id: "open-decision" }));
}

function showDecisions({ decisions, newestDecision, role }) {
  const scoring = new Set(), words = searchWords();
  offer(byId("result"), [...new Set([ANY_RESULT, ...given([view.result, decisions.map((each) => each.result)]).sort()])], view.result);
  for (const { scores } of decisions.flatMap((each) => each.ranking ?? [])) {
    for (const [plugin, score] of Object.entries(scores)) if (hue(plugin) && score) scoring.add(plugin);
  }
  update(byId("plugins"), [...hues.keys()].filter((each) => scoring.has(each)).map((each) => swatch(hue(each), each)));
  update(byId("decisions-title"), role === "read-only" ? "Recent bindings, as kubesched judges them" : "Recent decisions");
  const newer = view.decision ? newestDecision - (decisions[0]?.number ?? 0) : 0;
  update(byId("held"), newer && link("a", { decision: "" }, `Show ${count(newer)} newer`));

  const found = decisions.filter((each) => idOf(each) === view.decision || (["", each.result].includes(view.result)
    && matches(words, each.pod, each.node, each.nominatedNode, each.result, each.message, each.gang, ...(each.victims ?? []))));
  const longest = Math.max(1, ...decisions.map((each) => chosenIn(each)?.score ?? 0));
  const openAt = found.findIndex((each) => idOf(each) === view.decision);
  const lost = view.decision && openAt < 0 && !queries.overview.request;
  const none = role === "read-only" ? "No pod has been bound since kubesched ui started." : "No decision yet.";
  update(
    byId("decisions"),
    lost && make("p.warning", "The decision in this address is not on record here. See ", podLink(view.decision.replace(/^\d*:/, "")), " as it is now."),
    some("decisions", found, Math.max(20, openAt + 1), (each) => decisionRow(each, longest)),
    !found.length && !lost && make("p.empty", decisions.length ? "None of the latest decisions matches. A pod's own view has older ones." : none),
  );
}
