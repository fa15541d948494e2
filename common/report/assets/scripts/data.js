// The report's rows, which are called items, and the page's selection.

const report = JSON.parse(getElement("data").textContent);
const { items } = report;
const isSeries = "eye" in items[0];
const selection = { item: null };

report.order.forEach((index, priority) => Object.assign(items[index], { index, priority }));
for (const item of items) item.link ??= item.directory;
if (isSeries) {
  for (const visits of Map.groupBy(items, (item) => item.eye).values()) {
    const reference = visits.find((item) => item.is_reference);
    for (const item of visits) Object.assign(item, { visits, reference });
  }
}

const hasTransform = (item) => item.status === "registered" || item.status === "unverified";
const formatVisit = (item) => [item.date, item.image].filter(Boolean).join(" · ");
const formatName = (item) => item.pair ?? [item.eye, formatVisit(item)].filter(Boolean).join(" · ");
const formatStatus = (item) =>
  item.is_reference && hasTransform(item) ? "reference" : item.status;
const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");
const formatLink = (item) => `#${encodePath(item.link)}`;

function describeMetric(name) {
  const [label, unit, explanation] = report.metrics[name];
  return { label, unit, explanation };
}

function formatMetric(name, value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return String(value);
  const { unit } = describeMetric(name);
  if (unit === "%") return `${Number((100 * value).toPrecision(3))}%`;
  return `${Number.isInteger(value) ? value : Number(value.toPrecision(3))} ${unit}`.trim();
}
