// The reader's choices, and drawing what they show. The address keeps them, so it can be shared.

async function unpack(id) {
  const packed = await fetch(`data:;base64,${document.getElementById(id).textContent}`);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip")));
}

function addChoices(choices, state, changed) {
  const form = d3.select(".choices");
  function addSelect(label, options, chosen, pick) {
    const box = form.append("label");
    box.append("span").text(label);
    const select = box.append("select").on("change", ({ target }) => changed(pick(options[target.selectedIndex][0])));
    select.selectAll("option").data(options).join("option").text(([, text]) => text);
    return () => select.property("selectedIndex", options.findIndex(([value]) => value === chosen()));
  }

  const points = Object.entries(choices.points).map(([number, values]) => ({ number: Number(number), values }));
  const shown = () => choices.points[state.point];
  const updates = Object.keys(shown()).map((key) => {
    const options = [...new Set(points.map(({ values }) => values[key]))].map((value) => [value, value]);
    // Of the points with that value, the one most like the present one.
    const likeness = ({ values }) => d3.sum(Object.keys(values), (other) => values[other] === shown()[other]);
    const pick = (value) => (state.point = d3.greatest(points.filter(({ values }) => values[key] === value), likeness).number);
    return addSelect(key, options, () => shown()[key], pick);
  });
  if (choices.policies.length > 1) {
    updates.push(...["Policy", "against"].map((label, side) =>
      addSelect(label, choices.policies, () => state.chosen[side], (policy) => (state.chosen[side] = policy))));
  }
  return () => updates.forEach((update) => update());
}

const ready = (async () => {
  const [{ charts, choices }, marks] = await (await unpack("data")).json();
  const font = new Uint8Array(await (await unpack("font")).arrayBuffer());
  document.fonts.add(await new FontFace(FONT.family, font).load());
  const maps = Object.values(choices?.widgets.replay?.places ?? {}).map((place) => place.map);
  for (const panel of [...charts.flatMap((chart) => chart.panels), ...maps]) {
    panel.marks = panel.marks.map((number) => marks[number]);
  }

  const labels = new Map(choices?.policies);
  const asked = new URLSearchParams(location.hash.slice(1));
  const state = {
    point: Object.hasOwn(choices?.points ?? {}, asked.get("point")) ? Number(asked.get("point")) : choices?.point,
    chosen: (choices?.pair ?? []).map((usual, side) => [asked.getAll("policy")[side], usual].find((one) => labels.has(one))),
    get pair() { return [...new Set(this.chosen)]; },
  };
  const drawn = new Map();
  const every = (selector) => document.querySelectorAll(`section:not([hidden]) ${selector}`);

  function place(figure, chart) {
    drawn.set(figure, chart);
    figure.hidden = !chart.panels.length;
    const holder = figure.querySelector(".chart");
    if (!figure.hidden) holder.replaceChildren(drawChart(chart, roomIn(holder)));
  }

  function show() {
    for (const section of document.querySelectorAll("[data-point]")) section.hidden = Number(section.dataset.point) !== state.point;
    for (const text of every("[data-policy]")) {
      text.style.order = state.pair.indexOf(text.dataset.policy);
      text.hidden = !state.pair.includes(text.dataset.policy);
    }
    for (const figure of every("[data-chart]")) {
      const chart = charts[figure.dataset.chart];
      const panels = [null, ...state.pair].flatMap((policy) => chart.panels.filter((panel) => panel.policy === policy));
      place(figure, { ...chart, panels });
    }
    for (const root of every(".pair")) {
      const update = () => place(root.querySelector("figure"), showPair(root, choices.widgets.pair, state, labels));
      (root.querySelector("select").onchange = update)();
    }
    for (const root of every(".replay")) showReplay(root, choices.widgets.replay, state, labels);
    d3.select("nav").selectAll("a").data(every("h2")).join("a").attr("href", "#")
      .text((heading) => heading.firstChild.textContent.trim())
      .on("click", (event, heading) => (event.preventDefault(), heading.scrollIntoView()));
  }

  // Sections change in height, so the one that is being read is held in place.
  function choose() {
    const sections = () => [...document.querySelectorAll("section:not([hidden])")];
    const read = sections().findIndex((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
    const top = () => sections()[read]?.getBoundingClientRect().top ?? 0;
    const before = top();
    updateChoices();
    show();
    scrollBy(0, top() - before);
    const kept = new URLSearchParams([["point", state.point], ...state.chosen.map((policy) => ["policy", policy])]);
    location.replace(`#${kept}`);
  }
  const updateChoices = choices ? addChoices(choices, state, choose) : () => {};
  updateChoices();
  show();

  const main = document.querySelector("main");
  let width = main.clientWidth;
  addEventListener("resize", () => width !== main.clientWidth && ((width = main.clientWidth), show()));
  main.addEventListener("click", (event) => {
    const { save, copy } = event.target.dataset;
    if (save ?? copy !== undefined) event.preventDefault();
    if (save) saveChart(drawn.get(event.target.closest("figure")), event.target.closest("figure").dataset.name, save, font);
    if (copy !== undefined) navigator.clipboard.writeText(event.target.closest("details").querySelector("pre").textContent);
  });
})();
