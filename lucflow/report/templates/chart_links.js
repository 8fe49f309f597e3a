// A chart's download link shares the data URL of its image.
for (const link of document.querySelectorAll("figure a[download]")) {
  link.href = link.closest("figure").querySelector("img").src;
}
