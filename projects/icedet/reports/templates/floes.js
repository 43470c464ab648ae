// The zoomable overlay of floes.html. `scene` is packed by sea_ice/report.py.
const byId = (id) => document.getElementById(id);
const canvas = byId("map"), picture = byId("picture"), pen = canvas.getContext("2d");
const shown = [...document.querySelectorAll(".shown")];
const view = { scale: 1, x: 0, y: 0 }; // screen = scene pixel * scale + (x, y)
let picked = null, isPending = false;

function unpack(text, Type) {
  const raw = atob(text), bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return new Type(bytes.buffer);
}

const vertices = unpack(scene.vertices, Uint16Array), rows = unpack(scene.rows, Float32Array);
const floes = [];
for (let index = 0, at = 0; index < scene.count; index++) {
  const [count, label, diameter, cut, score, lon, lat] = rows.subarray(7 * index, 7 * index + 7);
  const path = new Path2D(), box = [Infinity, Infinity, 0, 0];
  for (const end = at + 2 * count; at < end; at += 2) {
    const x = (vertices[at] / 65535) * scene.size[0], y = (vertices[at + 1] / 65535) * scene.size[1];
    path.lineTo(x, y);
    box[0] = Math.min(box[0], x); box[1] = Math.min(box[1], y);
    box[2] = Math.max(box[2], x); box[3] = Math.max(box[3], y);
  }
  floes.push({ id: index + 1, label, diameter, cut, score, lon, lat, path, box });
}

function paint() {
  isPending = false;
  const width = canvas.clientWidth, height = canvas.clientHeight, dots = devicePixelRatio;
  const { scale, x, y } = view;
  canvas.width = width * dots;
  canvas.height = height * dots;
  pen.setTransform(scale * dots, 0, 0, scale * dots, x * dots, y * dots);
  pen.imageSmoothingEnabled = (scale * scene.pictureSize[0]) / picture.naturalWidth < 3;
  pen.drawImage(picture, 0, 0, ...scene.pictureSize);
  pen.lineWidth = Math.min(Math.max(1.2 * scale, 0.6), 1.8) / scale;
  pen.lineJoin = "round";
  for (const { box, label, cut, path } of floes) {
    const isOutside = box[2] * scale + x < 0 || box[0] * scale + x > width
      || box[3] * scale + y < 0 || box[1] * scale + y > height;
    if (isOutside || !shown[label].checked) continue;
    pen.strokeStyle = colours[label];
    pen.setLineDash(cut ? [5 / scale, 3 / scale] : []);
    pen.stroke(path);
  }
  if (picked) {
    pen.fillStyle = "rgba(255, 220, 0, 0.35)";
    pen.fill(picked.path);
  }
  pen.setTransform(dots, 0, 0, dots, 0, 0);
  if (scene.pixelSize) paintScaleBar(scene.pixelSize / scale, height);
}

function paintScaleBar(metresPerDot, height) {
  const most = 160 * metresPerDot, decade = 10 ** Math.floor(Math.log10(most));
  const metres = decade * [5, 2, 1].find((step) => step * decade <= most);
  const length = metres / metresPerDot;
  pen.fillStyle = "rgba(0, 0, 0, 0.65)";
  pen.fillRect(10, height - 44, length + 16, 34);
  pen.fillStyle = "#fff";
  pen.fillRect(18, height - 20, length, 3);
  pen.font = "13px sans-serif";
  pen.fillText(metres >= 1000 ? `${metres / 1000} km` : `${+metres.toPrecision(1)} m`, 18, height - 26);
}

function repaint() {
  if (!isPending) requestAnimationFrame(paint);
  isPending = true;
}

const scaleFor = (width, height) => Math.min(canvas.clientWidth / width, canvas.clientHeight / height);

function frame([left, top, right, bottom], fill = 1) {
  view.scale = fill * scaleFor(right - left, bottom - top);
  view.x = (canvas.clientWidth - (left + right) * view.scale) / 2;
  view.y = (canvas.clientHeight - (top + bottom) * view.scale) / 2;
  repaint();
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const least = scaleFor(...scene.size) / 2;
  const scale = Math.min(Math.max(view.scale * factor, least), Math.max(40, 4 * least));
  view.x = x - ((x - view.x) * scale) / view.scale;
  view.y = y - ((y - view.y) * scale) / view.scale;
  view.scale = scale;
  repaint();
}

function pick(floe = null) {
  if (floe === picked) return;
  picked = floe;
  byId("picked").textContent = !floe ? "" : [
    `Floe ${floe.id}`,
    scene.names[floe.label],
    `${+floe.diameter.toPrecision(3)} ${scene.lengthUnit} across`,
    `score ${floe.score.toFixed(2)}`,
    !isNaN(floe.lat) && `latitude ${floe.lat.toFixed(4)}, longitude ${floe.lon.toFixed(4)}`,
    floe.cut && "cut",
  ].filter(Boolean).join(" · ");
  repaint();
}

function floeAt(event) {
  const x = (event.offsetX - view.x) / view.scale, y = (event.offsetY - view.y) / view.scale;
  pen.resetTransform();
  return floes.findLast(({ box, label, path }) => x >= box[0] && x <= box[2] && y >= box[1]
    && y <= box[3] && shown[label].checked && pen.isPointInPath(path, x, y));
}

let held = null;
canvas.onpointerdown = (event) => {
  held = [event.clientX - view.x, event.clientY - view.y];
  canvas.setPointerCapture(event.pointerId);
  pick(floeAt(event));
};
canvas.onpointerup = canvas.onpointercancel = () => { held = null; };
canvas.onpointermove = (event) => {
  if (!held) return pick(floeAt(event));
  view.x = event.clientX - held[0];
  view.y = event.clientY - held[1];
  repaint();
};
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), event.offsetX, event.offsetY);
};
canvas.ondblclick = (event) => zoom(2, event.offsetX, event.offsetY);
byId("in").onclick = () => zoom(2);
byId("out").onclick = () => zoom(0.5);
byId("fit").onclick = () => frame([0, 0, ...scene.size]);
for (const box of shown) box.onchange = repaint;
for (const row of document.querySelectorAll("[data-floe]")) {
  row.onclick = () => {
    pick(floes[row.dataset.floe]);
    frame(picked.box, 0.5);
    canvas.scrollIntoView({ block: "center" });
  };
}
addEventListener("resize", repaint);
addEventListener("load", byId("fit").onclick);
