// A chart of report/charts.py as one SVG, by Observable Plot.

const INK = "#1c2430";
const FONT = { family: "Report", size: 11, line: 13 };
const NARROWEST_PANEL = 260;
const roomIn = (element) => Math.max(element.clientWidth, NARROWEST_PANEL);

const ruler = document.createElement("canvas").getContext("2d");
function widthOf(text, size = FONT.size) {
  ruler.font = `${size}px ${FONT.family}, sans-serif`;
  return d3.max(text.split("\n"), (line) => ruler.measureText(line).width);
}

function fitted(text, width, size) {
  const letters = [...text];
  for (let kept = letters.length >> 1; kept && widthOf(text, size) > width; kept--) {
    text = `${letters.slice(0, kept).join("")}…${letters.slice(-kept).join("")}`;
  }
  return text;
}

const gaps = (values) => values.map((value) => value ?? NaN);

const MARKS = {
  Line: ({ x, y, colour, dashes, width, fill }) =>
    Plot.line(x, {
      x: gaps(x), y: gaps(y), stroke: colour, strokeWidth: width, clip: true,
      strokeDasharray: dashes.join(" ") || null, strokeLinecap: dashes.length ? "butt" : "round",
      fill: fill ?? "none", fillOpacity: 0.08,
    }),
  Points: ({ x, y, colour, symbol, size, tips }) =>
    Plot.dot(x, {
      x: gaps(x), y: gaps(y), symbol: symbol.replace("ring", "circle"), r: size / 2, title: tips.length ? tips : null,
      ...(["times", "ring"].includes(symbol) ? { stroke: colour, strokeWidth: 1.2 } : { fill: colour }),
    }),
  Boxes: ({ x, x_end, y, y_end, colour, tips }) =>
    Plot.rect(x, {
      x1: x, x2: x_end, y1: y, y2: y_end, fill: colour, stroke: "white", strokeWidth: 0.5,
      title: tips.length ? tips : null,
    }),
  // A halo is a second text underneath, since a PDF has no paint order.
  Texts: ({ x, y, texts, anchor, dx, dy, colour, halo }) =>
    [...(halo ? [{ fill: "white", stroke: "white", strokeWidth: 3, ariaHidden: "true" }] : []), { fill: colour }].map(
      (paint) => Plot.text(x, { x, y, text: texts, textAnchor: anchor, dx, dy, ...paint }),
    ),
  Cells({ x, x_end, classes, colours }) {
    const step = (x_end - x) / classes[0].length;
    const runs = classes.flatMap((row, y) => {
      const starts = d3.range(row.length).filter((n) => row[n] !== row[n - 1]);
      return starts.map((n, nth) => ({
        x1: x + n * step, x2: x + (starts[nth + 1] ?? row.length) * step,
        y1: y - 0.46, y2: y + 0.46, fill: colours[row[n]],
      }));
    });
    return Plot.rect(runs, { x1: "x1", x2: "x2", y1: "y1", y2: "y2", fill: "fill", shapeRendering: "crispEdges" });
  },
};

const scaleOf = ({ scale, low, high }) => ({ type: scale, domain: [low, high], constant: 0.1, axis: null });

function ticksOf({ ticks, low, high }, count) {
  const texts = new Map(ticks ?? d3.ticks(low, high, count).map((at) => [at, d3.format(",.6~g")(at)]));
  return { ticks: [...texts.keys()], tickFormat: (at) => texts.get(at), label: null };
}

function plot(options) {
  return Plot.plot({ style: { fontFamily: `${FONT.family}, sans-serif`, fontSize: `${FONT.size}px`, color: INK }, ...options });
}

function drawPanel(panel, width) {
  const { x, y, spans } = panel;
  const isMap = panel.height === null;
  const [across, down] = [ticksOf(x, Math.max(width / 110, 3)), ticksOf(y, 5)];
  const named = spans.filter(([, , label]) => label);
  const headings = [[panel.title, 13], [y.label, FONT.size]].filter(([text]) => text);
  const left = isMap ? 1 : 12 + (d3.max(down.ticks, (at) => widthOf(down.tickFormat(at))) ?? 0);
  const right = isMap ? 1 : panel.room;
  const top = 8 + 18 * headings.length + FONT.line * named.length;
  const inner = width - left - right;
  const height = isMap ? (inner * (y.high - y.low)) / (x.high - x.low) : panel.height;
  const bottom = isMap ? 2 : 42;
  const share = Plot.scale({ x: { ...scaleOf(x), range: [0, 1] } }).apply;
  const grid = { stroke: "#e3e6ea", strokeOpacity: 1 };
  const write = (text, options) => Plot.text([text], { text: (same) => same, ...options });
  return plot({
    width, height: top + height + bottom,
    marginLeft: left, marginRight: right, marginTop: top, marginBottom: bottom,
    x: scaleOf(x), y: scaleOf(y),
    marks: [
      isMap ? Plot.frame({ stroke: "#c9ced6" }) : [
        Plot.gridX(across.ticks, grid),
        y.names ? null : Plot.gridY(down.ticks, grid),
        Plot.frame({ anchor: "bottom", stroke: "#8a8f98" }),
        Plot.axisX({ ...across, tickSize: 3 }),
        Plot.axisY({ ...down, tickSize: 0, tickPadding: 6, lineHeight: 1.15 }),
        write(fitted(x.label, width), { frameAnchor: "bottom-right", dy: 35, dx: -Math.max((inner - widthOf(x.label)) / 2, -right) }),
      ],
      headings.map(([text, size], row) =>
        write(fitted(text, width - 4, size), { frameAnchor: "top-left", dx: 2 - left, dy: 2 + 18 * row - top, fontSize: size })),
      panel.marks.filter((mark) => mark.kind === "Cells").map(MARKS.Cells),
      spans.map(([start, end, , colour]) => end > start
        ? Plot.rect([0], { x1: [start], x2: [end], fill: colour, fillOpacity: 0.1 })
        : Plot.ruleX([start], { stroke: colour, strokeDasharray: "4 3" })),
      // Each name is on a pole, the first highest, so that none crosses a later name.
      named.map(([start, , label, colour], nth) => {
        const [text, rise] = [fitted(label, width), FONT.line * (named.length - nth)];
        const [at, needed] = [share(start) * inner, widthOf(text) + 3];
        const dx = at + needed < inner + right ? at + 3 : Math.max(at - needed, -left);
        return [
          Plot.ruleX([start], { stroke: colour, insetTop: -rise, insetBottom: height }),
          write(text, { frameAnchor: "top-left", dx, dy: -rise, fill: colour }),
        ];
      }),
      panel.marks.filter((mark) => mark.kind !== "Cells").map((mark) => MARKS[mark.kind](mark)),
    ],
  });
}

function drawKeys(keys, width) {
  let [x, y] = [0, 12];
  const marks = Object.entries(keys).map(([name, [colour, symbol, dashes]]) => {
    const [sample, text] = [dashes ? 30 : 12, fitted(name, width - 40)];
    const needed = sample + 5 + widthOf(text);
    if (x && x + needed > width) [x, y] = [0, y + 19];
    const at = x;
    x += needed + 16;
    return [
      dashes && MARKS.Line({ x: [at + 1, at + sample], y: [y, y], colour, dashes, width: 1.8 }),
      symbol && MARKS.Points({ x: [at + sample / 2], y: [y], colour, symbol, size: dashes ? 7 : 10, tips: [] }),
      MARKS.Texts({ x: [at + sample + 5], y: [y], texts: [text], anchor: "start", colour: INK }),
    ];
  });
  const pixels = { type: "identity", axis: null };
  return plot({ width, height: y + 12, margin: 0, x: pixels, y: pixels, marks: marks.flat().filter(Boolean) });
}

function columnsFor(wanted, width, least = 0) {
  return width / wanted >= Math.max(least, NARROWEST_PANEL) ? wanted : 1;
}

function drawChart({ caption, panels, keys, columns, least_px }, width) {
  const isMap = panels[0]?.height === null; // which would be too tall at the whole width
  const abreast = columnsFor(isMap ? columns : Math.min(columns, panels.length) || 1, width, least_px);
  const each = (width - 16 * (abreast - 1)) / abreast;
  const whole = d3.create("svg").attr("role", "img").attr("aria-label", caption);
  let top = 0;
  function addRow(plots) {
    plots.forEach((one, column) => {
      const group = whole.append("g").attr("transform", `translate(${column * (each + 16)},${top})`);
      group.attr("text-anchor", "middle").node().append(...one.querySelectorAll(":scope > :not(style)"));
    });
    top += 6 + d3.max(plots, (one) => Number(one.getAttribute("height")));
  }
  // The key goes under one row of panels, and above several, where it would be out of sight.
  const addKeys = () => Object.keys(keys).length && addRow([drawKeys(keys, width)]);
  if (panels.length > abreast) addKeys();
  for (let first = 0; first < panels.length; first += abreast) {
    addRow(panels.slice(first, first + abreast).map((panel) => drawPanel(panel, each)));
  }
  if (panels.length <= abreast) addKeys();
  const attributes = {
    width, height: top, viewBox: `0 0 ${width} ${top}`, fill: INK, color: INK,
    "font-family": `${FONT.family}, "DejaVu Sans", Verdana, sans-serif`, "font-size": FONT.size,
  };
  for (const [name, value] of Object.entries(attributes)) whole.attr(name, value);
  return whole.node();
}
