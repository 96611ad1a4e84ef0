// The two chosen policies against each other, seed by seed.

const MOST_PAIR_ROWS = 30;
const shown = (value) => (Math.abs(value) >= 99.95 ? d3.format(",.0f") : d3.format(".3r"))(value);

// As Comparison.difference does it: the mean over the points for each seed, then Student's interval.
function difference({ t }, own, other, points) {
  const bySeed = own[0].map((_, seed) =>
    d3.mean(points, (point) => (own[point][seed] ?? NaN) - (other[point][seed] ?? NaN)));
  const sample = bySeed.filter(Number.isFinite);
  const mean = d3.mean(sample) ?? NaN;
  const spread = d3.max(sample) > d3.min(sample) ? d3.deviation(sample) : NaN;
  const margin = (t[sample.length] * spread) / Math.sqrt(sample.length);
  return { mean, low: mean - margin, high: mean + margin };
}

function verdict({ mean, low, high }, where, names, measure) {
  if (Number.isNaN(mean)) return `${where}the two have no seed with this measure in common.`;
  if (mean === 0 && Number.isNaN(low)) return `${where}the two are equal on every seed.`;
  const lead = `${where}${measure.name} is ${shown(Math.abs(mean))}${measure.unit} ${mean < 0 ? "lower" : "higher"} under ${names[0]} than under ${names[1]}`;
  if (Number.isNaN(low)) return `${lead}, with no interval.`;
  const ends = (mean < 0 ? [-high, -low] : [low, high]).map(shown);
  return `${lead} (95% paired interval ${ends[0]} to ${ends[1]})${low <= 0 && high >= 0 ? ", which is within noise" : ""}.`;
}

function showPair(root, data, { point, pair }, labels) {
  const select = root.querySelector("select");
  d3.select(select).selectAll("option").data(data.measures).join("option").text((one) => one.label);
  const measure = data.measures[select.selectedIndex];
  const [own, other] = pair.map((policy) => measure.values[data.policies.indexOf(policy)]);
  const names = pair.map((policy) => labels.get(policy));
  const all = d3.range(own.length);
  const at = (points) => difference(data, own, other ?? own, points);
  const cases = all.length > 1 ? [[all, `Averaged over the ${all.length} points, `], [[point], `At ${data.points[point]}, `]] : [[all, "Here "]];
  root.querySelector(".verdict").textContent = other
    ? cases.map(([points, where]) => verdict(at(points), where, names, measure)).join(" ")
    : "Choose two different policies.";

  const first = Math.max(0, Math.min(point - MOST_PAIR_ROWS / 2, all.length - MOST_PAIR_ROWS));
  const rows = all.slice(first, first + MOST_PAIR_ROWS).map((one) => ({ label: data.rows[one], ...at([one]) }));
  if (all.length > 1) rows.push({ label: "all points", ...at(all) });
  const [low, high] = d3.extent([0, ...rows.flatMap((row) => [row.mean, row.low, row.high])]);
  const margin = 0.06 * (high - low) || 1;
  const lines = d3.max(rows, (row) => row.label.split("\n").length);
  const panel = {
    title: `${names[0]} less ${names.at(-1)}${all.length > MOST_PAIR_ROWS ? `, at ${MOST_PAIR_ROWS} of the points` : ""}`, room: 14, spans: [[0, 0, "", INK]],
    height: rows.length * (8 + FONT.line * lines),
    x: { label: measure.label, low: low - margin, high: high + margin, scale: "linear" },
    y: { label: data.along, low: rows.length - 0.5, high: -0.5, scale: "linear", names: true, ticks: rows.map((row, n) => [n, row.label]) },
    marks: [
      { kind: "Line", x: rows.flatMap((row) => [row.low, row.high, null]), y: rows.flatMap((_, n) => [n, n, null]), colour: INK, dashes: [], width: 1.5 },
      { kind: "Points", x: rows.map((row) => row.mean), y: d3.range(rows.length), colour: INK, symbol: "circle", size: 7, tips: rows.map((row) => shown(row.mean)) },
    ],
  };
  return { caption: panel.title, panels: [panel], keys: {}, columns: 1 };
}
