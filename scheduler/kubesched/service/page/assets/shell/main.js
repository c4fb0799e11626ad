// Fetching what the view needs, showing it, and following the reader's clicks and keys.

const TYPING_MS = 200;
let timer, typing, signedOut = false;
let heldAt = 0; // While a decision is open: the newest one in the list, which holds still.
let toReveal = view.pod ? "pod" : view.node ? "node" : view.decision ? "open-decision" : "";

function show() {
  if (signedOut) return;
  const { data } = queries.overview;
  showStatus();
  for (const part of document.querySelectorAll("main, #tools")) part.hidden = !data;
  if (!data) return;
  if (data.verdict) showVerdict(data.verdict);
  showTiles(data);
  showSearch();
  showPod();
  showPending(data.pending, data.verdict?.fits === false);
  showBatch();
  showNodes(data.nodes);
  showDecisions(data);
  if (toReveal && byId(toReveal)?.checkVisibility() && !queries[toReveal]?.request) {
    const target = byId(toReveal), { top } = target.getBoundingClientRect();
    if (top < byId("top").offsetHeight || top > innerHeight - 160) target.scrollIntoView({ block: "start" });
    if (toReveal === "pod") target.focus({ preventScroll: true });
    toReveal = "";
  }
}

/** Nothing of the cluster stays in the document. */
function signOut(error) {
  const why = error.status === 401 ? "The token is not valid, or has expired." : error.message;
  for (const query of Object.values(queries)) query.forget();
  for (const part of document.querySelectorAll("[data-filled]")) part.replaceChildren();
  for (const part of document.querySelectorAll("main, #tools")) part.hidden = true;
  update(byId("trouble"), token && SERVER !== "ui" && make("p", why));
  [token, signedOut, drawnNodes] = ["", true, []];
  byId(SERVER === "ui" ? "no-secret" : "sign-in").hidden = false;
  byId("token").focus();
}

async function load(query, parameters, options) {
  await query.ask(parameters, options);
  show();
}

/** A pending pod is explained when it is opened, and a bound one when the reader asks. Never on a timer. */
function explainIfDue() {
  const pod = queries.pod.data?.present, { explanation } = queries;
  const due = !STORED && pod?.ours && (pod.state === "pending" || (view.judge && pod.state === "bound"));
  const subject = due && `${pod.uid} ${pod.node}`;
  if (subject === explanation.subject && explanation.asked) return;
  explanation.forget();
  explanation.subject = subject;
  if (due) load(explanation, { pod: pod.pod });
}

async function loadSelected(changed = BLANK_VIEW) {
  const follow = (field, query) => field in changed && (view[field].trim() ? load(query, { [field]: view[field] }) : query.forget());
  const searching = follow("q", queries.search);
  follow("node", queries.node);
  await follow("pod", queries.pod);
  explainIfDue();
  show();
  await searching;
}

async function refresh() {
  clearTimeout(timer);
  const { overview } = queries, opened = Number.parseInt(view.decision, 10);
  heldAt = opened > 0 ? Math.max(heldAt, opened) : 0;
  await overview.ask(heldAt ? { upTo: heldAt } : {}, { keep: true });
  if (SERVER === "ui" && overview.error?.status === 401 && token !== keptSecret()) {
    token = keptSecret(); // It has been started again, and another tab has the new secret.
    return refresh();
  }
  if ([401, 403].includes(overview.error?.status)) return signOut(overview.error);
  if (signedOut && overview.error) update(byId("trouble"), make("p", whyUnreachable(overview.error)));
  if (overview.data && !overview.error) {
    signedOut = false;
    byId("sign-in").hidden = byId("no-secret").hidden = true;
    if (SERVER === "ui") keepSecret();
    if (overview.data.hasBatch) load(queries.batch);
    else queries.batch.forget();
    loadSelected();
  }
  show();
  clearTimeout(timer);
  if (!STORED) timer = setTimeout(refreshIfWatched, REFRESH_MS);
}

function refreshIfWatched() {
  if (!(paused || document.hidden || (signedOut && !token))) refresh();
}

function viewChanged() {
  const before = view;
  view = readView();
  const changed = Object.fromEntries(Object.entries(view).filter(([name, value]) => before[name] !== value));
  if (byId("search").value !== view.q) byId("search").value = view.q;
  toReveal = ["pod", "node"].find((name) => changed[name]) ?? toReveal;
  if (signedOut || !queries.overview.data) return;
  if ("decision" in changed) {
    const { decisions } = queries.overview.data, number = Number.parseInt(view.decision, 10);
    const listed = decisions.some((each) => each.number === number);
    heldAt = listed ? decisions[0].number : 0;
    if (!listed && !paused) refresh();
  }
  loadSelected(changed);
  show();
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", addressWith(changes));
  viewChanged();
}

const ACTIONS = {
  pause() {
    paused = !paused;
    update(byId("pause"), paused ? "Resume" : "Pause");
    refreshIfWatched();
    showStatus();
  },
  explain() {
    queries.explanation.forget();
    explainIfDue();
    show();
  },
};

document.addEventListener("click", (event) => {
  const { changes, action } = event.target.closest("[data-changes], [data-action]")?.dataset ?? {};
  if (action) ACTIONS[action]();
  if (!changes || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const wanted = JSON.parse(changes);
  toReveal = ["pod", "node"].find((name) => wanted[name]) ?? "";
  go(wanted);
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const pasted = byId("token").value.trim().replace(/^Bearer\s+/i, "");
  byId("token").value = "";
  if (!/^[!-~]+$/.test(pasted)) return update(byId("trouble"), make("p", "That is not a token."));
  token = pasted;
  refresh();
});
byId("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => go({ q: byId("search").value }, { replace: true }), TYPING_MS);
});
byId("search").addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || !event.target.value.trim()) return;
  go({ q: event.target.value }, { replace: true });
  queries.search.forget();
  await load(queries.search, { q: view.q });
  const [first, second] = queries.search.data?.pods ?? [];
  if (first && (!second || (first.exact && !second.exact))) go({ pod: first.pod, judge: "" });
});
for (const id of ["resource", "result"]) {
  byId(id).addEventListener("input", ({ target }) => go({ [id]: target.selectedIndex ? target.value : "" }));
}
addEventListener("popstate", viewChanged);

if (SERVER === "ui") {
  takeSecret();
  addEventListener("storage", () => signedOut && refresh());
}
if (STORED?.verdict?.timing) showTiming(STORED.verdict.timing);
if (!STORED) {
  document.addEventListener("visibilitychange", () => (show(), refreshIfWatched()));
  setInterval(() => !document.hidden && !signedOut && queries.overview.data && (showStatus(), showPod()), 1000);
}
byId("pause").hidden = Boolean(STORED);
byId("search").value = view.q;
refresh();
