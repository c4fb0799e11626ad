// One pod: its present state, why it is pending, and the decisions on record.

function stateOf(pod) {
  const { state, node, phase, ours, scheduler, nominatedNode } = pod;
  if (state === "finished") return [`It has ${phase === "Failed" ? "failed" : "finished"}`, node && [", on ", nodeLink(node)], "."];
  if (state === "terminating") return ["It is being deleted", node && [", on ", nodeLink(node)], "."];
  if (node) return ["It is on ", nodeLink(node), phase && `, in the phase ${phase}`, "."];
  if (!ours) return `It is left to the scheduler ${scheduler}. ${pod.message ? "That says:" : "That has said nothing of it, and may not be running."}`;
  return nominatedNode && ["It is nominated for ", nodeLink(nominatedNode), "."];
}

function presentState(pod, decisions) {
  const state = stateOf(pod), repeated = decisions[0]?.message && pod.message?.endsWith(decisions[0].message);
  return [
    make("p.faint", facts(
      pod.created && `${since(pod.created)} old`, pod.owner, `scheduler ${pod.scheduler}`,
      pod.priority && `priority ${count(pod.priority)}`, amounts(pod.requests),
    )),
    state && make("p", state),
    pod.message && !repeated && !(queries.explanation.data?.untried && queries.overview.data.dryRun) && make("p", pod.message),
  ];
}

function whyThere(pod) {
  if (STORED) return pod.state === "pending" && make("p.faint", "kubesched explain gives its causes and fixes, from the same input.");
  if (!pod.ours) return pod.state === "pending" && make("p.faint", "kubesched explain and kubesched ui give causes and fixes for any scheduler's pods.");
  if (queries.explanation.asked) return explanationOf(pod);
  return pod.state === "bound" && make("p", link("a", { judge: "now" }, "Judge it on every node, as if it were pending now"));
}

function recordOf(pod, decisions) {
  if (!decisions.length) {
    return make("p.part.faint", "No decision about this pod is on record here. This is its present state.");
  }
  const title = (each) => [
    resultBadge(each), each.node && [" ", nodeLink(each.node)], each.time && make("span.faint", ` ${since(each.time)} ago`),
    pod && each.uid !== pod.uid && make("span.faint", ", about an earlier pod of this name"),
  ];
  const differs = (each, before) => ["uid", "result", "node", "gist"].some((field) => each[field] !== before[field]);
  const [last, ...earlier] = decisions.filter((each, at) => !at || differs(each, decisions[at - 1]));
  return make(
    "div.part",
    make("h3", queries.overview.data.dryRun ? "Its binding, as kubesched judged it " : "Last decision ", title(last)),
    account(last),
    some("attempts", earlier, 2, (each) => make("p.clamped", title(each), each.gist && make("span.faint", ` \u00b7 ${each.gist}`))),
  );
}

function alike(name) {
  const group = queries.overview.data.pending.groups.find((each) => each.pods.includes(name));
  const others = group?.pods.filter((each) => each !== name).slice(0, 200) ?? [];
  return others.length && make("div.part", make("h3", `${counted(group.count - 1, "other pod")} with the same reason`),
    make("div.pods", some("alike", others, 5, podLink)));
}

function showPod() {
  const { present: pod, decisions, unknown } = queries.pod.data ?? {};
  const absent = decisions && !pod && make("p", unknown ? `It is not among the unfinished pods, and it is not known whether it exists: ${unknown}.` : "There is no such pod now.");
  byId("pod").hidden = !view.pod;
  update(byId("pod"), view.pod && [
    make("div.heading", make("h2", make("span.name", view.pod), " ", pod && badge(pod.state)), closeLink({ pod: "", judge: "" })),
    caveat(queries.pod),
    absent,
    pod && [presentState(pod, decisions), whyThere(pod)],
    (pod || decisions?.length) && recordOf(pod, decisions),
    pod?.state === "pending" && alike(view.pod),
  ]);
}
