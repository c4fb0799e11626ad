// What `kubesched explain` says of a pod: the verdict, the fixes, every cause, and the nearest misses.

function verdictOf(answer) {
  const { error, message, boundTo, node, fits, nodes, details } = answer, total = counted(nodes, "node");
  if (error) return `It cannot be judged: ${message}`;
  if (boundTo) return `If it were pending now, it would fit ${count(fits)} of ${total}${details.length ? `, but not ${boundTo}` : ""}.`;
  if (node) return ["It fits ", `${count(fits)} of ${total} now, and would go to `, nodeLink(node), "."];
  if (nodes && !fits && !answer.gangMember) return `It fits ${nodes === 1 ? "no node" : `none of ${total}`}.`;
  return `It stays pending: ${message.split(". For the next, ")[0]}.`;
}

function preemptionOf({ nominatedNode, victims, victimCount, preemptionObstacles: obstacles, boundTo }) {
  if (boundTo) return null;
  if (nominatedNode) {
    return ["Preemption makes room on ", nodeLink(nominatedNode), victimCount ? [", by evicting ", podList(victims, victimCount)] : ", once terminating pods have left", "."];
  }
  if (obstacles.tooFewVictims) return "Preemption does not help: evicting every pod of lower priority is not enough.";
  if (obstacles.noVictims) return "Preemption does not help: no pod in its way has a lower priority.";
  return Object.keys(obstacles).length && "Preemption does not help: each node has a cause that evicting cannot cure.";
}

function fixList({ fixes, complete, details, boundTo, nominatedNode }) {
  const cutShort = !complete && make("p.warning", "The search for fixes ran out of time. kubesched explain may find more.");
  if (!fixes.length) {
    const searched = details.length && !boundTo && !nominatedNode;
    return cutShort || (searched && make("p", "No fix was found in changing the pod or a node, or in removing one pod."));
  }
  const item = ({ changes, node, fits }) =>
    make("li", changes.join(", and "), make("span.faint", " \u2192 fits ", fits === 1 ? nodeLink(node) : counted(fits, "node")));
  const title = fixes[0].changes.length === 1 ? "Any one of these makes it fit" : "No single change was found. Together, these make it fit";
  return make("div.fixes", make("h3", title), make("ul", fixes.map(item)), cutShort);
}

function causeTable({ causes, causeCount, node }) {
  if (!causes.length) return null;
  const row = ({ count: nodes, alone, text, plugin, nodes: named }) => make(
    "tr", make("td.number", count(nodes)), make("td.number", count(alone)),
    make("td", make("span", text), " ", make("span.faint.small", `${plugin}: `, separated(named.map(nodeLink)), nodes > named.length && ", \u2026")),
  );
  const only = Object.assign(make("th.number", "Alone"), { title: "Nodes that have no other cause" });
  return make(
    "div",
    make("table.causes", make("thead", make("tr", make("th.number", "Nodes"), only, make("th", node ? "Why not the others" : "Why not"))), make("tbody", causes.map(row))),
    make("p.faint.small", causeCount > causes.length && `And ${count(causeCount - causes.length)} more causes. `, "Alone: nodes that have no other cause."),
  );
}

function nearestMisses({ details, boundTo, nodes }) {
  const item = ({ node, causes }) => make("li", nodeLink(node), `: ${causes.join("; ")}`);
  return details.length && nodes > 1 && make("div", make("h3", boundTo ? "Against its own node" : "Nearest misses"), make("ul", details.map(item)));
}

function explanationOf(pod) {
  const { data: answer, error, age } = queries.explanation;
  if (error) return make("div.part", make("p.warning", `No explanation: ${error.message}`), make("p", button("Try again", "explain")));
  if (!answer) return make("div.part", make("p.faint", "Working out the causes and fixes\u2026"));
  const scored = { ranking: answer.ranking, node: answer.boundTo ?? answer.node }, preemption = preemptionOf(answer);
  const borrowed = queries.overview.data.dryRun && `By kubesched's rules, which may differ from those of ${pod.scheduler}.`;
  return make(
    "div.part.explanation",
    answer.untried && borrowed && make("h3.warning", `No scheduler has taken this pod. Is ${pod.scheduler} running?`),
    make("div.line", make("h3.verdict", verdictOf(answer)),
      make("span.end.line", make(age > 60 ? "span.warning.small" : "span.faint.small", `Worked out ${duration(age)} ago`), button("Again", "explain"))),
    answer.warnings.map((each) => make("p.warning", each)),
    answer.gangMember && make("p", "What follows is about ", podLink(answer.gangMember), ", once the members that fit are placed."),
    fixList(answer),
    answer.notes.length && make("p", answer.notes.join(" ")),
    answer.node && answer.ranking.length && [tie(scored, answer.fits), scoreTable(scored)],
    causeTable(answer),
    nearestMisses(answer),
    preemption && make("p", preemption),
    borrowed && make("p.faint.small", borrowed),
  );
}
