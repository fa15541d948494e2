// The views of an item: the layers that each shows, and its legend.

const formatColor = (color) => `rgb(${color})`;
const createSwatch = (color) =>
  createElement("span", { className: "swatch", style: `background: ${color}` });
const createOutsideLegend = () => [createSwatch("#000"), "outside the overlap"];

function createGradient(colors) {
  const style = `background: linear-gradient(to right, ${colors.map(formatColor)})`;
  return createElement("span", { className: "gradient", style });
}

function createLayer(item, kind, caption) {
  if (!item?.files.includes(kind)) return null;
  return { url: encodePath(`${item.directory}/${report.filenames[kind]}`), caption, item };
}

function getFixedLayer(item) {
  if (!isSeries) return createLayer(item, "fixed", "Fixed");
  const { reference } = item;
  return reference && item !== reference ? getMovedLayer(reference) : null;
}

function getMovedLayer(item) {
  const caption = isSeries
    ? `${formatVisit(item)} (${formatStatus(item)})`
    : `Moving (${item.status})`;
  return createLayer(item, "moved", caption);
}

function getMovingLayer(item) {
  return createLayer(item, "moving", `${isSeries ? formatVisit(item) : "Moving"} (as taken)`);
}

function createCaption(item, title) {
  const visits = isSeries
    ? `: ${formatVisit(item)} against ${item.reference?.date || "the reference"}`
    : "";
  return title + visits + (item.status === "unverified" ? " (unverified)" : "");
}

function getPanelLayer(item, name, title) {
  const { panels = [], bounds } = item.layout;
  const layer =
    panels.includes(name) &&
    !item.is_reference &&
    createLayer(item, "overlay", createCaption(item, title));
  return layer && { ...layer, bounds, panelIndex: panels.indexOf(name), panelCount: panels.length };
}

function createPlotView(name, label, key, explanation) {
  const getLayers = ({ pictures }) => [
    pictures?.[name] && { url: encodePath(pictures[name]), caption: label },
  ];
  return { label, key, isPlot: true, getLayers, createLegend: () => [explanation] };
}

function createVesselLegend() {
  return [
    ...[createSwatch("#0f0"), isSeries ? "only in the reference" : "only in the fixed image"],
    ...[createSwatch("#f0f"), isSeries ? "only in this visit" : "only in the moving image"],
    ...[createSwatch("#fff"), "in both"],
  ];
}

// A view is available if all of its layers exist. `isPhotograph` enables the display filters.
const VIEWS = {
  flicker: {
    label: "Flicker",
    key: "f",
    isPhotograph: true,
    getLayers: (item) => [getFixedLayer(item), getMovedLayer(item)],
    createLegend: () => ["The two images alternate. Vessels should stay still."],
  },
  checkerboard: {
    label: "Checkerboard",
    key: "c",
    isPhotograph: true,
    getLayers: (item) => [getFixedLayer(item), getMovedLayer(item)],
    createLegend: () => [
      "The two images fill alternate squares. Vessels should run unbroken across them.",
    ],
  },
  still: {
    label: "Still",
    key: "s",
    isPhotograph: true,
    getLayers: (item) => [getMovedLayer(item)],
    createLegend: () => ["Scroll to zoom, drag to move, double-click to fit."],
  },
  vessels: {
    label: "Vessels",
    key: "v",
    getLayers: (item) => [getPanelLayer(item, "after", "Vessels")],
    createLegend: createVesselLegend,
  },
  before: {
    label: "Before",
    key: "i",
    getLayers: (item) => [getPanelLayer(item, "before", "Vessels before registration")],
    createLegend: createVesselLegend,
  },
  error: {
    label: "Error",
    key: "e",
    getLayers: (item) => [getPanelLayer(item, "error", "Estimated error")],
    createLegend: ({ layout }) => [
      ...[
        "0 px",
        createGradient(report.legends.error_colors),
        `${layout.error_range_px.toFixed(1)} px or more`,
      ],
      ...createOutsideLegend(),
    ],
  },
  areaChange: {
    label: "Area change",
    key: "d",
    getLayers: (item) => [getPanelLayer(item, "area_change", "Area change by the network")],
    createLegend: () => {
      const { area_change_range: range, area_change_colors: colors, disc_color } = report.legends;
      return [
        ...[`× ${(1 / range).toFixed(2)}`, createGradient(colors), `× ${range}`],
        ...[
          createSwatch(formatColor(disc_color)),
          "optic disc, moved as one piece",
          ...createOutsideLegend(),
        ],
      ];
    },
  },
  change: {
    label: "Change",
    key: "m",
    getLayers: (item) => {
      const [from, to] = [item.reference, item].map(
        (visit) => visit?.date || visit?.image || "unknown",
      );
      const suffix = item.status === "unverified" ? " (unverified)" : "";
      return [createLayer(item, "change", `Change from ${from} (the reference) to ${to}${suffix}`)];
    },
    createLegend: () => {
      const percentage = `${Math.round(100 * report.legends.change_range)}%`;
      return [
        ...[`${percentage} darker`, createGradient(report.legends.change_colors)],
        ...[`${percentage} brighter, with lighting matched`, ...createOutsideLegend()],
      ];
    },
  },
  landmarks: {
    label: "Landmarks",
    key: "l",
    isPhotograph: true,
    getLayers: (item) => [getFixedLayer(item), getMovingLayer(item)],
    createLegend: () => [
      "Choose vessel branchings that lie far apart. Scroll to zoom, and drag a point to correct it.",
    ],
  },
  outlines: createPlotView(
    "outlines",
    "Outlines",
    "o",
    "This eye's lesions at each measured date, on the reference.",
  ),
  areas: createPlotView(
    "areas",
    "Areas",
    "p",
    "This eye's lesion area against date, with the fitted line.",
  ),
  growth: createPlotView("growth", "Growth", "h", "The change in area of every eye in the study."),
};

const isViewAvailable = (name, item) => VIEWS[name].getLayers(item).every(Boolean);

/** Return the frame of the fixed image, which all visits of an eye share. */
function getFixedFrame(item) {
  const { directory, mm_per_px } = (isSeries ? item.reference : item) ?? {};
  const size = item.layout.fixed_size ?? item.reference.layout.fixed_size;
  return { key: `fixed:${directory ?? item.directory}`, size, mmPerPx: mm_per_px };
}
