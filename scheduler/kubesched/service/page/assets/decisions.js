// Recent decisions, each with the scores of its best nodes.

const ANY_RESULT = "any";
const hues = new Map(); // A plugin keeps its colour and its place from one refresh to the next.
const hue = (plugin) => `hue-${hues.get(plugin) % 8}`;
const chosenIn = (decision) => decision.ranking?.find((each) => each.node === decision.node);

function bar(scores, longest) {
  const parts = Object.entries(scores).filter(([, score]) => score > 0).sort(([a], [b]) => hues.get(a) - hues.get(b));
  return make("span.bar", ...parts.map(([plugin, score]) => {
    const part = Object.assign(make(`i.${hue(plugin)}`), { title: `${plugin}: ${score}` });
    part.style.width = `${(100 * score) / longest}%`;
    return part;
  }));
}

function scoreTable({ ranking, node }) {
  const plugins = Object.keys(ranking[0].scores);
  const longest = Math.max(100, ...ranking.flatMap((each) => Object.values(each.scores)));
  const cell = (score, picture) => make("td", make("div", make("span.number", String(score)), picture));
  const rows = plugins.map((plugin) => make(
    "tr",
    Object.assign(make("th", swatch(hue(plugin), plugin)), { scope: "row" }),
    ...ranking.map(({ scores }) => cell(scores[plugin], bar({ [plugin]: scores[plugin] }, longest))),
  ));
  // Clouds name their nodes with a long domain, which tells them apart no better.
  const domain = node.replace(/^[^.]*/, ""), shared = /[a-z]$/.test(domain) && ranking.every((each) => each.node.endsWith(domain));
  const names = ranking.map((each) => Object.assign(
    make(each.node === node ? "th.name.chosen" : "th.name", shared ? each.node.slice(0, -domain.length) : each.node),
    { title: each.node, scope: "col" },
  ));
  return make("div.scroll", make(
    "table",
    make("thead", make("tr", make("th.faint", "Weighted score"), ...names)),
    make("tbody", ...rows),
    make("tfoot", make("tr", make("th", "Total"), ...ranking.map((each) => cell(each.score)))),
  ));
}

function account(decision) {
  const { nodes, victims = [], victimCount = 0 } = decision;
  const facts = [
    decision.time && new Date(decision.time).toLocaleTimeString(),
    `profile ${decision.profile}`,
    decision.gang,
    nodes.total && `${count(nodes.examined)} of ${counted(nodes.total, "node")} examined, ${count(nodes.feasible)} feasible`,
    decision.rank && `rank ${count(decision.rank)}`,
  ];
  return [
    make("p.faint", facts.filter(Boolean).join(" \u00b7 ")),
    decision.message && make("p", decision.message),
    decision.nominatedNode && make("p", "Nominated for ", make("span.name", decision.nominatedNode)),
    ...(victimCount ? [make("p", `Preempts ${counted(victimCount, "pod")}:`), ...podList(victims, victimCount)] : []),
    decision.ranking && scoreTable(decision),
  ];
}

function remark(decision) {
  if (decision.victimCount) return `preempts ${counted(decision.victimCount, "pod")}`;
  if (decision.message) return decision.message;
  return decision.nodes.feasible === 1 ? "no other node was scored" : "its scores were not kept";
}

function decisionRow(decision, longest) {
  const chosen = !decision.message && chosenIn(decision), node = decision.node ?? decision.nominatedNode;
  const route = make(
    "span.route",
    make("span.name", decision.pod), // Never clipped: replicas differ only at the end.
    node && make("span.name.clipped", make("span.faint", " \u2192 "), node),
    decision.rank && make("span.faint", `rank ${count(decision.rank)}`),
  );
  const picture = chosen
    ? [bar(chosen.scores, longest), make("span.number", String(chosen.score))]
    : [make("span.faint.clipped", remark(decision))];
  route.title = route.textContent;
  return disclosure([badge(decision.result), route, ...picture], () => account(decision));
}

function showDecisions(decisions, words) {
  const parent = byId("decisions"), select = byId("result"), scoring = new Set();
  const results = [select.value || ANY_RESULT, ...decisions.map((each) => each.result)].sort();
  offer(select, [...new Set([ANY_RESULT, ...results])]);
  for (const { scores } of decisions.flatMap((each) => each.ranking ?? [])) {
    for (const [plugin, score] of Object.entries(scores)) {
      if (!hues.has(plugin)) hues.set(plugin, hues.size);
      if (score) scoring.add(plugin);
    }
  }
  byId("plugins").replaceChildren(...[...hues.keys()].filter((each) => scoring.has(each)).map((each) => swatch(hue(each), each)));

  const found = decisions.filter((each) => [ANY_RESULT, each.result].includes(select.value)
    && matches(words, each.pod, each.node, each.nominatedNode, each.result, each.message, each.gang, ...(each.victims ?? [])));
  const longest = Math.max(1, ...decisions.map((each) => chosenIn(each)?.score ?? 0));
  showSome(parent, found, allowance(parent, 20), (each) => decisionRow(each, longest));
  if (!found.length) parent.append(make("p.empty", decisions.length ? "No recent decision matches." : "No decision yet."));
}
