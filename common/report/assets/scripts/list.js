// The list of results: filtering, sorting, and rendering only the rows that are in view.

const ROW_HEIGHT_PX = 42;
const OVERSCAN_ROW_COUNT = 10; // Rendered beyond each end of the view, for smooth scrolling.
const VERDICT_LABELS = { none: "Not judged", accept: "Accepted", reject: "Rejected" };
const VERDICT_SYMBOLS = { accept: "✓", reject: "✕" };
const METRIC_PREFIX = "metric:";
const collator = new Intl.Collator(undefined, { numeric: true });
// `rows` has the listed items and, in a series, an eye's array of visits before its first item.
const list = { items: [], rows: [] };

const getVerdictKey = (item) => getReview(item).verdict || "none";
const normalizeSearchText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function getSortMetric() {
  const { value } = getElement("sort");
  return value.startsWith(METRIC_PREFIX) ? value.slice(METRIC_PREFIX.length) : null;
}

function filterItems() {
  const words = normalizeSearchText(getElement("filter").value).split(/\s+/).filter(Boolean);
  const [status, verdict] = ["status-filter", "verdict-filter"].map((id) => getElement(id).value);
  return items.filter((item) => {
    if ((status && item.status !== status) || (verdict && getVerdictKey(item) !== verdict))
      return false;
    if (!words.length) return true;
    const fields = [
      formatName(item),
      item.directory,
      item.status,
      item.reason,
      getReview(item).note,
    ];
    const text = normalizeSearchText(fields.join(" "));
    return words.every((word) => text.includes(word));
  });
}

function sortItems(unsortedItems) {
  const [sortKey, metric] = [getElement("sort").value, getSortMetric()];
  const sign = getElement("reverse").ariaPressed === "true" ? -1 : 1;
  const getValue = (item) =>
    metric ? item.metrics[metric] : sortKey === "name" ? formatName(item) : item[sortKey];
  return unsortedItems.toSorted((first, second) => {
    const [a, b] = [getValue(first), getValue(second)];
    // A row without the value comes last in either direction.
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}

function updateList() {
  list.items = list.rows = sortItems(filterItems());
  if (isSeries) {
    // An eye takes the position of its first row. Its visits stay in date order, unless sorted by a metric.
    list.rows = [...Map.groupBy(list.items, (item) => item.visits)].flatMap(([visits, group]) => [
      visits,
      ...(getSortMetric() ? group : group.toSorted((a, b) => a.index - b.index)),
    ]);
    list.items = list.rows.filter((row) => !Array.isArray(row));
  }
  getElement("rows").style.height = `${list.rows.length * ROW_HEIGHT_PX}px`;
  getElement("no-match").hidden = list.items.length > 0;
  renderCounts();
  renderRows();
}

function renderCounts() {
  const groups = Object.groupBy(items, getVerdictKey);
  for (const option of [...getElement("verdict-filter").options].slice(1)) {
    option.text = `${VERDICT_LABELS[option.value]} (${groups[option.value]?.length ?? 0})`;
  }
  const judgedCount = items.length - (groups.none?.length ?? 0);
  getElement("counts").textContent =
    `${list.items.length} of ${formatCount(items.length, "row")} listed · ${judgedCount} judged`;
}

function formatRowValue(item) {
  const defaults = hasTransform(item) ? ["estimated_error_px", "vessel_agreement"] : [];
  const sortMetric = getSortMetric();
  const name = (sortMetric ? [sortMetric] : defaults).find((key) => key in item.metrics);
  if (!name) return "";
  return (name === "estimated_error_px" ? "± " : "") + formatMetric(name, item.metrics[name]);
}

function createItemRow(item) {
  const { verdict, note } = getReview(item);
  const details = [item.reason, note && `Note: ${note}`].filter(Boolean);
  return createElement(
    "a",
    {
      id: `row-${item.index}`,
      className: "row",
      href: formatLink(item),
      title: [formatName(item), ...details].join("\n"),
      tabIndex: -1,
      role: "option",
      ariaSelected: item === selection.item,
      ariaSetSize: list.items.length,
      ariaPosInSet: list.items.indexOf(item) + 1,
    },
    createElement(
      "span",
      { className: verdict, title: VERDICT_LABELS[verdict] ?? "" },
      VERDICT_SYMBOLS[verdict] ?? "",
    ),
    createElement("span", { className: "name" }, item.pair ?? formatVisit(item)),
    createElement("span", { className: "value" }, formatRowValue(item)),
    createElement(
      "span",
      { className: "hint" },
      createElement("span", { className: item.status }, formatStatus(item)),
      ["", ...details].join(" · "),
    ),
  );
}

function createGroupRow(visits) {
  const count = `${visits.filter(hasTransform).length} of ${formatCount(visits.length, "visit")} aligned`;
  return createElement(
    "div",
    { className: "group", role: "none" },
    createElement("strong", {}, visits[0].eye || "Visits"),
    createElement("span", { className: "hint" }, count),
  );
}

function renderRows() {
  const listElement = getElement("list");
  const start = Math.max(0, Math.floor(listElement.scrollTop / ROW_HEIGHT_PX) - OVERSCAN_ROW_COUNT);
  const end = start + getPageRowCount() + 2 * OVERSCAN_ROW_COUNT;
  const elements = list.rows.slice(start, end).map((row, offset) => {
    const element = Array.isArray(row) ? createGroupRow(row) : createItemRow(row);
    Object.assign(element.style, {
      top: `${(start + offset) * ROW_HEIGHT_PX}px`,
      height: `${ROW_HEIGHT_PX}px`,
    });
    return element;
  });
  getElement("rows").replaceChildren(...elements);
  listElement.ariaActiveDescendantElement = getElement(`row-${selection.item?.index}`);
}

const getPageRowCount = () => Math.ceil(getElement("list").clientHeight / ROW_HEIGHT_PX);

function scrollToSelection() {
  const [listElement, index] = [getElement("list"), list.rows.indexOf(selection.item)];
  if (index >= 0) {
    // The row above stays in view, since it may be the eye's heading.
    const minimum = (index + 1) * ROW_HEIGHT_PX - listElement.clientHeight;
    listElement.scrollTop = clamp(listElement.scrollTop, minimum, (index - 1) * ROW_HEIGHT_PX);
  }
  renderRows();
}

function selectAdjacentItem(offset) {
  const index = list.items.indexOf(selection.item);
  const item = list.items[clamp(index + offset, 0, list.items.length - 1)];
  if (item && item !== selection.item) selectItem(item);
}

function applyListOptions() {
  getElement("list").scrollTop = 0;
  updateList();
  if (list.items.length && !list.items.includes(selection.item)) selectItem(list.items[0]);
}

function clearFilters() {
  for (const id of ["filter", "status-filter", "verdict-filter"]) getElement(id).value = "";
  updateList();
}

function initializeList() {
  const groups = Object.groupBy(items, (item) => item.status);
  getElement("status-filter").append(
    new Option("Any status", ""),
    ...report.statuses.map(
      (status) => new Option(`${status} (${groups[status]?.length ?? 0})`, status),
    ),
  );
  getElement("verdict-filter").append(
    new Option("Any verdict", ""),
    ...Object.entries(VERDICT_LABELS).map(([value, label]) => new Option(label, value)),
  );
  getElement("sort").append(
    new Option("By review priority", "priority"),
    new Option("In the table's order", "index"),
    new Option("By name", "name"),
    ...Object.keys(report.metrics).map(
      (name) => new Option(`By ${describeMetric(name).label.toLowerCase()}`, METRIC_PREFIX + name),
    ),
  );
  getElement("filters").oninput = applyListOptions;
  getElement("reverse").onclick = ({ currentTarget }) => {
    currentTarget.ariaPressed = currentTarget.ariaPressed !== "true";
    applyListOptions();
  };
  getElement("clear-filters").onclick = () => {
    clearFilters();
    scrollToSelection();
    getElement("list").focus();
  };
  const listElement = getElement("list");
  listElement.onscroll = renderRows;
  // A row is replaced on every render, so the list itself holds the focus.
  getElement("rows").onmousedown = (event) => {
    event.preventDefault();
    listElement.focus();
  };
  getElement("rows").onclick = (event) => {
    const row = event.target.closest(".row");
    if (!row || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    selectItem(items[row.id.slice("row-".length)]);
  };
  new ResizeObserver(renderRows).observe(listElement);
  updateList();
}
