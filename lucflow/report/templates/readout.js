// What the viewer says of one cell.
const { observedTitles, scenarioTitles, initialTitles, transform, rowRange, colRange, crsName, lonLatGrids } =
  readJson("viewer-data");

// Interpolates bilinearly in a square grid of values that spans rowRange and colRange.
function interpolateGrid(grid, row, col) {
  const toNodeIndex = ([start, stop], index) => ((grid.length - 1) * (index - start)) / (stop - start);
  const x = toNodeIndex(colRange, col);
  const y = toNodeIndex(rowRange, row);
  const left = Math.floor(x);
  const top = Math.floor(y);
  const interpolateRow = (values) => values[left] + (values[left + 1] - values[left]) * (x - left);
  const topValue = interpolateRow(grid[top]);
  return topValue + (interpolateRow(grid[top + 1]) - topValue) * (y - top);
}

function formatCoordinates(cell) {
  const col = colRange[0] + cell.col * cellsPerPixel + 0.5;
  const row = rowRange[0] + cell.row * cellsPerPixel + 0.5;
  const parts = [];
  if (lonLatGrids) {
    const [unwrappedLon, lat] = lonLatGrids.map((grid) => interpolateGrid(grid, row, col));
    const lon = ((unwrappedLon + 540) % 360) - 180;
    parts.push(`${Math.abs(lat).toFixed(5)}° ${lat < 0 ? "S" : "N"}, ${Math.abs(lon).toFixed(5)}° ${lon < 0 ? "W" : "E"}`);
  }
  if (crsName !== null) {
    const [a, b, c, d, e, f] = transform;
    const [x, y] = [a * col + b * row + c, d * col + e * row + f].map((value) => Number(value.toFixed(1)));
    parts.push(`x ${x}, y ${y}${crsName ? ` (${crsName})` : ""}`);
  }
  return parts.join("; ");
}

function formatComplement(percentLabel) {
  const extremes = { "under 1 %": "over 99 %", "over 99 %": "under 1 %" };
  return extremes[percentLabel] ?? `${100 - parseInt(percentLabel)} %`;
}

// Returns [term, description] pairs for one cell, which cover the layers of `shownTitles` too.
async function describeCell(cell, shownTitles) {
  const readLabel = (title) => readValueLabel(title, cell);
  const classRuns = [];
  for (const [year, title] of observedTitles) {
    const className = (await readLabel(title)) ?? "no data";
    if (classRuns.at(-1)?.className === className) classRuns.at(-1).endYear = year;
    else classRuns.push({ className, startYear: year });
  }
  const formatRun = ({ className, startYear, endYear }) => `${startYear}${endYear ? `–${endYear}` : ""}: ${className}`;
  const currentClass = classRuns.at(-1).className;
  const rows = [
    [`Today (${observedTitles.at(-1)[0]})`, currentClass],
    ["Observed", classRuns.map(formatRun).join("; ")],
  ];
  for (const titles of scenarioTitles) {
    const [mappedClass, changeProbability, ...newClassLabels] = await Promise.all(titles.map(readLabel));
    const chances = [`stays ${currentClass} ${formatComplement(changeProbability)}`];
    for (let index = 0; newClassLabels[index]; index += 2) {
      chances.push(`becomes ${newClassLabels[index]} ${newClassLabels[index + 1]}`);
    }
    if (mappedClass) rows.push([titles[0], `The map shows ${mappedClass}. Chances: ${chances.join("; ")}.`]);
  }
  const describedTitles = new Set([...observedTitles.map(([, title]) => title), ...scenarioTitles.map(([title]) => title)]);
  for (const title of new Set(shownTitles).difference(describedTitles)) {
    rows.push([title, (await readLabel(title)) ?? "no data"]);
  }
  return [...rows, ["Place", formatCoordinates(cell)]];
}
