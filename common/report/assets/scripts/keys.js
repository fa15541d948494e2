// Keyboard shortcuts. The dialog that lists them is built from the same table.

const PAN_STEP_PX = 80;
const CURSOR_STEP_PX = 1;
const CURSOR_REPEAT_STEP_PX = 8; // While the key is held.
const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const ARROW_KEYS = Object.keys(ARROW_DIRECTIONS);
const KEY_LABELS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space" };

const getArrowOffset = (event, length) =>
  ARROW_DIRECTIONS[event.key].map((value) => value * length);
const getFocusedEditor = () =>
  panes.find(({ element }) => element === document.activeElement)?.editor;

function moveSelection(offset) {
  selectAdjacentItem(offset);
  getElement("list").focus();
}

function stepVisit(offset) {
  const { item } = selection;
  if (item.visits) selectVisit(item.visits.indexOf(item) + offset);
  else stepFlicker();
}

function selectViewByKey(name) {
  selectView(name);
  if (name === "landmarks") focusNextLandmarkPane();
}

// A shortcut is `[keys, description, action, label]`. `label` replaces the keys in the dialog.
const CURSOR_SHORTCUTS = [
  [
    ARROW_KEYS,
    "After L, move the crosshair; hold to move faster",
    (event) =>
      getFocusedEditor().moveCursor(
        getArrowOffset(event, event.repeat ? CURSOR_REPEAT_STEP_PX : CURSOR_STEP_PX),
      ),
    "Arrows",
  ],
  [["Enter"], "Set a point at the crosshair", () => getFocusedEditor().setPointAtCursor()],
];
const SHORTCUTS = {
  Rows: [
    [["ArrowDown", "j"], "Next row", () => moveSelection(1)],
    [["ArrowUp", "k"], "Previous row", () => moveSelection(-1)],
    [["PageDown"], "Next page", () => moveSelection(getPageRowCount())],
    [["PageUp"], "Previous page", () => moveSelection(-getPageRowCount())],
    [["Home"], "First row", () => moveSelection(-Infinity)],
    [["End"], "Last row", () => moveSelection(Infinity)],
    [
      ["ArrowLeft", "ArrowRight"],
      isSeries ? "Earlier or later visit" : "Step the flicker",
      (event) => stepVisit(getArrowOffset(event, 1)[0]),
    ],
    [["/"], "Search", () => getElement("filter").select()],
    [["Escape"], "Return to the list", () => (showMessage(""), getElement("list").focus())],
  ],
  Verdict: [
    [["a"], "Accept", (event) => event.repeat || setVerdict("accept")],
    [["r"], "Reject", (event) => event.repeat || setVerdict("reject")],
    [["u"], "Remove the verdict", () => setVerdict("")],
    [["n"], "Write a note; Enter ends it", () => getElement("note").focus()],
    [["Ctrl+s"], "Save review.csv", saveReview],
    [["Ctrl+o"], "Load a review.csv", () => getElement("review-file").click()],
  ],
  Views: Object.entries(VIEWS).map(([name, { key, label }]) => [
    [key],
    label,
    () => selectViewByKey(name),
  ]),
  Picture: [
    [["+", "="], "Zoom in", () => zoomActivePane(2), "+"],
    [["-"], "Zoom out", () => zoomActivePane(1 / 2)],
    [["0"], "Fit", () => zoomActivePane(0)],
    [["1"], "Actual size", zoomToActualSize],
    [
      ARROW_KEYS.map((key) => `Shift+${key}`),
      "Pan",
      (event) => viewer.activePane.panBy(getArrowOffset(event, PAN_STEP_PX)),
      "Shift+arrows",
    ],
    [[" "], "Pause or play the flicker", () => setPaused(!viewer.isPaused)],
    [["."], "Step the flicker", stepFlicker],
    [["g"], "Red-free: the green channel alone", toggleRedFree],
    [["b"], "Brightness", cycleBrightness],
    [["?"], "This list", () => getElement("keys").showModal()],
  ],
  Landmarks: [
    [["Backspace"], "Undo the last point", undoLandmark],
    [["w"], "Save the landmarks file", saveLandmarks],
  ],
};

function getKeyName(event) {
  const prefix =
    event.ctrlKey || event.metaKey
      ? "Ctrl+"
      : event.shiftKey && event.key in ARROW_DIRECTIONS
        ? "Shift+"
        : "";
  return prefix + (event.key.length === 1 ? event.key.toLowerCase() : event.key);
}

/** Return whether the focused control, and not a shortcut, handles the key. */
function isControlKey(target, key) {
  if (key === "Escape" || key.startsWith("Ctrl+")) return false;
  if (target.id === "filter") return key !== "ArrowDown" && key !== "ArrowUp";
  return (
    target.matches("textarea, select") || (key === " " && target.matches("button, [type=checkbox]"))
  );
}

function handleKey(event) {
  if (!event.key || event.altKey || event.isComposing || getElement("keys").open) return;
  const { target } = event;
  const endsInput = event.key === "Enter" && !event.shiftKey && target.matches("#note, #filter");
  const key = endsInput ? "Escape" : getKeyName(event);
  if (isControlKey(target, key)) return;
  const shortcuts = [
    ...(getFocusedEditor() ? CURSOR_SHORTCUTS : []),
    ...Object.values(SHORTCUTS).flat(),
  ];
  const [, , action] = shortcuts.find(([keys]) => keys.includes(key)) ?? [];
  if (!action) return;
  event.preventDefault();
  action(event);
}

function createKeyRow([keys, description, , label]) {
  const formatKey = (key) =>
    KEY_LABELS[key] ?? key.replace(/\b[a-z]$/, (letter) => letter.toUpperCase());
  const keyElements = (label ? [label] : keys.map(formatKey)).map((text) =>
    createElement("kbd", {}, text),
  );
  return createElement("p", {}, createElement("span", {}, ...keyElements), description);
}

function initializeKeys() {
  const sections = { ...SHORTCUTS, Landmarks: [...CURSOR_SHORTCUTS, ...SHORTCUTS.Landmarks] };
  for (const [title, shortcuts] of Object.entries(sections)) {
    getElement("key-list").append(
      createElement("section", {}, createElement("h3", {}, title), ...shortcuts.map(createKeyRow)),
    );
  }
  getElement("show-keys").onclick = () => getElement("keys").showModal();
  document.onkeydown = handleKey;
  returnFocusAfterPointerInput();
}

/** A control that was operated by pointer would otherwise keep taking Space, letters and arrows. */
function returnFocusAfterPointerInput() {
  let isPointerInput = false;
  addEventListener("pointerdown", () => (isPointerInput = true));
  addEventListener("keydown", () => (isPointerInput = false));
  for (const [type, selector] of [
    ["click", "button, [type=checkbox]"],
    ["change", "select"],
  ]) {
    addEventListener(type, ({ target }) => {
      if (isPointerInput && target.closest(selector))
        getElement("list").focus({ preventScroll: true });
    });
  }
}
