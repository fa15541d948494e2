// Selection, links and startup.

const LINK_UPDATE_DELAY_MS = 150; // Browsers throttle a page that rewrites its URL on each key repeat.
let linkTimer;

function selectItem(item) {
  selection.item = item;
  renderDetails();
  renderVerdict();
  renderTimeline();
  renderView();
  scrollToSelection();
  preloadAdjacentImages();
  clearTimeout(linkTimer);
  linkTimer = setTimeout(
    () => history.replaceState(null, "", formatLink(item)),
    LINK_UPDATE_DELAY_MS,
  );
}

/** Select the item whose link or directory is the URL's fragment. Return whether there is one. */
function selectLinkedItem() {
  const item = items.find(({ link, directory }) =>
    [link, directory].some((path) => `#${encodePath(path)}` === location.hash),
  );
  if (item && !list.items.includes(item)) clearFilters();
  if (item) selectItem(item);
  else if (location.hash) showMessage("The link names no row of this report.", true);
  return Boolean(item);
}

function renderStoredValues() {
  renderReviews();
  renderView(viewer.view);
}

readStorage();
initializeReview();
initializeViewer();
initializeTimeline();
initializeLandmarks();
initializeKeys();
initializeList();
if (!selectLinkedItem()) selectItem(items[report.order[0]]);
getElement("list").focus();

onhashchange = selectLinkedItem;
onstorage = ({ key }) => {
  if (key && !key.startsWith(STORAGE_PREFIX)) return;
  readStorage();
  renderStoredValues();
};
onbeforeunload = (event) => {
  if (hasStorageFailed && storedValues.size) event.preventDefault();
};
getElement("message").onclick = () => showMessage("");
getElement("forget").onclick = () => {
  if (!confirm("Delete this page's verdicts, notes and landmarks from this browser?")) return;
  clearStorage();
  renderStoredValues();
};
