(() => {
  const data = JSON.parse(document.getElementById("replay-data").textContent);
  const root = document.querySelector(".replay");
  const [button, slider, clock] = ["button", "input", "output"].map((s) => root.querySelector(s));
  const canvases = root.querySelectorAll("canvas");
  const scores = root.querySelectorAll(".score");
  const [WIDTH, HEIGHT, MARGIN] = [canvases[0].width, canvases[0].height, 30];
  const CLOUD = data.round ? [WIDTH / 2, HEIGHT / 2] : [WIDTH / 2, MARGIN];
  const [EDGE, CLOUD_RSU, CLOUD_CELL, LOCAL] = [0, 1, 2, 3];
  const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];
  const SHOWN_S = 0.5;
  const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
  const peak = Math.max(1, largest(data.sides.flatMap((side) => side.tasks_per_s.flat())));
  root.querySelector(".peak").textContent = peak.toLocaleString();

  const wrapped = (x) => (data.wrap_m ? ((x % data.wrap_m) + data.wrap_m) % data.wrap_m : x);

  // A ring is drawn round the cloud, with its units just inside the road.
  function onCircle([x], { inset = 0 } = {}) {
    const angle = (2 * Math.PI * x) / data.wrap_m;
    const radius = HEIGHT / 2 - MARGIN - inset;
    return [WIDTH / 2 + radius * Math.sin(angle), HEIGHT / 2 - radius * Math.cos(angle)];
  }

  function fitMap() {
    const points = [...data.units, ...data.vehicles.flat(), ...data.pedestrians.flat()].filter(Boolean);
    const extent = (values) => [-largest(values.map((v) => -v)), largest(values)];
    const [left, right] = extent(points.map(([x]) => wrapped(x)));
    const [bottom, top] = extent(points.map(([, y]) => y));
    let scaleX = (WIDTH - 2 * MARGIN) / (right - left || 1);
    let scaleY = (HEIGHT - 4 * MARGIN) / (top - bottom || 1);
    // A city keeps its shape. A single road is stretched across, or its lanes would not show.
    if (!data.wrap_m) scaleX = scaleY = Math.min(scaleX, scaleY);
    return ([x, y], { laps = 0 } = {}) => [
      WIDTH / 2 + (wrapped(x) + laps * data.wrap_m - (left + right) / 2) * scaleX,
      HEIGHT / 2 + MARGIN - (y - (bottom + top) / 2) * scaleY,
    ];
  }

  const project = data.round ? onCircle : fitMap();
  const units = data.units.map((unit) => project(unit, { inset: 45 }));

  // Where a ring is drawn straight, a task that goes round its seam leaves by the nearer side.
  function shortWayTo(unit, x) {
    const laps = data.wrap_m && Math.round((wrapped(x) - wrapped(data.units[unit][0])) / data.wrap_m);
    return laps && !data.round ? project(data.units[unit], { laps }) : units[unit];
  }

  function drawMovers(pen, frames, time, colour, radius) {
    const frame = Math.min(Math.floor(time / data.frame_s), frames.length - 1);
    const [share, next] = [time / data.frame_s - frame, frames[frame + 1] ?? frames[frame]];
    pen.fillStyle = colour;
    frames[frame].forEach((from, mover) => {
      if (!from) return;
      const leaps = !next[mover] || Math.hypot(next[mover][0] - from[0], next[mover][1] - from[1]) > 50;
      const to = leaps ? from : next[mover];
      pen.beginPath();
      pen.arc(...project(from.map((v, axis) => v + share * (to[axis] - v))), radius, 0, 2 * Math.PI);
      pen.fill();
    });
  }

  function drawTask(pen, [, x, y, route, unit, fate]) {
    const from = project([x, y]);
    const via = unit < 0 ? from : shortWayTo(unit, x);
    const stops = { [EDGE]: [via], [CLOUD_RSU]: [via, CLOUD], [CLOUD_CELL]: [CLOUD] };
    if (route > LOCAL) stops[route] = unit < 0 ? [CLOUD] : [via, CLOUD]; // a tier
    pen.strokeStyle = COLOURS[route] ?? "#000";
    pen.setLineDash(unit < 0 && route !== LOCAL ? [7, 5] : []);
    pen.lineWidth = route === EDGE ? 2.5 : 1.2;
    pen.beginPath();
    if (route === LOCAL) pen.arc(...from, 7, 0, 2 * Math.PI);
    else [from, ...(stops[route] ?? [])].forEach((point) => pen.lineTo(...point));
    pen.stroke();
    pen.fillStyle = "#000";
    if (fate > 0) pen.fillText("×", ...from);
  }

  function draw() {
    const time = Number(slider.value);
    const frame = Math.floor(time / data.frame_s);
    clock.textContent = `${(data.start_s + time).toFixed(1)} s`;
    data.sides.forEach((side, number) => {
      const pen = canvases[number].getContext("2d");
      pen.clearRect(0, 0, WIDTH, HEIGHT);
      Object.assign(pen, { font: "bold 26px system-ui", textAlign: "center", textBaseline: "middle" });
      drawMovers(pen, data.vehicles, time, "#777", 3);
      for (const task of side.tasks) {
        if (task[0] <= time && time < task[0] + SHOWN_S) drawTask(pen, task);
      }
      drawMovers(pen, data.pedestrians, time, "#e69f00", 3);
      pen.setLineDash([]);
      Object.assign(pen, { strokeStyle: "#222", lineWidth: 1.5 });
      units.forEach(([x, y], unit) => {
        const load = side.tasks_per_s[Math.max(frame - 1, 0)][unit] / peak;
        pen.fillStyle = `hsl(256 45% ${98 - 75 * load}%)`;
        pen.fillRect(x - 10, y - 10, 20, 20);
        pen.strokeRect(x - 10, y - 10, 20, 20);
      });
      if (data.cloud) {
        pen.fillStyle = "#e8ecf1";
        pen.fillRect(CLOUD[0] - 48, CLOUD[1] - 20, 96, 40);
        pen.fillStyle = "#222";
        pen.fillText(data.tiers?.length ? "servers" : "cloud", ...CLOUD);
      }
      const [missed, sent] = [side.missed[frame], side.sent[frame]].map((n) => n.toLocaleString());
      scores[number].textContent = `${missed} missed of ${sent} sent so far`;
    });
  }

  let playing = null;
  function toggle() {
    button.textContent = playing ? "Play" : "Pause";
    playing = playing ? clearInterval(playing) : setInterval(advance, 40);
  }
  function advance() {
    slider.value = (Number(slider.value) + 0.04) % data.span_s;
    draw();
  }
  button.addEventListener("click", toggle);
  slider.addEventListener("input", draw);
  draw();
})();
