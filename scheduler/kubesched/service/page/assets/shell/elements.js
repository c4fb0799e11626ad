// The scripts are joined into one module. The cluster's text reaches the document only through `append`,
// as text: the page's policy forbids every way of parsing a string as markup.

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const given = (children) => children.flat(Infinity).filter((child) => child);
const facts = (...parts) => given(parts).join(" \u00b7 ");
const separated = (items, separator = ", ") => given(items).flatMap((item, at) => (at ? [separator, item] : [item]));

/** `make("p.faint", "text", child)`. Arrays are flattened, and what is falsy is left out. */
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  element.append(...given(children));
  return element;
}

/** Set the children, and keep those that are unchanged: a refresh must not take the focus or a selection. */
function update(parent, ...children) {
  const wanted = given(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((child, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old instanceof Element && old.cloneNode().isEqualNode(child.cloneNode())) update(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const swatch = (kind, label) => make("span", make(`i.swatch.${kind}`), label);

/** A button for the action of that name, in main.js. */
function button(label, action) {
  const element = make("button", label);
  element.dataset.action = action;
  return element;
}

const MARKS = {
  good: ["\u2713", ["bound", "feasible"]],
  bad: ["\u2715", ["unschedulable", "error", "infeasible"]],
};

/** A word whose tone shows in a mark as well as in its colour. */
function badge(word) {
  const tone = Object.keys(MARKS).find((each) => MARKS[each][1].includes(word));
  return tone ? make(`span.badge.${tone}`, `${MARKS[tone][0]} ${word}`) : make("span.badge", word);
}

/** The first items, and a link to the others. `list` is its name in the address. */
function some(list, items, first, render) {
  const expanded = view.all.split(",").filter(Boolean);
  if (expanded.includes(list) || items.length <= first + 1) return items.map(render);
  const more = link("a.more", { all: [...expanded, list].join(",") }, `Show ${count(items.length - first)} more`);
  return [items.slice(0, first).map(render), more];
}

/** Leaves an unchanged list alone, since it may be open. */
function offer(select, choices, chosen) {
  if (JSON.stringify(choices) !== JSON.stringify([...select.options].map((option) => option.value))) {
    select.replaceChildren(...choices.map((choice) => new Option(choice, choice)));
  }
  select.value = choices.includes(chosen) ? chosen : choices[0];
}

/** Whether every word of the search is in one of the texts. */
function matches(words, ...texts) {
  if (!words.length) return true;
  const all = texts.join("\n").toLowerCase();
  return words.every((word) => all.includes(word));
}

function amount(resource, value) {
  const rounded = (number) => number.toLocaleString("en", { maximumFractionDigits: 2 });
  if (resource === "cpu") return value && value < 10 ? `${value}m` : rounded(value / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-)/.test(resource)) return rounded(value);
  const power = Math.min(5, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return rounded(value / 1024 ** power) + ["", "Ki", "Mi", "Gi", "Ti", "Pi"][power];
}

const amounts = (resources) => facts(Object.entries(resources).map(([name, value]) => `${name} ${amount(name, value)}`));

function duration(seconds) {
  const [unit, length] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / length))}\u00a0${unit}`;
}

/** A share from 0 to 1, as a bar of one colour. */
function meter(share, hue) {
  const part = make(`i.${hue}`);
  part.style.width = `${100 * Math.min(1, share)}%`;
  return make("span.bar", part);
}
