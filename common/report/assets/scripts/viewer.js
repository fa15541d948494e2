// The viewer: the current view of the selected item, the flicker, and the display controls.

const FLICKER_INTERVAL_MS = 450;
const BRIGHTNESS_LEVELS = [1, 1.5, 2.25];
const FALLBACK_VIEWS = ["still", "landmarks"]; // For an item that lacks the requested view.
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
const viewer = {
  requestedView: "flicker",
  view: null,
  flickerIndex: 1,
  isPaused: reducedMotion.matches,
  isRedFree: false,
  brightnessIndex: 0,
  activePane: panes[0], // The pane to which the zoom controls apply.
};

function selectView(name) {
  if (!isViewAvailable(name, selection.item)) return;
  // The landmarks view is for one item, so the next item returns to the previous view.
  if (name !== "landmarks") viewer.requestedView = name;
  renderView(name);
}

function getPlaceholder(item) {
  if (item.status === "error") return `Error: ${item.reason}`;
  if (item.files.length) return "The image of this eye's reference is unavailable. See its row.";
  return "This row has no images. Run the job again without --no-images.";
}

function renderView(preferredView = viewer.requestedView) {
  const { item } = selection;
  const name = [preferredView, ...FALLBACK_VIEWS].find((view) => isViewAvailable(view, item));
  const view = VIEWS[name];
  const hadPaneFocus = panes.some(({ element }) => element === document.activeElement);
  viewer.view = name;
  for (const button of getElement("views").children) {
    button.disabled = !isViewAvailable(button.value, item);
    button.ariaPressed = button.value === name;
  }
  getElement("legend").replaceChildren(...(view?.createLegend(item) ?? []));
  getElement("landmarks").hidden = panes[1].element.hidden = name !== "landmarks";
  const layers = view?.getLayers(item);
  if (name === "landmarks") {
    showLandmarkEditors(item, layers);
  } else {
    viewer.activePane = panes[0];
    panes[0].element.classList.remove("next");
    panes[1].show({});
    panes[0].show({
      frame: view?.isPlot ? { key: layers[0].url } : view && getFixedFrame(item),
      layers,
      layerIndex: name === "checkerboard" ? null : name === "flicker" ? viewer.flickerIndex : 0,
      placeholder: getPlaceholder(item),
    });
    if (hadPaneFocus) getElement("list").focus();
  }
  renderDisplayControls();
}

/** Load the adjacent rows' images ahead, so that stepping through them shows no empty pane. */
function preloadAdjacentImages() {
  const { item } = selection;
  const sequence = item.visits ?? list.items;
  for (const offset of [1, -1]) {
    const adjacent = sequence[sequence.indexOf(item) + offset];
    for (const layer of adjacent ? VIEWS[viewer.requestedView].getLayers(adjacent) : []) {
      if (layer) loadImage(layer.url);
    }
  }
}

function renderDisplayControls() {
  const isPhotograph = Boolean(VIEWS[viewer.view]?.isPhotograph);
  const brightness = BRIGHTNESS_LEVELS[viewer.brightnessIndex];
  const filters = [
    viewer.isRedFree && "url(#green-channel)",
    brightness > 1 && `brightness(${brightness})`,
  ];
  for (const { canvas } of panes)
    canvas.style.filter = isPhotograph ? filters.filter(Boolean).join(" ") : "";
  getElement("pause").textContent = viewer.isPaused ? "Play" : "Pause";
  getElement("pause").disabled = getElement("step").disabled = viewer.view !== "flicker";
  getElement("red-free").ariaPressed = viewer.isRedFree;
  getElement("brightness").textContent = `Brightness × ${brightness}`;
  getElement("red-free").disabled = getElement("brightness").disabled = !isPhotograph;
}

function renderZoom() {
  const pane = viewer.activePane;
  getElement("zoom").textContent = pane.isLoaded ? `${Math.round(100 * pane.scale)}%` : "";
}

function setPaused(isPaused) {
  viewer.isPaused = isPaused;
  renderDisplayControls();
}

function advanceFlicker() {
  if (viewer.view !== "flicker") return;
  panes[0].layerIndex = viewer.flickerIndex = 1 - viewer.flickerIndex;
  panes[0].draw();
}

function stepFlicker() {
  if (viewer.view === "flicker") setPaused(true);
  advanceFlicker();
}

function toggleRedFree() {
  viewer.isRedFree = !viewer.isRedFree;
  renderDisplayControls();
}

function cycleBrightness() {
  viewer.brightnessIndex = (viewer.brightnessIndex + 1) % BRIGHTNESS_LEVELS.length;
  renderDisplayControls();
}

function zoomActivePane(factor) {
  const pane = viewer.activePane;
  if (pane.isLoaded) pane.zoomBy(factor, pane.editor?.getCursorPanePoint());
}

function zoomToActualSize() {
  if (viewer.activePane.isLoaded) zoomActivePane(1 / viewer.activePane.scale);
}

function initializeViewer() {
  // The buttons are the same for every row, so that selecting one never resizes the picture.
  for (const [name, { label, key }] of Object.entries(VIEWS)) {
    if (!items.some((item) => isViewAvailable(name, item))) continue;
    const properties = {
      value: name,
      title: `Key: ${key.toUpperCase()}`,
      onclick: () => selectView(name),
    };
    getElement("views").append(createElement("button", properties, label));
  }
  const actions = {
    pause: () => setPaused(!viewer.isPaused),
    step: stepFlicker,
    "red-free": toggleRedFree,
    brightness: cycleBrightness,
    "zoom-in": () => zoomActivePane(2),
    "zoom-out": () => zoomActivePane(1 / 2),
    "zoom-fit": () => zoomActivePane(0),
    "zoom-actual": zoomToActualSize,
  };
  for (const [id, action] of Object.entries(actions)) getElement(id).onclick = action;
  for (const pane of panes) {
    const { element } = pane;
    element.onpointerenter = element.onfocus = () => {
      viewer.activePane = pane;
      pane.draw();
    };
    element.onblur = () => pane.draw();
    // A click leaves the keys with the list. Only Tab and L focus a pane, for its crosshair.
    element.onmousedown = (event) => {
      event.preventDefault();
      getElement("list").focus({ preventScroll: true });
    };
    element.addEventListener("draw", renderZoom);
  }
  reducedMotion.onchange = () => setPaused(reducedMotion.matches);
  setInterval(() => viewer.isPaused || document.hidden || advanceFlicker(), FLICKER_INTERVAL_MS);
}
