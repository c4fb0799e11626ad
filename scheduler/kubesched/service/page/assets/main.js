// Getting the data, from the document or from the scheduler, and showing it.

const REFRESH_MS = 5000, PATIENCE_MS = 30000;
let latest = JSON.parse(byId("data").textContent);
let token = ""; // Only here: not in the address, a cookie or any storage.
let paused = false, timer, request;

function tiles(parent, entries, alarming) {
  parent.replaceChildren(...entries.map(([label, number]) =>
    make(number && alarming.includes(label) ? "div.bad" : "div", make("dt", label), make("dd", count(number)))));
}

function trouble(text) {
  byId("trouble").hidden = !text;
  if (byId("trouble").textContent !== text) byId("trouble").textContent = text;
}

function showSummary({ role, profiles, nodes, pods, queues, dryRun, problems }) {
  Object.assign(byId("role"), { textContent: role, className: role === "scheduling" ? "badge good" : "badge" });
  byId("about").textContent = [profiles.join(", "), counted(nodes.names.length, "node"), `${counted(pods, "pod")} placed`].join(" \u00b7 ");
  const standby = role === "standing by" ? ["This replica stands by. The Lease's holder has the queues and the decisions."] : [];
  trouble([...standby, ...problems].join("; "));
  tiles(byId("queues"), Object.entries(queues), ["unschedulable"]);
  byId("queue").hidden = Boolean(dryRun); // Nothing leaves the queue of a dry run but through the other scheduler.
  byId("dry-run").hidden = !dryRun;
  if (dryRun) {
    const { feasible, first = 0, infeasible, error, skipped } = dryRun.tally;
    const entries = { feasible, "ranked first": first, infeasible, errors: error, skipped };
    tiles(byId("tally"), Object.entries(entries), ["infeasible", "errors"]);
    byId("sampling").textContent = dryRun.note;
  }
}

function show({ refresh = false } = {}) {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  reveal(true);
  showSummary(latest);
  showNodes(latest.nodes, words);
  if (refresh && inUse(byId("pending"))) byId("pending-count").textContent = "held while you read";
  else showPending(latest.pending, words, latest.verdict?.fits === false);
  const held = refresh && inUse(byId("decisions"));
  byId("held").textContent = held ? "held while you read" : "";
  if (!held) showDecisions(latest.decisions, words);
}

function reveal(signedIn) {
  for (const part of document.querySelectorAll("main, #tools, #role, #about")) part.hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
}

async function refused(reply) {
  const message = await reply.json().then((status) => status.message, () => null);
  if (![401, 403].includes(reply.status)) throw new Error(message ?? `status ${reply.status}`);
  trouble(!token ? "" : reply.status === 401 ? "The token is not valid, or has expired." : message ?? "Forbidden.");
  token = "";
  reveal(false);
  byId("token").focus();
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  try {
    if (!latest || !(paused || document.hidden) || !byId("sign-in").hidden) {
      const headers = token ? { Authorization: `Bearer ${token}` } : {};
      const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]);
      const reply = await fetch("page.json", { headers, signal, cache: "no-store", redirect: "error" });
      if (!reply.ok) return await refused(reply);
      latest = await reply.json();
      show({ refresh: true });
    }
  } catch (error) {
    if (own.signal.aborted) return;
    trouble(`Cannot reach the scheduler, and will keep trying: ${error.message}`);
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const given = byId("token").value.trim().replace(/^Bearer\s+/i, "");
  byId("token").value = "";
  if (!/^[!-~]+$/.test(given)) return trouble("That is not a token.");
  token = given;
  refresh();
});
byId("pause").addEventListener("click", () => {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
  refresh();
});
for (const id of ["search", "resource", "result"]) byId(id).addEventListener("input", () => show());

byId("pause").hidden = Boolean(latest);
if (latest?.verdict) showVerdict(latest.verdict);
if (latest?.verdict?.timing) showTiming(latest.verdict.timing);
if (latest) show();
else refresh();
