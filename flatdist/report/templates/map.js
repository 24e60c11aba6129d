// Zooms the map. The whole map is the figure under the canvas, which stays clear until the reader
// moves. Coordinates run from -1 to 1 across that figure's frame; see `scene` in map.py.
"use strict";
const byId = (id) => document.getElementById(id);
const sheet = byId("sheet"), canvas = sheet.querySelector("canvas"), pen = canvas.getContext("2d");
const scene = JSON.parse(sheet.dataset.scene);
const INK = "#1c2127", MAX_ZOOM = 1e5, MAX_NUMBERS = 300;

function unpack(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}
const ends = unpack(scene.ends), places = unpack(scene.places);
const routes = scene.routes.map(([path, twoWay, width]) => ({ path: unpack(path), twoWay, width }));
const largestFirst = [...scene.sizes.keys()].sort((a, b) => scene.sizes[b] - scene.sizes[a]);
const WHOLE = { x: 0, y: 0, zoom: 1, chosen: -1 };
let view = WHOLE, box, waiting = false;

const toX = (x) => box.left + ((x - view.x) * view.zoom + 1) * box.width / 2;
const toY = (y) => box.top + (1 - (y - view.y) * view.zoom) * box.height / 2;
const inside = (x, y) => Math.abs(x - box.left - box.width / 2) <= box.width / 2
  && Math.abs(y - box.top - box.height / 2) <= box.height / 2;
const faded = (cluster) => view.chosen >= 0 && cluster !== view.chosen;

function measure() {
  const { width, height } = sheet.getBoundingClientRect(), [left, bottom, wide, high] = scene.frame;
  box = { left: left * width, top: (1 - bottom - high) * height, width: wide * width,
          height: high * height, point: width / 460.8 };
  return [width, height];
}

function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [5, 2, 1].find((step) => step * power <= value * 1.001);
}

function tickText(value, step, axis) {
  if (!scene.degrees) return String(Number(value.toPrecision(12)));
  if (!axis) value -= 360 * Math.round(value / 360);
  const size = Math.abs(value).toFixed(Math.max(0, -Math.floor(Math.log10(step * 1.01))));
  return `${size}°${size % 180 ? ["EW", "NS"][axis][Number(value < 0)] : ""}`;
}

function stroke(colour, width, ...points) {
  pen.beginPath();
  for (let i = 0; i < points.length; i += 2) pen.lineTo(points[i], points[i + 1]);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
}

function drawAxes(height) {
  const { left, top, point } = box, right = left + box.width, bottom = top + box.height;
  Object.assign(pen, { fillStyle: "#59626d", textBaseline: "middle" });
  for (const axis of [0, 1]) {
    const half = scene.half[axis], centre = scene.centre[axis], reach = half / view.zoom;
    const middle = centre + [view.x, view.y][axis] * half, step = roundDown(reach / 1.5);
    pen.textAlign = axis ? "right" : "center";
    for (let n = 0, first = Math.ceil((middle - reach) / step); n < 12; n++) {
      const value = (first + n) * step, at = (axis ? toY : toX)((value - centre) / half);
      if (value > middle + reach || (scene.degrees && axis && Math.abs(value) > 90)) continue;
      stroke("#eceef1", 1, ...(axis ? [left, at, right, at] : [at, top, at, bottom]));
      const spot = axis ? [left - 4, at, left - 12 * point] : [at, bottom + 10 * point];
      pen.fillText(tickText(value, step, axis), ...spot);
    }
  }
  Object.assign(pen, { fillStyle: INK, textAlign: "center" });
  pen.fillText(scene.titles[0], (left + right) / 2, Math.min(bottom + 24 * point, height - 6 * point));
  pen.rotate(-Math.PI / 2);
  pen.fillText(scene.titles[1], -(top + bottom) / 2, 5 * point);
  pen.rotate(Math.PI / 2);
  const across = scene.across * squeeze(view.y) / squeeze(0) / view.zoom, length = roundDown(across / 4);
  const [unit, name] = !scene.metres ? [1, "units"] : length < 1000 ? [1, "m"] : [1000, "km"];
  const bar = box.width * length / across;
  stroke(INK, 2 * point, right - bar, top - 3 * point, right, top - 3 * point);
  pen.fillText(`${Number((length / unit).toPrecision(3))} ${name}`, right - bar / 2, top - 11 * point);
  stroke("#b8bec6", 1, left, top, right, top, right, bottom, left, bottom, left, top);
}

// How long a degree of longitude is at a height on the map, against one at the equator.
function squeeze(y) {
  const latitude = scene.degrees ? scene.centre[1] + y * scene.half[1] : 0;
  return Math.max(Math.cos(latitude * Math.PI / 180), 0.02);
}

function drawLines(cluster) {
  const reach = 1 / view.zoom, [x0, x1] = [view.x - reach, view.x + reach];
  const [y0, y1] = [view.y - reach, view.y + reach];
  pen.globalAlpha = faded(cluster) ? 0.12 : scene.opacity;
  Object.assign(pen, { strokeStyle: scene.colours[cluster + 1], lineWidth: 1.2 * box.point });
  pen.beginPath();
  for (let i = 4 * (scene.stops[cluster] ?? 0), n = 0; i < 4 * scene.stops[cluster + 1]; i += 4) {
    const a = ends[i], b = ends[i + 1], c = ends[i + 2], d = ends[i + 3];
    if (Math.max(a, c) < x0 || Math.min(a, c) > x1 || Math.max(b, d) < y0 || Math.min(b, d) > y1) continue;
    pen.moveTo(toX(a), toY(b));
    pen.lineTo(toX(c) + 0.01, toY(d));
    if (++n % 500 === 0) pen.stroke(), pen.beginPath(); // a long path is slow to stroke
  }
  pen.stroke();
}

function drawRoute(cluster) {
  const { path, twoWay, width } = routes[cluster], colour = scene.colours[cluster + 1], points = [];
  for (let i = 0; i < path.length; i += 2) points.push([toX(path[i]), toY(path[i + 1])]);
  pen.globalAlpha = faded(cluster) ? 0.2 : 1;
  stroke(INK, (width + 1) * box.point, ...points.flat());
  stroke(colour, width * box.point, ...points.flat());
  const size = (0.016 + 0.007 * width) * box.width / 2;
  for (const run of twoWay ? [points, [...points].reverse()] : [points]) {
    const [x, y] = run.at(-1), [u, v] = run.findLast(([u, v]) => Math.hypot(x - u, y - v) > size) ?? run[0];
    const turn = Math.atan2(y - v, x - u);
    const corner = (angle) => [x + 0.8 * size * Math.cos(turn + angle), y + 0.8 * size * Math.sin(turn + angle)];
    stroke(INK, box.point, ...[0, 2.4, -2.4, 0].flatMap(corner));
    Object.assign(pen, { fillStyle: colour }).fill();
  }
}

// Where a cluster's number goes: at its place, or if that is out of sight, where its path is not.
function spotOf(cluster) {
  const path = routes[cluster]?.path ?? [], seen = [];
  const place = [toX(places[2 * cluster]), toY(places[2 * cluster + 1])];
  if (inside(...place)) return place;
  for (let i = 0; i < path.length; i += 2) seen.push([toX(path[i]), toY(path[i + 1])]);
  const visible = seen.filter((spot) => inside(...spot));
  return visible[visible.length >> 1];
}

// Numbers the clusters in sight, the chosen and the largest first, and returns those with room.
function drawNumbers() {
  const taken = [], numbered = [], high = 14 * box.point;
  pen.globalAlpha = 1;
  for (const cluster of view.chosen < 0 ? largestFirst : [view.chosen, ...largestFirst]) {
    const spot = spotOf(cluster);
    if (!spot || numbered.length === MAX_NUMBERS) continue;
    const text = routes.length || cluster === view.chosen ? scene.captions[cluster] : String(cluster);
    const wide = pen.measureText(text).width + 6 * box.point;
    const x = Math.min(spot[0] + high / 2, box.left + box.width - wide);
    const y = Math.max(spot[1] - 1.5 * high, box.top);
    if (taken.some(([u, v, w]) => x < u + w && u < x + wide && Math.abs(y - v) < high)) continue;
    taken.push([x, y, wide]);
    numbered.push(cluster);
    stroke(INK, 1, ...spot, x, y + high);
    Object.assign(pen, { fillStyle: "white", strokeStyle: scene.colours[cluster + 1], lineWidth: 1.5 });
    pen.fillRect(x, y, wide, high);
    pen.strokeRect(x, y, wide, high);
    Object.assign(pen, { fillStyle: INK }).fillText(text, x + wide / 2, y + high / 2);
  }
  return numbered;
}

function draw() {
  const [width, height] = measure(), dots = window.devicePixelRatio;
  waiting = false;
  Object.assign(canvas, { width: width * dots, height: height * dots });
  canvas.style.touchAction = view === WHOLE ? "auto" : "none";
  if (view === WHOLE) return void (byId("status").value = "Double-click to zoom in, and then drag.");
  pen.scale(dots, dots);
  Object.assign(pen, { fillStyle: "white", font: `${9 * box.point}px system-ui, sans-serif`,
                       lineCap: "round", lineJoin: "round" }).fillRect(0, 0, width, height);
  drawAxes(height);
  pen.beginPath();
  pen.rect(box.left, box.top, box.width, box.height);
  pen.clip();
  const order = [-1, ...largestFirst].sort((a, b) => faded(b) - faded(a));
  order.forEach(drawLines);
  if (routes.length) order.filter((cluster) => cluster >= 0).forEach(drawRoute);
  const numbered = drawNumbers(), zoom = `zoom ${Number(view.zoom.toPrecision(2))}×`;
  byId("status").value = view.chosen < 0 ? zoom : `${scene.captions[view.chosen]}, ${zoom}`;
  sheet.dataset.numbered = numbered;
}

function show(next) {
  view = next;
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}

// Zooms about a point of the frame, which is from -1 to 1 on both axes.
function zoomBy(factor, u = 0, v = 0) {
  const zoom = Math.min(view.zoom * factor, MAX_ZOOM), shift = 1 / view.zoom - 1 / zoom;
  if (factor < 1 && zoom <= 1) return reset();
  show({ ...view, zoom, x: view.x + u * shift, y: view.y + v * shift });
}

function zoomAt(event, factor) {
  event.preventDefault();
  zoomBy(factor, 2 * (event.offsetX - box.left) / box.width - 1, 1 - 2 * (event.offsetY - box.top) / box.height);
}

function reset() {
  byId("find").value = "";
  show(WHOLE);
}

function find(cluster) {
  if (!(cluster in scene.sizes)) return void (byId("status").value = "No cluster has that number.");
  const low = [Infinity, Infinity], high = [-Infinity, -Infinity];
  for (let i = 4 * scene.stops[cluster]; i < 4 * scene.stops[cluster + 1]; i++) {
    low[i % 2] = Math.min(low[i % 2], ends[i]);
    high[i % 2] = Math.max(high[i % 2], ends[i]);
  }
  const zoom = Math.min(1.3 / (Math.max(high[0] - low[0], high[1] - low[1]) || 0.05), MAX_ZOOM);
  show({ x: (low[0] + high[0]) / 2, y: (low[1] + high[1]) / 2, zoom, chosen: cluster });
}

let held;
canvas.onpointerdown = (event) => { held = event; canvas.setPointerCapture(event.pointerId); };
canvas.onpointerup = canvas.onpointercancel = () => { held = null; };
canvas.onpointermove = (event) => {
  if (!held || view === WHOLE || held.pointerId !== event.pointerId) return;
  const x = view.x - 2 * (event.clientX - held.clientX) / box.width / view.zoom;
  const y = view.y + 2 * (event.clientY - held.clientY) / box.height / view.zoom;
  held = event;
  show({ ...view, x, y });
};
canvas.ondblclick = (event) => zoomAt(event, 2);
canvas.onwheel = (event) => {
  if (event.ctrlKey || event.metaKey) zoomAt(event, 2 ** Math.max(-1, Math.min(1, -event.deltaY / 100)));
};
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(0.5);
byId("reset").onclick = reset;
byId("find").oninput = ({ target }) => (target.value ? find(Number(target.value)) : reset());
byId("clusters").onclick = ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  find(Number((byId("find").value = button.value)));
  byId("map").scrollIntoView();
};
window.onresize = window.onbeforeprint = draw;
byId("controls").hidden = false;
draw();
