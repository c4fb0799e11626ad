// Pending pods, grouped by the reason why.

const LISTED = 100;

function podList(pods, total) {
  const list = make("ul.pods", ...pods.slice(0, LISTED).map((pod) => make("li.name", pod)));
  const rest = total - list.childElementCount;
  return [list, rest > 0 && make("p.faint", `and ${count(rest)} more`)];
}

function showPending({ groups, count: total }, words, failed) {
  const parent = byId("pending"), found = [];
  for (const group of groups) {
    const about = [group.message, group.pool, ...group.plugins].join("\n").toLowerCase();
    const others = words.filter((word) => !about.includes(word));
    const pods = group.pods.filter((pod) => matches(others, pod));
    if (pods.length) found.push({ ...group, pods, count: others.length ? pods.length : group.count });
  }
  showSome(parent, found, allowance(parent, 8), (group) => {
    const first = make("span.name.faint.clipped", group.pods.slice(0, 3).join(", "));
    const summary = [make("strong", counted(group.count, "pod")), badge(group.pool), first, make("p", group.message)];
    const plugins = group.plugins.filter((plugin) => plugin !== "*").join(", ");
    return disclosure(summary, () => [plugins ? make("p.faint", `Waiting on ${plugins}`) : null, ...podList(group.pods, group.count)]);
  });
  const none = failed ? "What is wrong is not in the scheduler's queue: see the verdict." : "No pod is pending.";
  if (!found.length) parent.append(make("p.empty", total ? "No pending pod matches." : none));

  const sum = (size) => groups.reduce((all, group) => all + size(group), 0);
  const ungrouped = total - sum((group) => group.count), unnamed = total - sum((group) => group.pods.length);
  if (words.length ? unnamed : ungrouped) {
    const note = words.length ? `${counted(unnamed, "pod")} could not be searched.` : `${counted(ungrouped, "more pod")}, with rarer reasons.`;
    parent.append(make("p.empty", note));
  }
  byId("pending-count").textContent = total ? counted(total, "pod") : "";
}
