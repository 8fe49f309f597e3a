// Saves a layer as a PNG file, with its title, scale bar and legend.
const EXPORT_SIZE = 1400; // pixels: the width of the file, and the most height of its map
const EXPORT_MARGIN = 30;
const LINE_HEIGHT = 36;

// Returns each legend entry with its x offset and its line.
function layOutLegend(context, legend) {
  let [x, line] = [0, 0];
  return legend.map(([label, color]) => {
    const width = context.measureText(label).width + 2 * LINE_HEIGHT;
    if (x && x + width > EXPORT_SIZE) [x, line] = [0, line + 1];
    x += width;
    return { label, color, x: x - width, line };
  });
}

async function downloadLayer(layer) {
  const image = Object.assign(new Image(), { src: getDataUrl(layer) });
  await image.decode();
  const pixelsPerKm = EXPORT_SIZE / Math.max(widthKm, heightKm);
  const mapHeight = Math.round(heightKm * pixelsPerKm);
  const canvas = createElement("canvas");
  const context = canvas.getContext("2d");
  const font = "24px system-ui, sans-serif";
  context.font = font;
  const entries = layOutLegend(context, layer.legend);
  canvas.width = EXPORT_SIZE + 2 * EXPORT_MARGIN;
  canvas.height = mapHeight + (entries.at(-1).line + 4) * LINE_HEIGHT + 2 * EXPORT_MARGIN;
  Object.assign(context, { font, fillStyle: "#fff", strokeStyle: "#999", textBaseline: "middle", imageSmoothingEnabled: false });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.translate(EXPORT_MARGIN, EXPORT_MARGIN);
  context.fillStyle = "#000";
  context.fillText(note ? `${layer.title} (${note})` : layer.title, 0, LINE_HEIGHT / 3, EXPORT_SIZE);
  context.drawImage(image, 0, LINE_HEIGHT, widthKm * pixelsPerKm, mapHeight);
  context.translate(0, mapHeight + 2 * LINE_HEIGHT);
  context.fillRect(0, -3, scaleBar.km * pixelsPerKm, 6);
  context.fillText(scaleBar.label, scaleBar.km * pixelsPerKm + 10, 0);
  for (const { label, color, x, line } of entries) {
    const y = (line + 1.5) * LINE_HEIGHT;
    context.fillStyle = color;
    context.fillRect(x, y - 12, 24, 24);
    context.strokeRect(x, y - 12, 24, 24);
    context.fillStyle = "#000";
    context.fillText(label, x + LINE_HEIGHT, y, EXPORT_SIZE - LINE_HEIGHT);
  }
  Object.assign(createElement("a"), { href: canvas.toDataURL(), download: `${layer.title}.png` }).click();
}

for (const button of document.querySelectorAll("button.save")) {
  button.onclick = () => downloadLayer(layersByTitle.get(button.value));
}
