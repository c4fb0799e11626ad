// Queues with their shares, waiting gangs, and held nodes.

const heldNodes = () => new Map((queries.batch.data?.holds ?? []).flatMap(({ job, nodes }) => nodes.map((node) => [node, job])));

function queueRow(queue, depth) {
  const { name, share, waiting, allocated, entitled, capability, problem } = queue;
  const of = (resources, resource) => (Object.hasOwn(resources, resource) ? resources[resource] : 0);
  // What a queue is judged by comes first.
  const ratio = (resource) => of(allocated, resource) / (of(entitled, resource) || 1);
  const resources = Object.keys({ ...entitled, ...capability }).sort((a, b) => b.includes("/") - a.includes("/") || ratio(b) - ratio(a));
  const use = resources.slice(0, 3).map((each) => `${each} ${amount(each, of(allocated, each))} of ${amount(each, of(entitled, each))}`
    + (Object.hasOwn(capability, each) ? ` (at most ${amount(each, capability[each])})` : ""));
  const title = make("th", make("span.name", name), make("span.faint.small", facts(`weight ${queue.weight}`, use)), problem && make("span.warning.small", `It takes no work: ${problem}`));
  title.style.paddingLeft = `${Math.min(depth, 6)}rem`;
  return make("tr", title, make("td.share", make("div", make(share > 1 ? "span.number.warning" : "span.number", share == null ? "\u221e" : share.toFixed(2)), meter((share ?? 2) / 2, share > 1 ? "hue-5" : "hue-1"))),
    make("td.number", count(waiting)));
}

function queueTable(queues, words) {
  const depths = new Map();
  for (const { name, parent } of queues) depths.set(name, (depths.get(parent) ?? -1) + 1);
  const rows = given(some("queues", queues.filter((each) => matches(words, each.name)), 8, (each) => queueRow(each, depths.get(each.name))));
  const more = rows.at(-1)?.tagName === "A" && rows.pop();
  if (!rows.length) return make("p.empty", "No queue matches.");
  return [
    make("table.queues", make("thead", make("tr", make("th", "Queue"), make("th", "Share"), make("th.number", "Waiting"))), make("tbody", rows)),
    more,
    make("p.faint.small", "Share: what a queue uses of what it is entitled to. Waiting counts jobs."),
  ];
}

function gangRow({ name, pod, needs, bound, pending, created, message }) {
  return make(
    "div.row",
    make("div.line", make("strong", name), link("a.end", { pod, judge: "" }, STORED ? "Details" : "Causes and fixes")),
    make("p.faint", facts(`needs ${counted(needs, "pod")}`, `${count(pending)} pending`, bound && `${count(bound)} bound`, created && `${since(created)} old`)),
    make("p.clamped", message),
  );
}

function holdRow({ job, nodes }) {
  return make("div.row", make("p", make("strong", counted(nodes.length, "node")), ` held for ${job}, against later jobs`),
    make("div.pods", some("held", nodes, 8, nodeLink)));
}

function showBatch() {
  const { batch } = queries, words = searchWords();
  const { queues = [], gangs = [], holds = [], problems = [], gangCount = 0, queueCount = 0 } = batch.data ?? {};
  const trouble = [batch.error && caveat(batch), problems.map((each) => make("p.warning", each))];
  byId("queue-tree").hidden = !queues.length;
  update(byId("shares"), batch.error && caveat(batch), queueTable(queues, words),
    queueCount > queues.length && make("p.empty", `${count(queueCount - queues.length)} more are not shown. kubesched queues has all.`));

  const found = gangs.filter((each) => matches(words, each.name, each.pod, each.message));
  byId("waiting").hidden = !(gangs.length || holds.length || given(trouble).length);
  update(byId("gang-count"), gangCount && (gangCount > gangs.length ? `the oldest ${gangs.length} of ${count(gangCount)}` : counted(gangCount, "gang")));
  update(byId("gangs"), trouble, some("gangs", found, 3, gangRow), gangs.length && !found.length && make("p.empty", "No gang matches."));
  const title = queries.overview.data.dryRun ? "Nodes that kubesched would hold" : "Held nodes";
  update(byId("holds"), holds.length && make("h3", title), holds.map(holdRow));
}
