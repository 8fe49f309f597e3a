// Two synchronised maps. Pointing reads a cell, until a click, a tap or a key pins one.
const heightMetres = 1000 * heightKm;
const widthMetres = 1000 * widthKm;
const [rowCount, colCount] = [rowRange, colRange].map(([start, stop]) => Math.ceil((stop - start) / cellsPerPixel));
const ARROW_STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const ZOOM_STEPS = { "+": 1, "=": 1, "-": -1 };

const isOnMap = ({ row, col }) => row >= 0 && row < rowCount && col >= 0 && col < colCount;
const convertToPoint = ({ row, col }) => L.latLng((-(row + 0.5) / rowCount) * heightMetres, ((col + 0.5) / colCount) * widthMetres);
const convertToCell = ({ lat, lng }) => ({
  row: Math.floor((-lat / heightMetres) * rowCount),
  col: Math.floor((lng / widthMetres) * colCount),
});

let selectedCell;
let isPinned = false;
async function selectCell(cell, shouldPin) {
  if (!isOnMap(cell)) return;
  [selectedCell, isPinned] = [cell, shouldPin];
  for (const pane of panes) pane.marker.setLatLng(convertToPoint(cell)).addTo(pane.map);
  document.getElementById("unpin").hidden = !isPinned;
  const rows = await describeCell(cell, panes.map(({ menu }) => menu.value));
  if (selectedCell !== cell) return;
  document.getElementById("spot").replaceChildren(
    ...rows.flatMap(([term, description]) => [createElement("dt", term), createElement("dd", description)]),
  );
}

function clearSelection() {
  [selectedCell, isPinned] = [undefined, false];
  for (const pane of panes) pane.marker.remove();
  document.getElementById("unpin").hidden = true;
  document.getElementById("spot").replaceChildren();
}

function handleKey(map, event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target !== map.getContainer()) return;
  if (event.key === "Escape") clearSelection();
  else if (event.key in ZOOM_STEPS) {
    map.setZoomAround(isPinned ? convertToPoint(selectedCell) : map.getCenter(), map.getZoom() + ZOOM_STEPS[event.key]);
  } else if (event.key in ARROW_STEPS || event.key === "Enter") {
    const [rowStep, colStep] = (ARROW_STEPS[event.key] ?? [0, 0]).map((step) => step * (event.shiftKey ? 10 : 1));
    const { row, col } = selectedCell ?? convertToCell(map.getCenter());
    selectCell({ row: row + rowStep, col: col + colStep }, true);
    if (selectedCell) map.panInside(convertToPoint(selectedCell), { padding: [10, 10], animate: false });
  } else return;
  event.preventDefault();
}

function showSelectedLayer({ menu, overlay, container }) {
  const layer = layersByTitle.get(menu.value);
  overlay.setUrl(getDataUrl(layer));
  overlay.getElement().alt = container.querySelector(".save").value = layer.title;
  Object.assign(container.querySelector(".printed"), { src: getDataUrl(layer), alt: layer.title });
  container.querySelector(".key").replaceChildren(...layer.legend.map(([label, color]) => {
    const swatch = createElement("i");
    swatch.style.color = color;
    return createElement("li", swatch, label);
  }));
}

function fillMenu(menu) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  for (const [label, group] of Map.groupBy(layers.filter((layer) => layer.menuGroup), (layer) => layer.menuGroup)) {
    const options = group.map(({ title }) => title).sort(compare).map((title) => new Option(title, title));
    menu.append(Object.assign(createElement("optgroup", ...options), { label }));
  }
}

const bounds = L.latLngBounds([-heightMetres, 0], [0, widthMetres]);
// At this zoom, one image pixel is 40 screen pixels wide.
const maxZoom = Math.log2((40 * colCount) / widthMetres);
const panes = [...document.querySelectorAll(".pane")].map((container, index) => {
  const menu = container.querySelector("select");
  fillMenu(menu);
  const map = L.map(container.querySelector(".viewer"), {
    crs: L.CRS.Simple, minZoom: -30, maxZoom, zoomSnap: 0, wheelPxPerZoomLevel: 200,
    maxBounds: bounds.pad(0.02), maxBoundsViscosity: 1, bounceAtZoomLimits: false, inertia: false,
    zoomAnimation: false, keyboard: false, attributionControl: false,
  }).fitBounds(bounds);
  L.control.scale({ imperial: false }).addTo(map);
  const overlay = L.imageOverlay("data:,", bounds).addTo(map);
  const marker = L.circleMarker([0, 0], { radius: 7, color: "#f0f", weight: 2, fill: false, interactive: false });
  return { container, menu, map, overlay, marker, index };
});

// Returns the zoom at which the full extent fits `map`, or maxZoom if that is lower.
function computeMinZoom(map) {
  const scale = Math.min(map.getSize().x / widthMetres, map.getSize().y / heightMetres);
  return Math.min(map.getScaleZoom(scale, 0), maxZoom);
}
const zoomToFullExtent = (map) => map.setView(bounds.getCenter(), map.getMinZoom(), { animate: false });

// A link to a section adds a history entry, which starts without a state.
const saveSelectedLayers = () => history.replaceState({ selectedTitles: panes.map(({ menu }) => menu.value) }, "");
addEventListener("hashchange", saveSelectedLayers);

let isSynchronising = false;
for (const pane of panes) {
  const { container, map, menu } = pane;
  const otherMap = panes[1 - pane.index].map;
  map.setMinZoom(computeMinZoom(map));
  map.on("move", () => {
    if (isSynchronising) return;
    isSynchronising = true;
    otherMap.setView(map.getCenter(), map.getZoom(), { animate: false });
    isSynchronising = false;
  });
  map.on("resize", () => {
    const wasAtFullExtent = map.getZoom() < map.getMinZoom() + 0.01;
    if (!map.getSize().x) return;
    map.options.minZoom = computeMinZoom(map);
    if (wasAtFullExtent) zoomToFullExtent(map);
  });
  // The wheel without Ctrl, and one finger, scroll the page.
  container.addEventListener("wheel", (event) => event.ctrlKey || event.stopPropagation(), { capture: true });
  container.addEventListener("pointerdown", ({ pointerType }) => map.dragging[pointerType === "touch" ? "disable" : "enable"](), { capture: true });
  map.on("mousemove", (event) => isPinned || selectCell(convertToCell(event.latlng), false));
  map.on("click", (event) => {
    map.getContainer().focus({ preventScroll: true });
    selectCell(convertToCell(event.latlng), true);
  });
  map.on("keydown", (event) => handleKey(map, event.originalEvent));
  menu.onchange = () => {
    saveSelectedLayers();
    showSelectedLayer(pane);
    if (selectedCell) selectCell(selectedCell, isPinned);
  };
}
document.getElementById("whole").onclick = () => zoomToFullExtent(panes[0].map);
document.getElementById("unpin").onclick = clearSelection;

function restoreSelectedLayers() {
  for (const pane of panes) {
    const initialTitle = initialTitles[pane.index];
    const title = history.state?.selectedTitles?.[pane.index] ?? (pane.overlay.getElement().alt || initialTitle);
    pane.menu.value = layersByTitle.has(title) ? title : initialTitle;
    showSelectedLayer(pane);
  }
}
restoreSelectedLayers();
addEventListener("pageshow", restoreSelectedLayers);
