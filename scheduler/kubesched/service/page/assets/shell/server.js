// Asking the server, or the data in the document if the page is a file.

const SERVER = document.body.dataset.server; // "scheduler", "ui" or "none".
const STORED = JSON.parse(byId("data").textContent);
const PATIENCE_MS = 20000, SECRET = "kubesched ui secret";
let token = ""; // A cluster's token is only here: not in the address, a cookie or any storage.

/** The secret of `kubesched ui` leaves the address at once. Storage is per port, and serves reloads and new tabs. */
function takeSecret() {
  const opened = new URLSearchParams(location.search).get("secret");
  history.replaceState(null, "", location.pathname + location.hash);
  token = /^[\w-]+$/.test(opened ?? "") ? opened : keptSecret();
}

function keptSecret() {
  try {
    return localStorage.getItem(SECRET) ?? "";
  } catch {
    return ""; // With storage turned off, the secret lasts until a reload.
  }
}

/** Only once the server has accepted it, so that a link with a wrong secret cannot replace the right one. */
function keepSecret() {
  try {
    localStorage.setItem(SECRET, token);
  } catch {}
}

/** The server answered, but not with the data. `fromGuard`: the answer is that of the check of the token. */
class Refusal extends Error {
  constructor(status, text) {
    let body = null;
    try {
      body = JSON.parse(text);
    } catch {}
    const plain = text.trim().startsWith("<") ? "" : text.trim().slice(0, 300); // A proxy may send a page.
    super(body?.message || plain || `status ${status}`);
    this.status = status;
    this.fromGuard = body?.kind === "Status";
  }
}

/** One kind of request, with its latest answer. An answer to an earlier question is never shown. */
class Query {
  constructor(path, fromFile) {
    Object.assign(this, { path, fromFile });
    this.forget();
  }

  forget() {
    this.request?.abort();
    Object.assign(this, { asked: null, request: null, data: null, error: null, received: 0 });
  }

  /** In seconds, counting the time for which the server had kept it. */
  get age() {
    return (Date.now() - this.received) / 1000 + (this.data?.age ?? 0);
  }

  /** Resolves once `data` or `error` is set. With `keep`, the last data stays until then. */
  async ask(parameters = {}, { keep = false } = {}) {
    const asked = new URLSearchParams(parameters).toString();
    if (asked === this.asked && this.request) return;
    if (asked !== this.asked && !keep) this.forget();
    this.request?.abort();
    const own = new AbortController();
    Object.assign(this, { asked, request: own });
    const outcome = await this.fetch(parameters, own.signal).then(
      (data) => ({ data, error: null, received: Date.now() }),
      (error) => ({ error }),
    );
    if (!own.signal.aborted) Object.assign(this, outcome, { request: null });
  }

  async fetch(parameters, aborted) {
    if (STORED) return this.fromFile(parameters);
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const signal = AbortSignal.any([aborted, AbortSignal.timeout(PATIENCE_MS)]);
    const reply = await fetch(`${this.path}?${this.asked}`, { headers, signal, cache: "no-store", redirect: "error" });
    if (!reply.ok) throw new Refusal(reply.status, await reply.text());
    return reply.json();
  }
}

function searchFile({ q }) {
  const text = q.trim().toLowerCase(), words = text.split(/\s+/);
  const pods = STORED.podList.filter((each) => matches(words, each.pod))
    .map((each) => ({ ...each, exact: [each.pod, each.pod.split("/")[1]].includes(text) }))
    .sort((a, b) => b.exact - a.exact);
  return { pods: pods.slice(0, 30), count: pods.length };
}

function podInFile({ pod }) {
  const found = STORED.podList.find((each) => each.pod === pod);
  const message = STORED.pending.groups.find((group) => group.pods.includes(pod))?.message;
  return {
    present: found && { ...found, message },
    unknown: STORED.unlistedPods ? `this file leaves out ${counted(STORED.unlistedPods, "pod")}` : "",
    decisions: STORED.decisions.filter((each) => each.pod === pod),
  };
}

function nodeInFile({ node }) {
  const row = STORED.nodes.names.indexOf(node), pods = STORED.podList.filter((each) => each.node === node && each.state !== "finished");
  return { present: row < 0 ? null : { pods, podCount: STORED.nodes.resources.pods.requested[row], taints: [], nominated: [] } };
}

const queries = {
  overview: new Query("page.json", () => STORED),
  batch: new Query("page/batch.json", () => STORED.batch),
  search: new Query("page/search.json", searchFile),
  pod: new Query("page/pod.json", podInFile),
  node: new Query("page/node.json", nodeInFile),
  explanation: new Query("page/explanation.json"),
};
