// Verdicts and notes, and `review.csv`.

const VERDICT_BY_TEXT = new Map([
  ["", ""],
  ["accept", "accept"],
  ["accepted", "accept"],
  ["reject", "reject"],
  ["rejected", "reject"],
]);

/** A verdict on a result that a rerun has replaced is `outdatedVerdict`, and does not count. */
function getReview(item) {
  const {
    verdict = "",
    note = "",
    resultId,
  } = storedValues.get(`review:${item.link}`) ?? {};
  return resultId === item.result_id
    ? { verdict, note, outdatedVerdict: "" }
    : { verdict: "", note, outdatedVerdict: verdict };
}

function updateReview(item, changes) {
  const key = `review:${item.link}`;
  const resultId = "verdict" in changes ? { resultId: item.result_id } : {};
  storeValue(key, { ...storedValues.get(key), ...changes, ...resultId });
}

function setVerdict(verdict) {
  updateReview(selection.item, { verdict });
  renderReviews();
  if (verdict && getElement("advance").checked) selectAdjacentItem(1);
}

function renderVerdict() {
  const { verdict, note, outdatedVerdict } = getReview(selection.item);
  for (const id of ["accept", "reject"]) getElement(id).ariaPressed = verdict === id;
  getElement("note").value = note;
  Object.assign(getElement("outdated"), {
    hidden: !outdatedVerdict,
    textContent: `You ${outdatedVerdict}ed an earlier result of this row. Judge it again.`,
  });
}

function renderReviews() {
  renderVerdict();
  renderCounts();
  renderRows();
}

function saveReview() {
  const rows = items
    .map((item) => [item.directory, getReview(item).verdict, getReview(item).note])
    .filter(([, verdict, note]) => verdict || note);
  downloadCsv("review.csv", formatCsv(["folder", "verdict", "note"], rows));
  const outdatedCount = items.filter((item) => getReview(item).outdatedVerdict).length;
  const warning = ` It omits ${formatCount(outdatedCount, "verdict")} on results that have changed.`;
  const text = `review.csv has ${formatCount(rows.length, "row")}.`;
  showMessage(outdatedCount ? text + warning : text, outdatedCount > 0);
}

function normalizeDirectory(name) {
  return name
    .trim()
    .normalize()
    .toLowerCase()
    .replaceAll("\\", "/")
    .replace(/^'*(\.\/)?|\/$/g, "");
}

/** Return the file's changes by item, and its folders that are not in this report. */
function parseReview(text) {
  const itemByKey = new Map(items.map((item) => [normalizeDirectory(item.directory), item]));
  const [changesByItem, unknownDirectories] = [new Map(), []];
  for (const { rowNumber, cells } of parseCsv(text, ["folder", "verdict"])) {
    const verdict = VERDICT_BY_TEXT.get(cells.verdict.trim().toLowerCase());
    if (verdict === undefined) {
      throw new Error(
        `row ${rowNumber}: expected accept or reject as verdict, got "${cells.verdict}"`,
      );
    }
    if (!verdict && !cells.note) continue;
    const item = itemByKey.get(normalizeDirectory(cells.folder));
    const earlier = changesByItem.get(item);
    if (verdict && earlier?.verdict && earlier.verdict !== verdict) {
      throw new Error(`row ${rowNumber}: "${cells.folder}" is both accepted and rejected`);
    }
    const changes = {
      ...earlier,
      ...(verdict && { verdict }),
      ...(cells.note && { note: cells.note }),
    };
    if (item) changesByItem.set(item, changes);
    else unknownDirectories.push(cells.folder);
  }
  return { changesByItem, unknownDirectories };
}

async function readUtf8(file) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error('not UTF-8 text; save it as "CSV UTF-8"');
  }
}

/** Merge `file` into the review. An invalid file changes nothing. */
async function loadReview(file) {
  let changesByItem, unknownDirectories;
  try {
    ({ changesByItem, unknownDirectories } = parseReview(await readUtf8(file)));
  } catch (error) {
    return showMessage(`Nothing was loaded from ${file.name}: ${error.message}`, true);
  }
  const conflicts = [...changesByItem].filter(([item, changes]) =>
    Object.entries(changes).some(([name, value]) => ![value, ""].includes(getReview(item)[name])),
  );
  const question = `The file replaces your verdict or note in ${formatCount(conflicts.length, "row")}. Load it?`;
  if (conflicts.length && !confirm(question)) return;
  for (const [item, changes] of changesByItem) updateReview(item, changes);
  const [text, skippedCount] = [
    `Loaded ${formatCount(changesByItem.size, "row")}.`,
    unknownDirectories.length,
  ];
  const warning = ` Skipped ${skippedCount} whose folder is not in this report, such as "${unknownDirectories[0]}".`;
  showMessage(skippedCount ? text + warning : text, skippedCount > 0);
  updateList();
  renderReviews();
}

function initializeReview() {
  for (const verdict of ["accept", "reject"]) {
    getElement(verdict).onclick = () =>
      setVerdict(getReview(selection.item).verdict === verdict ? "" : verdict);
  }
  getElement("note").oninput = ({ target }) => {
    updateReview(selection.item, { note: target.value });
    renderRows();
  };
  getElement("advance").checked = storedValues.get("advance") ?? false;
  getElement("advance").onchange = ({ target }) => storeValue("advance", target.checked);
  getElement("save-review").onclick = saveReview;
  getElement("load-review").onclick = () => getElement("review-file").click();
  getElement("review-file").onchange = async ({ target }) => {
    if (target.files.length) await loadReview(target.files[0]);
    target.value = ""; // Otherwise choosing the same file again fires no event.
  };
}
