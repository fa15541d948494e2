// The selected item's name, status, reason and metrics.

function renderDetails() {
  const { item } = selection;
  const name = formatName(item);
  Object.assign(getElement("name"), {
    textContent: name,
    href: formatLink(item),
    title: `A link to ${name}`,
  });
  Object.assign(getElement("status"), {
    textContent: formatStatus(item),
    className: `badge ${item.status}`,
  });
  Object.assign(getElement("reason"), {
    textContent: item.reason && `${item.status}: ${item.reason}`,
    className: item.status,
  });
  const metrics = Object.keys(report.metrics).filter((metric) => metric in item.metrics);
  getElement("metrics").replaceChildren(
    ...metrics.map((metric) => {
      const { label, explanation } = describeMetric(metric);
      return createElement(
        "div",
        {},
        createElement("dt", { title: metric }, label),
        createElement("dd", { className: "value" }, formatMetric(metric, item.metrics[metric])),
        createElement("dd", { className: "hint" }, explanation),
      );
    }),
  );
}
