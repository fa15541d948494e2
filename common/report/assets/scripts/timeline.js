// The timeline of an eye's visits. A visit without a transform is marked as a gap.

const TICK_LABEL_WIDTH_PX = 84;
const TICK_SYMBOLS = { registered: "●", unverified: "?", refused: "✕", error: "✕" };

function selectVisit(index) {
  const { visits } = selection.item;
  if (!visits[index] || visits[index] === selection.item) return;
  // A flicker would show the reference for half of the time at each position.
  if (viewer.requestedView === "flicker") viewer.requestedView = "still";
  selectItem(visits[index]);
}

function renderTimeline() {
  const { item } = selection;
  if (!item?.visits) return;
  const { visits } = item;
  const [selectedIndex, maxIndex] = [visits.indexOf(item), visits.length - 1];
  const ariaValueText = `${formatVisit(item)}, ${formatStatus(item)}`;
  Object.assign(getElement("time"), { max: maxIndex, value: selectedIndex, ariaValueText });
  const labelStride =
    Math.ceil((TICK_LABEL_WIDTH_PX * maxIndex) / getElement("ticks").clientWidth) || 1;
  const ticks = visits.map((visit, index) => {
    const status = formatStatus(visit);
    const hasLabel = (index - selectedIndex) % labelStride === 0;
    const suffix = hasLabel && status !== "registered" ? ` ${status}` : "";
    return createElement(
      "div",
      {
        className: "tick",
        style: `left: ${(100 * index) / (maxIndex || 1)}%`,
        title: `${formatVisit(visit)}: ${status}`,
        onclick: () => selectVisit(index),
      },
      createElement("span", { className: visit.status }, TICK_SYMBOLS[visit.status] + suffix),
      hasLabel ? visit.date.slice(0, "YYYY-MM-DD".length) || visit.image : "",
    );
  });
  getElement("ticks").replaceChildren(...ticks);
  markVisibleTick();
}

/** Mark the visit that is on screen, which in a flicker is not always the selected one. */
function markVisibleTick() {
  const { layers, layerIndex } = panes[0];
  const visit = viewer.view === "flicker" ? layers[layerIndex]?.item : selection.item;
  [...getElement("ticks").children].forEach((tick, index) =>
    tick.classList.toggle("visible", selection.item.visits[index] === visit),
  );
}

function initializeTimeline() {
  getElement("timeline").hidden = !isSeries;
  getElement("time").oninput = ({ target }) => selectVisit(target.valueAsNumber);
  panes[0].element.addEventListener("draw", markVisibleTick);
  new ResizeObserver(renderTimeline).observe(getElement("timeline"));
}
