// The header, the notices and the tiles. Above all: whether what is shown is live, and if not, why.

const REFRESH_MS = 5000, OVERDUE_SECONDS = 15;
let paused = false;

/** How long ago the server's clock showed this time. The reader's clock may be set otherwise. */
function since(time) {
  const { data, age } = queries.overview;
  return duration((Date.parse(data.time) - Date.parse(time)) / 1000 + age);
}

/** For a part that is fetched on its own: why it is missing, or old. */
function caveat(query) {
  if (query.error && query.data) return make("p.warning", `As it was ${duration(query.age)} ago: ${query.error.message}`);
  if (query.error) return make("p.warning", `No answer: ${query.error.message}`);
  return !query.data && make("p.faint", "Asking\u2026");
}

function whyUnreachable(error) {
  if (error.fromGuard && error.status === 503) {
    return `The scheduler answers, but the API server does not confirm your token, and may be down: ${error.message}.`;
  }
  const why = error.name === "TimeoutError" ? "no answer in time" : error.message;
  if (SERVER === "ui") return `Cannot reach kubesched ui (${why}). Is it still running?`;
  return `Cannot reach the scheduler (${why}). If you forward its port, see whether that still runs.`;
}

function outageNotice({ outage }) {
  const who = SERVER === "ui" ? "kubesched ui" : "The scheduler";
  return `${who} is running, but cannot follow the API server (${outage.message}). What it shows may have changed since.`;
}

function standbyNotice({ leader, watching }) {
  return [
    "This replica stands by. ",
    leader ? ["The leader is ", make("strong.name", leader.replace(/_[^_]*$/, "")), ", which has the decisions."] : "It knows of no leader.",
    !watching && " This one reads the cluster only once it leads.",
  ];
}

function showStatus() {
  const { data, error, age } = queries.overview;
  const old = !STORED && data && (error || data.outage || paused || age > OVERDUE_SECONDS);
  document.body.classList.toggle("stale", Boolean(old));
  const shownAge = data && duration(age + (data.outage?.seconds ?? 0));
  update(byId("age"), !STORED && data && (old ? `${paused ? "Paused" : "Not live"}: data from ${shownAge} ago` : `Updated ${shownAge} ago`));

  update(
    byId("trouble"),
    error && make("p", `${whyUnreachable(error)} The page keeps trying.`),
    !error && data?.outage && make("p", outageNotice(data)),
    !error && data?.problems.map((problem) => make("p", `Not ready: ${problem}.`)),
  );
  if (!data) return;
  const { role, profiles, nodes, pods, context, unread } = data;
  update(byId("role"), make(role === "scheduling" && !old ? "span.badge.good" : "span.badge", error ? `was ${role}` : role));
  update(byId("about"), facts(context || profiles.join(", "), counted(nodes.names.length, "node"), `${counted(pods, "pod")} placed`));
  update(
    byId("notes"),
    role === "standing by" && make("p", standbyNotice(data)),
    unread.length && make("p", `Reading ${counted(unread.length, "kind")} of object is forbidden, so causes and fixes that depend on them may be wrong.`),
    some("unread", unread, 1, (each) => make("p.small", each)),
  );
}

function tiles(parent, entries, alarming) {
  update(parent, Object.entries(entries).map(([label, number]) =>
    make(number && alarming.includes(label) ? "div.bad" : "div", make("dt", label), make("dd", count(number)))));
}

function showTiles({ role, queues, pending, dryRun }) {
  // Only a scheduler that schedules has a queue of its own. The others know what the pods' conditions say.
  const { unschedulable = 0, gated = 0, active = 0 } = pending.pools, own = ["scheduling", "simulation"].includes(role);
  update(byId("queue-title"), own ? "Scheduling queue" : "Pods that wait for a node");
  tiles(byId("queues"), own ? queues : { unschedulable, gated, "not tried yet": active }, ["unschedulable"]);
  byId("queue").hidden = role === "dry run";
  byId("dry-run").hidden = role !== "dry run";
  if (role === "dry run") {
    const { feasible, first = 0, infeasible, error, skipped } = dryRun.tally;
    tiles(byId("tally"), { feasible, "ranked first": first, infeasible, errors: error, skipped }, ["infeasible", "errors"]);
    update(byId("sampling"), dryRun.note);
  }
}
