// What is selected, searched for and expanded lives in the address, after the #. That holds no secret.

const BLANK_VIEW = { q: "", pod: "", judge: "", node: "", decision: "", resource: "", result: "", all: "" };
let view = readView();

function readView() {
  const found = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.keys(BLANK_VIEW).map((name) => [name, (found.get(name) ?? "").slice(0, 512)]));
}

function addressWith(changes) {
  const fields = Object.entries({ ...view, ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(fields).toString().replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
}

/** A link to this view with some changes. They are applied at the click, so that a link outlasts other changes. */
function link(kind, changes, ...children) {
  const element = make(kind, ...children);
  element.href = addressWith({ ...BLANK_VIEW, ...changes });
  element.dataset.changes = JSON.stringify(changes);
  return element;
}

const podLink = (pod) => link("a.name", { pod, judge: "" }, pod);
const nodeLink = (node) => link("a.name", { node }, node);
const closeLink = (changes) => link("a.close", changes, "Close");
const searchWords = () => view.q.toLowerCase().split(/\s+/).filter(Boolean);
