// The chosen pair's runs side by side. The map is a chart, and what moves is painted over it.

const LONGEST_PLAY_S = 120;
const FASTEST_MPS = 70;

// Columns of differences, mover by mover, as a list of [x, y, next x, next y] for each frame.
function framesOf(tracks) {
  const [mover, frame, x, y] = ["mover", "frame", "x", "y"].map((key) => d3.cumsum(tracks[key]));
  const frames = [];
  frame.forEach((at, row) => {
    const next = mover[row + 1] === mover[row] && frame[row + 1] === at + 1 ? row + 1 : row;
    (frames[at] ??= []).push([x[row], y[row], x[next], y[next]]);
  });
  return frames;
}

// The middle of the bin that ends the stretch in which the two miss most, as report/when.py finds it.
function worstTime(sides, { start_s, end_s, bin_s }, stretch) {
  const count = (key, bin) => d3.sum(sides, (side) => d3.sum(side[key].slice(Math.max(bin + 1 - stretch, 0), bin + 1)));
  const bins = d3.range(sides[0].missed.length).filter((bin) => bin * bin_s >= start_s && (bin + 0.5) * bin_s <= end_s);
  const late = bins.slice(stretch - 1);
  const usual = d3.mean(late, (bin) => count("tasks_by_bin", bin)) ?? 1;
  const missed = (bin) => count("missed", bin) / Math.max(count("tasks_by_bin", bin), usual);
  return bins.length ? (d3.greatest(late.length ? late : bins, missed) + 0.5) * bin_s : start_s;
}

// Each sample is in random order, so cutting both to one share of the tasks keeps the sides alike.
function thinned(sides, key) {
  const share = d3.min(sides, (side) => (side[key].of ? side[key].time_s.length / side[key].of : 1));
  const rows = sides.map(({ [key]: one }) =>
    d3.zip(one.time_s, one.x, one.y, one.route, one.unit).slice(0, Math.ceil(share * one.of)));
  return { share, rows };
}

function showReplay(root, data, { point, pair }, labels) {
  root.stop?.();
  const [place, stretch] = [data.places[point], data.stretch_bins];
  const sides = pair.map((policy) => place?.sides.find((side) => side.policy === policy)).filter(Boolean);
  const note = root.querySelector(".sample");
  for (const part of root.children) part.hidden = !sides.length && part !== note;
  if (!sides.length) return void (note.textContent = "No run of these policies was recorded at this point.");

  const scene = data.scenes[place.scene];
  const movers = (scene.frames ??= [scene.vehicles, scene.pedestrians].map(framesOf));
  const [tasks, misses] = ["tasks", "misses"].map((key) => thinned(sides, key));
  const span_s = place.end_s - place.start_s;
  const lingers_s = stretch * place.bin_s;
  const shown_s = Math.max(span_s / 100, 0.05);
  const share = (one, noun) => (one.share > 0.99 ? `every ${noun}` : `one ${noun} in ${d3.format(",.2~r")(1 / one.share)}`);
  note.textContent = `Seed ${sides[0].seed}, with ${share(tasks, "task")} and ${share(misses, "miss")} drawn. A cross stays for ${d3.format(".2~r")(lingers_s)} s where the task was created. ${sides[0].units_pct.length ? "A unit has the colour of its busiest resource, as in the chart of utilisation." : ""} ${place.note}`;

  const width = roomIn(root);
  const abreast = place.thin ? 1 : columnsFor(2, width);
  const each = (width - 16 * (abreast - 1)) / abreast;
  const holder = d3.select(root.querySelector(".sides")).style("grid-template-columns", `repeat(${abreast}, minmax(0, 1fr))`).html("");
  const stages = sides.map((side) => {
    const box = holder.append("div");
    box.append("h3").text(labels.get(side.policy));
    const map = drawPanel(place.map, each);
    const stage = box.append("div").attr("class", "stage");
    stage.node().append(map);
    const [wide, tall] = ["width", "height"].map((name) => Number(map.getAttribute(name)));
    const pen = stage.append("canvas").attr("width", 2 * wide).attr("height", 2 * tall).node().getContext("2d");
    pen.scale(2, 2);
    const [x, y] = ["x", "y"].map((name) => map.scale(name).apply);
    return { pen, wide, tall, score: box.append("p").attr("class", "note score"), at: (a, b) => [x(a), y(b)] };
  });
  root.querySelector(":scope > .chart").replaceChildren(drawChart({ caption: "Key", panels: [], keys: place.keys, columns: 1 }, width));

  function drawMovers({ pen, at }, frames, time_s, colour) {
    const position = (time_s - place.start_s) / scene.frame_s;
    const frame = Math.floor(position + 1e-6);
    pen.fillStyle = colour;
    for (const [x, y, nextX, nextY] of frames[frame] ?? []) {
      const drives = scene.frame_s < 6 && Math.abs(nextX - x) * scene.unit_m < FASTEST_MPS * scene.frame_s;
      const along = drives ? position - frame : 0;
      pen.beginPath();
      pen.arc(...at(x + along * (nextX - x), y + along * (nextY - y)), 1.7, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  // A line goes to the unit that the task went through. A task that used none gets a ring.
  function drawTask({ pen, at }, side, [, x, y, route, unit]) {
    if (route < 0) return;
    Object.assign(pen, { strokeStyle: side.colours[route], lineWidth: 1.6 }).beginPath();
    if (place.units[unit]) {
      const [toX, toY] = place.units[unit];
      const laps = scene.lap && Math.round((x - toX) / scene.lap); // round the seam of a road that wraps
      [at(x, y), at(toX + laps * scene.lap, toY)].forEach((end) => pen.lineTo(...end));
    } else pen.arc(...at(x, y), 4.5, 0, 2 * Math.PI);
    pen.stroke();
  }

  function drawCross({ pen, at }, [, x, y]) {
    const [left, top] = at(x, y);
    Object.assign(pen, { strokeStyle: data.miss, lineWidth: 1.6 });
    pen.stroke(new Path2D(`M${left - 3},${top - 3}l6,6m0,-6l-6,6`));
  }

  const [button, slider, clock] = ["button", "input", "output"].map((name) => root.querySelector(name));
  function draw() {
    const time_s = Number(slider.value);
    clock.textContent = `${time_s.toFixed(1)} s`;
    const lately = (rows, seconds) => rows.filter(([created_s]) => created_s <= time_s && time_s < created_s + seconds);
    const happening = place.changes.filter(([start, end]) => start <= time_s && time_s < end).map(([, , label]) => ` Now: ${label}.`);
    sides.forEach((side, number) => {
      const stage = stages[number];
      const { pen } = stage;
      pen.clearRect(0, 0, stage.wide, stage.tall);
      side.units_pct.forEach((row, unit) => {
        const busy = row[Math.min(Math.floor((time_s / place.duration_s) * row.length), row.length - 1)];
        const [x, y] = stage.at(...place.units[unit]);
        pen.fillStyle = data.loads[d3.bisectRight(data.loads_from_pct, busy) - 1];
        pen.fillRect(x - 3.5, y - 3.5, 7, 7);
      });
      movers.forEach((frames, kind) => drawMovers(stage, frames, time_s, data.movers[kind]));
      lately(tasks.rows[number], shown_s).forEach((task) => drawTask(stage, side, task));
      lately(misses.rows[number], lingers_s).forEach((task) => drawCross(stage, task));
      const bin = Math.min(Math.floor(time_s / place.bin_s), side.tasks_by_bin.length - 1);
      const first = Math.max(bin + 1 - stretch, 0);
      const [missed, sent] = [side.missed, side.tasks_by_bin].map((counts) => d3.sum(counts.slice(first, bin + 1)).toLocaleString("en"));
      const [from, to] = [first, bin + 1].map((edge) => d3.format(".4~r")(edge * place.bin_s));
      stage.score.text(`${missed} of ${sent} tasks from ${from} s to ${to} s were missed.${happening.join("")}`);
    });
  }

  function goTo(time_s) {
    slider.value = time_s;
    draw();
  }
  const worst_s = worstTime(sides, place, stretch);
  const jumps = [[worst_s, "Worst stretch"], ...place.changes.map(([start, end, label]) => [Math.min(start + lingers_s, (start + end) / 2), label])];
  d3.select(root.querySelector(".jumps")).selectAll("button").data(jumps).join("button")
    .attr("type", "button").text(([, label]) => label).on("click", (_, [time_s]) => goTo(time_s));

  let timer = null;
  root.stop = () => {
    timer?.stop();
    [timer, button.textContent] = [null, "Play"];
  };
  button.onclick = () => {
    if (timer) return root.stop();
    let last_ms = 0;
    button.textContent = "Pause";
    timer = d3.interval((now_ms) => {
      const step_s = ((now_ms - last_ms) / 1000) * Math.max(span_s / LONGEST_PLAY_S, 1);
      last_ms = now_ms;
      goTo(place.start_s + ((slider.value - place.start_s + step_s) % span_s));
    }, 40);
  };
  Object.assign(slider, { min: place.start_s, max: place.end_s, oninput: draw });
  goTo(worst_s);
}
