// The scripts of this folder are joined into one module. The cluster's text reaches the document only
// through `append`, as text: the page's policy forbids every way of parsing a string as markup.

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** `make("p.faint", "text", child)`. Children that are false, null or undefined are left out. */
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  element.append(...children.filter((child) => child !== false && child != null));
  return element;
}

const swatch = (kind, label) => make("span", make(`i.swatch.${kind}`), label);

const MARKS = {
  good: ["\u2713", ["bound", "feasible"]],
  bad: ["\u2715", ["unschedulable", "error", "infeasible"]],
};

/** A word whose tone shows in a mark as well as in its colour. */
function badge(word) {
  const tone = Object.keys(MARKS).find((each) => MARKS[each][1].includes(word));
  return tone ? make(`span.badge.${tone}`, `${MARKS[tone][0]} ${word}`) : make("span.badge", word);
}

/** A disclosure whose body is made when it is first opened. */
function disclosure(summary, body) {
  const details = make("details", make("summary", ...summary));
  details.addEventListener("toggle", () => details.append(make("div.body", ...body())), { once: true });
  return details;
}

/** Show the first items, and a button for the others. */
function showSome(parent, items, first, render) {
  parent.replaceChildren(...items.slice(0, first).map(render));
  if (items.length <= first) return;
  const button = make("button.more", `Show ${count(items.length - first)} more`);
  button.addEventListener("click", () => {
    const rest = items.slice(first).map(render);
    button.replaceWith(...rest);
    parent.dataset.expanded = "";
    rest[0].querySelector("summary, [tabindex]")?.focus();
  });
  parent.append(button);
}

/** How many items a list shows: all, once its reader has asked for that. */
const allowance = (parent, first) => ("expanded" in parent.dataset ? Infinity : first);

/** Whether a refresh would take away what someone is reading, or their place on the keyboard. */
const inUse = (parent) => Boolean(parent.querySelector("details[open], :focus-visible"));

/** Keeps the choice, and leaves an unchanged list alone, since it may be open. */
function offer(select, choices) {
  const chosen = select.value;
  if (JSON.stringify(choices) === JSON.stringify([...select.options].map((option) => option.value))) return;
  select.replaceChildren(...choices.map((choice) => new Option(choice, choice)));
  if (choices.includes(chosen)) select.value = chosen;
}

/** Whether every word of the filter is in one of the texts. */
function matches(words, ...texts) {
  if (!words.length) return true;
  const all = texts.join("\n").toLowerCase();
  return words.every((word) => all.includes(word));
}
