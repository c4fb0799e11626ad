// Pending pods, grouped by the reason why, and the pods that a search has found.

const NAMED = 3;

function pendingRow(group) {
  const rest = group.count - Math.min(NAMED, group.pods.length);
  return make(
    group.pods.includes(view.pod) ? "div.row.selected" : "div.row",
    make("div.line", make("strong", counted(group.count, "pod")), badge(group.pool),
      link("a.end", { pod: group.pods[0], judge: "" }, STORED ? "Details" : "Causes and fixes")),
    Object.assign(make("p.clamped", group.gist), { title: group.message }),
    make("p.faint", separated(group.pods.slice(0, NAMED).map(podLink)), rest && ` and ${count(rest)} more`),
  );
}

function showPending({ groups, count: total }, failed) {
  const words = searchWords(), found = [];
  for (const group of groups) {
    const about = [group.message, group.pool, ...group.plugins].join("\n").toLowerCase();
    const others = words.filter((word) => !about.includes(word));
    const pods = group.pods.filter((pod) => matches(others, pod));
    if (pods.length) found.push({ ...group, pods, count: others.length ? pods.length : group.count });
  }
  const none = failed ? "What is wrong is not in the scheduler's queue: see the verdict." : "No pod is pending.";
  const ungrouped = total - groups.reduce((sum, group) => sum + group.count, 0);
  update(
    byId("pending"),
    some("pending", found, 4, pendingRow),
    !found.length && make("p.empty", total ? "No pending pod matches." : none),
    ungrouped && make("p.empty", `${counted(ungrouped, "more pod")}, with rarer reasons. A search by name finds them.`),
  );
  update(byId("pending-count"), total && counted(total, "pod"));
}

function whereabouts({ state, node, ours, scheduler }) {
  if (node) return ["on ", nodeLink(node)];
  return state === "pending" && !ours && `left to ${scheduler}`;
}

function showSearch() {
  const { search } = queries, { pods = [], count: total = 0 } = search.data ?? {};
  byId("search-results").hidden = !view.q.trim();
  const row = (each) => make("div.row.line", podLink(each.pod), badge(each.state), make("span.faint", whereabouts(each)));
  const none = STORED ? "No pod has such a name." : "No pod has such a name. A finished pod is found only as NAMESPACE/NAME.";
  update(byId("found-count"), total && (total > pods.length ? `the first ${pods.length} of ${count(total)}` : counted(total, "pod")));
  update(
    byId("found"),
    view.q.trim() && caveat(search),
    some("found", pods, 6, row),
    search.data && !pods.length && make("p.empty", none),
    STORED?.unlistedPods && make("p.empty", `This file leaves out ${counted(STORED.unlistedPods, "pod")}.`),
  );
}
