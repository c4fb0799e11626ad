// A timed simulation's utilisation, as a plot, and its waits.

const LINE_STYLES = 4;

function span(seconds) {
  if (seconds == null) return "-";
  const [unit, length] = [["d", 86400, 2], ["h", 3600, 1], ["m", 60, 1]].find(([, length, least]) => seconds >= length * least) ?? ["s", 1];
  return `${(seconds / length).toFixed(unit === "s" ? 0 : 1)}${unit}`;
}

function drawn(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Each series has a value for each of the equal intervals. The labels stay outside the drawing, which stretches. */
function plot(title, allSeries, top, topLabel, seconds) {
  const width = allSeries[0].length, height = (value) => 100 - (100 * Math.min(value, top)) / top;
  const steps = (series) => series.map((value, at) => `${at},${height(value)} ${at + 1},${height(value)}`).join(" ");
  const drawing = drawn("svg", { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img", "aria-label": title },
    ...[0, 50, 100].map((y) => drawn("line", { x1: 0, x2: width, y1: y, y2: y })),
    drawn("polygon", { points: `0,100 ${steps(allSeries[0])} ${width},100` }),
    ...allSeries.map((series, at) => drawn("polyline", { class: `series-${at % LINE_STYLES}`, points: steps(series) })));
  const ticks = [0, 1, 2, 3, 4].map((quarter) => make("span", span((seconds * quarter) / 4)));
  return make("div.plot", make("div.y.faint", make("span", topLabel), make("span", "0")), drawing, make("div.x.faint", ...ticks));
}

function waitsTable(title, rows) {
  const heading = make("tr", ...[title, "Jobs", "Mean wait", "Median", "p95", "Longest", "Never started"].map((each) => make("th", each)));
  const row = ({ name, jobs, mean, median, p95, longest, neverStarted }) =>
    make("tr", make("th", name), ...[count(jobs), ...[mean, median, p95, longest].map(span), count(neverStarted)].map((each) => make("td", each)));
  return make("div", make("table", heading, ...rows.map(row)));
}

function showTiming({ seconds, utilisation, waitingPods, waitsByQueue, waitsBySize, sizedBy }) {
  const key = ({ resource, mean }, at) => swatch(`series-${at % LINE_STYLES}`, `${resource}, ${Math.round(100 * mean)}% on average`);
  const most = Math.max(1, Math.ceil(Math.max(0, ...waitingPods)));
  byId("timing").replaceChildren(
    ...(utilisation.length ? [
      make("div.heading", make("h2", "Utilisation"), make("div.legend", ...utilisation.map(key))),
      plot("Utilisation over time", utilisation.map((each) => each.series), 1, "100%", seconds),
    ] : []),
    ...(waitingPods.length ? [make("h2", "Waiting pods"), plot("Waiting pods over time", [waitingPods], most, count(most), seconds)] : []),
    make("div.waits", waitsTable("Queue", waitsByQueue), waitsTable(`Size in ${sizedBy}`, waitsBySize)));
  byId("timing").hidden = false;
}
