// The page's map layers. A cell is {row, col}, in pixels of their images.
const readJson = (id) => JSON.parse(document.getElementById(id).textContent);
const { layers, cellsPerPixel, heightKm, widthKm, scaleBar, note } = readJson("layer-data");
const layersByTitle = new Map(layers.map((layer) => [layer.title, layer]));

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const getDataUrl = (layer) => layer.dataUrl ?? document.getElementById(layer.elementId).src;
for (const image of document.querySelectorAll("img[data-same]")) {
  image.src = document.getElementById(image.dataset.same).src;
}

// Decodes a layer's PNG to scanlines: a filter byte, then one palette index per pixel.
// A canvas would return colours, which classes may share and private browsing modes randomise.
async function decodePng(layer) {
  const bytes = Uint8Array.from(atob(getDataUrl(layer).split(",")[1]), (character) => character.charCodeAt(0));
  const view = new DataView(bytes.buffer);
  const dataChunks = [];
  for (let offset = 8; offset < bytes.length; offset += 12 + view.getUint32(offset)) {
    const chunkType = String.fromCharCode(...bytes.subarray(offset + 4, offset + 8));
    if (chunkType === "IDAT") dataChunks.push(bytes.subarray(offset + 8, offset + 8 + view.getUint32(offset)));
  }
  const stream = new Response(await new Blob(dataChunks).arrayBuffer()).body;
  const buffer = await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  return { scanlines: new Uint8Array(buffer), width: view.getUint32(16) };
}

async function readValueLabel(title, { row, col }) {
  const layer = layersByTitle.get(title);
  const { scanlines, width } = await (layer.decodedPng ??= decodePng(layer));
  return layer.valueLabels[scanlines[row * (width + 1) + 1 + col]];
}
