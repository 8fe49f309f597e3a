(() => {
  function expandLinkedSection() {
    const section = document.getElementById(location.hash.slice(1));
    section?.querySelector(":scope > details.section")?.setAttribute("open", "");
  }
  addEventListener("hashchange", expandLinkedSection);
  expandLinkedSection();

  let collapsedDetails = [];
  addEventListener("beforeprint", () => {
    collapsedDetails = [...document.querySelectorAll("details:not([open]):not(.screen)")];
    for (const details of collapsedDetails) details.open = true;
  });
  addEventListener("afterprint", () => {
    for (const details of collapsedDetails) details.open = false;
  });
})();
