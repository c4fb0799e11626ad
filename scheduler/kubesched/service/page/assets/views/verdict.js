// A simulation's verdict and its problems, as the command prints them.

const SEVERITIES = { error: "What is wrong", risk: "What is at risk", "not-simulated": "What was not simulated" };

function showVerdict({ fits, text, problems }) {
  const parts = Object.entries(SEVERITIES).flatMap(([severity, title]) => {
    const own = problems.filter((problem) => problem.severity === severity);
    const list = make("div", some(severity, own, 20, ({ code, allowed, text }) =>
      make("p", make(allowed ? "span.badge" : "span.badge.bad", allowed ? `${code}, allowed` : code), " ", text)));
    return own.length ? [make("h3", title), list] : [];
  });
  update(byId("verdict"), make(fits ? "h2.good" : "h2.bad", `Verdict: ${text}`), parts);
  byId("verdict").hidden = false;
}
