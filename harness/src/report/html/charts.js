// Errors on a log scale, against position or prompt length; and the heat map.

const [WIDTH, HEIGHT, LEFT, BOTTOM, TOP, RIGHT] = [560, 250, 44, 34, 16, 14];
const [LEAST_ERROR, MOST_ERROR] = [1e-9, 1e3];

// Each point has x, error, budget, status and perhaps href. `half` is half the context.
function errorChart(points, half, xName) {
  const clamp = (error) => Math.log10(Math.min(Math.max(error, LEAST_ERROR), MOST_ERROR));
  const range = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
  const [low, high] = range(points.flatMap((point) => [clamp(point.error), clamp(point.budget)]));
  const [bottom, top] = [Math.floor(low - 0.1), Math.ceil(high + 0.1)];
  const [first, last] = range(points.map((point) => point.x));
  const x = (value) => LEFT + 8 + ((value - first) / (last - first || 1)) * (WIDTH - LEFT - RIGHT - 16);
  const y = (power) => TOP + ((top - power) / (top - bottom)) * (HEIGHT - TOP - BOTTOM);

  const powers = Array.from({ length: top - bottom + 1 }, (_, index) => bottom + index);
  const ticks = [...new Set([0, 1, 2, 3, 4].map((part) => Math.round(first + ((last - first) * part) / 4)))];
  const widest = new Map();
  for (const point of points) widest.set(point.x, [...(widest.get(point.x) ?? []), point.budget]);
  // Variants of one length may have several budgets; the line follows the tightest.
  const budget = [...widest].sort(([a], [b]) => a - b).map(([at, all]) => `${x(at)},${y(clamp(range(all)[0]))}`);
  const dot = (point) => {
    const title = svg("title", {}, `${point.name ?? xName} ${point.x}: error ${brief(point.error)}, budget ${brief(point.budget)}`);
    const circle = svg("circle", { cx: x(point.x), cy: y(clamp(point.error)), r: 3.2, class: point.status }, title);
    const tick = svg("line", { class: "budget", x1: x(point.x) - 4, x2: x(point.x) + 4, y1: y(clamp(point.budget)), y2: y(clamp(point.budget)) });
    return [tick, point.href ? svg("a", { href: point.href }, circle) : circle];
  };
  const isInView = first <= half && half <= last;
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
    powers.map((power) => [
      svg("line", { class: "rule", x1: LEFT, x2: WIDTH - RIGHT, y1: y(power), y2: y(power) }),
      svg("text", { x: LEFT - 6, y: y(power) + 4, "text-anchor": "end" }, `1e${power}`),
    ]),
    ticks.map((tick) => svg("text", { x: x(tick), y: HEIGHT - BOTTOM + 15, "text-anchor": "middle" }, tick)),
    svg("text", { x: WIDTH / 2, y: HEIGHT - 3, "text-anchor": "middle" }, `${xName}; dots are errors, blue is the budget`),
    isInView && svg("line", { class: "half", x1: x(half), x2: x(half), y1: TOP, y2: HEIGHT - BOTTOM }),
    svg("text", { x: isInView ? x(half) : WIDTH - RIGHT, y: 10, "text-anchor": isInView && x(half) < WIDTH - 80 ? (x(half) < 110 ? "start" : "middle") : "end" }, `half the context: ${half}`),
    svg("polyline", { class: "budget", points: budget.join(" ") }),
    points.map(dot));
}

// Each cell is its worst trial, shaded by how much of its allowance that uses.
function heatMap(trials, link) {
  const values = (name) => [...new Set(trials.map((trial) => trial.settings[name]))].sort((a, b) => a - b);
  const [blocks, levels] = [values("block_size"), values("accuracy_level")];
  const cell = (block, level) => {
    const own = trials.filter(({ settings }) => settings.block_size === block && settings.accuracy_level === level);
    const rank = (trial) => (trial.why ? 1e30 : 0) + (trial.load ?? -1);
    const worst = own.reduce((worst, trial) => (rank(trial) > rank(worst) ? trial : worst), own[0]);
    if (!worst) return "";
    const strength = worst.why ? 55 : 10 + 50 * Math.min(worst.load ?? 0, 1);
    const style = `background: color-mix(in srgb, var(--${worst.status}) ${strength}%, transparent)`;
    return html("td", { style, title: worst.status }, html("a", { href: link(worst) }, brief(worst.error) || worst.status));
  };
  const rows = blocks.map((block) => [`block ${block}`, ...levels.map((level) => cell(block, level))]);
  return table(["", ...levels.map((level) => `level ${level}`)], rows, { class: "heat" });
}
