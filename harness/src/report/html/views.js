// The page: an overview, and below it the case and the trial that the address names.

const [about, placements, trials] = JSON.parse(document.getElementById("data").textContent);
const STATUSES = ["pass", "fail", "known", "fixed", "skipped"];
const MOST_DOTS = 3000;

const cases = new Map();
trials.forEach((trial, index) => {
  trial.index = index;
  trial.measurements = trial.measurements.map(([output, phase, sequence, worst, budget, load, rows]) => ({ output, phase, sequence, worst, budget, load, rows }));
  const hardest = trial.measurements.reduce((hardest, other) => (other.load > hardest.load ? other : hardest), trial.measurements[0]);
  Object.assign(trial, { error: hardest?.worst, budget: hardest?.budget, load: hardest?.load });
  if (!cases.has(trial.case)) cases.set(trial.case, about.providers.map(() => []));
  cases.get(trial.case)[trial.column]?.push(trial);
});

const linkTo = (trial) => `#trial=${trial.index}`;
const badge = (status, text = status) => html("span", { class: status }, text);

function grid(chosen) {
  const cell = (own) => {
    if (!own.length) return "-";
    const partial = own.some((trial) => trial.status === "pass" && trial.partial) ? "*" : "";
    const count = (status) => own.filter((trial) => trial.status === status).length;
    const parts = STATUSES.filter(count).map((status) => [badge(status, `${count(status)} ${status}${status === "pass" ? partial : ""}`), " "]);
    return html("a", { href: `#case=${(own.find((trial) => trial.why) ?? own[0]).index}`, class: own === chosen ? "chosen" : "" }, parts);
  };
  const show = (rows) => table(["case", ...about.providers.map(({ title }) => title)], rows.map(([name, columns]) => [name, ...columns.map(cell)]));
  return paged([...cases], 200, show);
}

function causeCard({ trial, name, lines: details, status }) {
  return html("div", { class: "card" }, badge(status, status.toUpperCase()), " ", html("a", { href: `#trial=${trial}` }, name), lines(details));
}

function caseView(first) {
  const columns = cases.get(first.case);
  const own = columns[first.column];
  const measured = own.filter((trial) => trial.error !== undefined);
  const points = measured.filter((_, index) => index % Math.ceil(measured.length / MOST_DOTS) === 0).map((trial) => ({ ...trial, x: trial.lengths[0], name: `${trial.variant}, at`, href: linkTo(trial) }));
  const quantised = own.filter(({ settings }) => "block_size" in settings && "accuracy_level" in settings);
  const others = columns.map((column) => new Map(column.map((trial) => [trial.variant, trial])));
  const speed = (trial) => (trial?.speed ? trial.speed.slice(0, 2).map((value) => (value ? Math.round(value) : "-")).join(" / ") : "-");
  const row = (trial) => [
    html("a", { href: linkTo(trial) }, trial.variant), badge(trial.status), brief(trial.error), brief(trial.budget), trial.class,
    ...others.map((column) => speed(column.get(trial.variant))),
  ];
  const header = ["variant", "status", "worst error", "budget", "class", ...about.providers.map(({ title }) => `${title}, tokens/s`)];
  const list = html("div");
  const filter = (text) => {
    const found = own.filter((trial) => `${trial.variant} ${trial.status}`.includes(text));
    list.replaceChildren(paged(found.sort((a, b) => !a.why - !b.why), 25, (shown) => table(header, shown.map(row))));
  };
  filter("");
  const repeats = own.find((trial) => trial.speed?.[2])?.speed[2];
  const timed = repeats ? `the median of ${repeats} runs after a warm-up` : "from one cold run; --repeat gives figures that can be compared";
  return html("section", { id: "case" },
    html("h2", {}, `${first.case} on ${about.providers[first.column].title}`),
    html("div", { class: "side" },
      new Set(points.map(({ x }) => x)).size > 1 && figure("Worst error by prompt length", errorChart(points, first.lengths[1] / 2, "prompt length")),
      quantised.length > 0 && figure("Worst error by block size and accuracy level", heatMap(quantised, linkTo))),
    html("input", { type: "search", placeholder: "Filter variants", "aria-label": "Filter variants", oninput: (event) => filter(event.target.value) }),
    badge("skipped", `Speeds are prefill / decode, ${timed}.`), list);
}

function textsView([expected, observed, step, [expectedTop, observedTop]]) {
  const [left, right] = [[...expected], [...observed]];
  const same = left.findIndex((letter, index) => letter !== right[index]);
  const marked = (letters) => html("pre", {}, same < 0 ? letters.join("") : [letters.slice(0, same).join(""), html("mark", {}, letters.slice(same).join(""))]);
  const token = (best) => best && html("pre", {}, `${JSON.stringify(best[1])} (${best[0]})  ${best[2]}`);
  const ranks = expectedTop.map((best, rank) => [`top ${rank + 1} at step ${step}`, token(best), token(observedTop[rank])]);
  return table(["", "reference", "provider"], [["text", marked(left), marked(right)], ...ranks]);
}

function trialView(trial) {
  const point = ({ load }, [x, error, budget]) => ({ x, error, budget, status: load > 1 && error > 2 * budget ? "fail" : "pass" });
  const chart = (output) => {
    const points = trial.measurements.filter((own) => own.output === output).flatMap((own) => own.rows.map((row) => point(own, row)));
    return points.length > 0 && figure(`Error of the ${output} by position`, errorChart(points, trial.lengths[1] / 2, "position"));
  };
  const placement = placements[trial.placement];
  const operators = placement && [...new Set([...Object.keys(placement.provider), ...Object.keys(placement.cpu)])];
  const count = (counts, name) => (Object.hasOwn(counts, name) ? counts[name] : "");
  return html("section", { id: "trial" },
    html("h2", {}, badge(trial.status), ` ${trial.case}::${trial.variant}::${about.providers[trial.column].title}`),
    lines([trial.why, trial.reason, trial.rulesOut && `It rules out an error of ${brief(trial.rulesOut)} in ${trial.class}.`].filter(Boolean)),
    html("div", { class: "side" },
      chart("logits"), chart("embeddings"),
      trial.texts.slice(0, 4).map((texts) => figure("Text and top tokens", textsView(texts))),
      placement && figure("Where operators ran", table(["operator", "provider", "CPU"], operators.map((name) => [name, count(placement.provider, name), count(placement.cpu, name)]))),
      trial.options && figure("Options", table(["option", "value", "status", ""], trial.options.map(Object.values)))),
    trial.log && html("details", {}, html("summary", {}, "Log"), lines([trial.log])));
}

function machines() {
  const library = ({ path, version, sha256 }) => `${path.split(/[\\/]/).pop()} ${version} ${sha256.slice(0, 12)}`;
  const rows = about.providers.map(({ info }) => [info.label, info.machine, info.version, `${info.device.name} (${info.device.kind})`, info.device.driver, lines(info.libraries.map(library))]);
  const absent = about.unavailable.map(({ provider, reason }) => `${provider} was not run: ${reason}`);
  return [table(["provider", "machine", "version", "device", "driver", "libraries"], rows), lines(absent)];
}

function show() {
  const address = new URLSearchParams(location.hash.slice(1));
  const trial = trials[address.get("trial")];
  const inCase = trial ?? trials[address.get("case")] ?? trials[about.causes[0]?.trial] ?? trials[0];
  document.body.replaceChildren(html("main", {},
    html("h1", {}, about.headline), badge("skipped", about.made),
    about.gaps.map((gap) => html("div", { class: "card" }, badge("fail", "MISSING "), gap)),
    about.changes && [html("h2", {}, "Changes"), lines(about.changes)],
    html("h2", {}, "Cases"), grid(inCase && cases.get(inCase.case)[inCase.column]),
    about.notes.length > 0 && html("details", {}, html("summary", {}, "Known failures, skips and options"), lines(about.notes)),
    about.causes.length > 0 && [html("h2", {}, "Failures, by probable cause"), paged(about.causes, 10, (shown) => shown.map(causeCard))],
    inCase && caseView(inCase), trial && trialView(trial),
    html("h2", {}, "Machines"), machines()));
  if (location.hash) document.getElementById(trial ? "trial" : "case")?.scrollIntoView();
}

addEventListener("hashchange", show);
show();
