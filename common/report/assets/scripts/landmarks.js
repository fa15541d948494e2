// Clicking matching points on the two images, and saving them as a landmarks file.

const MIN_LANDMARK_COUNT = 3;
const MARKER_RADIUS_PX = 9;
const MARKER_COLORS = { paired: "#3ff", unpaired: "#ff0", cursor: "#fff" };

/** Return the fixed and the moving image's frame points. Those of replaced images are dropped. */
function getLandmarks(item) {
  const stored = storedValues.get(`landmarks:${item.link}`);
  return stored?.imagesHash === getImagesHash(item) ? structuredClone(stored.points) : [[], []];
}

const getImagesHash = (item) => `${item.images_hash}${item.reference?.images_hash ?? ""}`;
const getPairCount = (points) => Math.min(points[0].length, points[1].length);
const getNextPaneIndex = (points) => Number(points[0].length > points[1].length);
const getLandmarksFilename = (item) => `landmarks-${item.link.replaceAll("/", "+")}.csv`;

function storeLandmarks(item, points) {
  storeValue(`landmarks:${item.link}`, { imagesHash: getImagesHash(item), points });
  renderLandmarkControls();
  for (const pane of panes) pane.draw();
}

/** Edits the points of one image. `cursor` is the keyboard's crosshair, as a frame point. */
class LandmarkEditor {
  cursor = null;

  constructor(item, paneIndex) {
    Object.assign(this, { item, paneIndex, pane: panes[paneIndex] });
  }

  findMarker([x, y]) {
    return getLandmarks(this.item)[this.paneIndex].findLastIndex((point) => {
      const [markerX, markerY] = this.pane.toPanePoint(point);
      return Math.hypot(markerX - x, markerY - y) <= MARKER_RADIUS_PX;
    });
  }

  /** Set the point at `index`: by default a new one, or the one that still has no match. */
  setPoint(framePoint, index) {
    const [points, size] = [getLandmarks(this.item), this.pane.frameSize];
    if (framePoint.some((value, axis) => value < 0 || value > size[axis])) return;
    points[this.paneIndex][index ?? getPairCount(points)] = this.#clampToPixelCenters(framePoint);
    storeLandmarks(this.item, points);
  }

  #clampToPixelCenters(framePoint) {
    return framePoint.map((value, axis) => clamp(value, 0.5, this.pane.frameSize[axis] - 0.5));
  }

  getCursorPanePoint() {
    if (document.activeElement !== this.pane.element) return undefined;
    return this.pane.toPanePoint((this.cursor ??= this.pane.center));
  }

  /** Move the crosshair by `offset`, in CSS px. */
  moveCursor(offset) {
    if (!this.pane.isLoaded) return;
    const panePoint = this.getCursorPanePoint().map((value, axis) => value + offset[axis]);
    this.cursor = this.#clampToPixelCenters(this.pane.toFramePoint(panePoint));
    this.pane.revealPoint(this.cursor);
  }

  setPointAtCursor() {
    if (!this.pane.isLoaded) return;
    this.setPoint(this.cursor);
    focusNextLandmarkPane();
  }

  drawMarkers(context) {
    const points = getLandmarks(this.item);
    Object.assign(context, {
      font: "bold 14px system-ui",
      lineWidth: 1.5,
      shadowColor: "#000",
      shadowBlur: 3,
    });
    points[this.paneIndex].forEach((point, index) => {
      const [x, y] = this.pane.toPanePoint(point);
      context.strokeStyle = context.fillStyle =
        MARKER_COLORS[index < getPairCount(points) ? "paired" : "unpaired"];
      context.beginPath();
      context.arc(x, y, MARKER_RADIUS_PX, 0, 2 * Math.PI);
      context.stroke();
      context.fillRect(x - 1, y - 1, 2, 2);
      context.fillText(index + 1, x + MARKER_RADIUS_PX + 2, y - MARKER_RADIUS_PX);
    });
    const cursor = this.getCursorPanePoint();
    if (!cursor) return;
    context.fillStyle = MARKER_COLORS.cursor;
    for (const offset of [-2.5 * MARKER_RADIUS_PX, 0.5 * MARKER_RADIUS_PX]) {
      context.fillRect(cursor[0] + offset, cursor[1] - 0.5, 2 * MARKER_RADIUS_PX, 1);
      context.fillRect(cursor[0] - 0.5, cursor[1] + offset, 1, 2 * MARKER_RADIUS_PX);
    }
  }
}

function showLandmarkEditors(item, layers) {
  getElement("landmark-instructions").replaceChildren(...createInstructions(item));
  renderLandmarkControls();
  const frames = [
    { ...getFixedFrame(item), key: `landmarks:${item.link}` },
    { key: `moving:${item.link}`, size: item.layout.moving_size },
  ];
  panes.forEach((pane, index) =>
    pane.show({
      frame: frames[index],
      layers: [layers[index]],
      editor: new LandmarkEditor(item, index),
    }),
  );
}

function createInstructions(item) {
  const createCode = (text) => createElement("code", {}, text);
  const [filename, column] = [createCode(getLandmarksFilename(item)), createCode("landmarks")];
  if (!item.table_line) {
    const command = createCode(isSeries ? "series" : "batch");
    return [
      "This job has no table. List its images in one for ",
      command,
      ", with ",
      filename,
      " in this row's ",
      column,
      " column.",
    ];
  }
  return [
    ...[
      "Move the saved file beside your table, and type ",
      filename,
      " in the ",
      column,
      " column of ",
    ],
    createElement("strong", {}, `row ${item.table_line}`),
    ` (${formatName(item)}). Add the column if it is missing, and run the same command again.`,
    item.status === "error" ? " In the error's reason, row 2 is point 1." : "",
  ];
}

function renderLandmarkControls() {
  const points = getLandmarks(selection.item);
  const [pairCount, nextIndex] = [getPairCount(points), getNextPaneIndex(points)];
  const prompt =
    points[0].length !== points[1].length
      ? `Click the match of point ${pairCount + 1} on the ${nextIndex ? "right" : "left"}.`
      : pairCount < MIN_LANDMARK_COUNT
        ? `Click point ${pairCount + 1} of at least ${MIN_LANDMARK_COUNT} on the left.`
        : `${pairCount} points are matched. Save them, or add more for a closer fit.`;
  getElement("landmark-prompt").textContent = prompt;
  getElement("save-landmarks").disabled = pairCount < MIN_LANDMARK_COUNT;
  getElement("undo-landmark").disabled = !points.flat().length;
  panes.forEach(({ element }, index) => element.classList.toggle("next", index === nextIndex));
  const createButton = (_, index) => {
    const title = `Remove point ${index + 1}, which is row ${index + 2} of the saved file`;
    const onclick = () => {
      storeLandmarks(
        selection.item,
        points.map((imagePoints) => imagePoints.toSpliced(index, 1)),
      );
      getElement("list").focus();
    };
    return createElement("button", { title, ariaLabel: title, onclick }, `${index + 1} ✕`);
  };
  getElement("landmark-list").replaceChildren(...Array.from({ length: pairCount }, createButton));
}

function focusNextLandmarkPane() {
  if (viewer.view === "landmarks")
    panes[getNextPaneIndex(getLandmarks(selection.item))].element.focus();
}

function undoLandmark() {
  if (viewer.view !== "landmarks") return;
  const points = getLandmarks(selection.item);
  points[1 - getNextPaneIndex(points)].pop();
  storeLandmarks(selection.item, points);
  if (panes.some(({ element }) => element === document.activeElement)) focusNextLandmarkPane();
}

function saveLandmarks() {
  const points = getLandmarks(selection.item);
  if (viewer.view !== "landmarks" || getPairCount(points) < MIN_LANDMARK_COUNT) return;
  // The file has the center of the top-left pixel at 0,0, where a frame has its corner.
  const lines = Array.from({ length: getPairCount(points) }, (_, index) =>
    [...points[0][index], ...points[1][index]].map((value) => (value - 0.5).toFixed(2)).join(","),
  );
  downloadCsv(getLandmarksFilename(selection.item), ["x1,y1,x2,y2", ...lines, ""].join("\n"));
}

function initializeLandmarks() {
  getElement("undo-landmark").onclick = undoLandmark;
  getElement("save-landmarks").onclick = saveLandmarks;
}
