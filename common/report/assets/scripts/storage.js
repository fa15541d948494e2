// What the browser keeps over a reload. Each row has its own keys, so two tabs lose no edits.

// Pages that are opened from disk share one localStorage, so the prefix has the page's location.
const STORAGE_PREFIX = `retina-report:${location.pathname}#`;
const storedValues = new Map();
let hasStorageFailed = false;

function accessStorage(operation) {
  try {
    operation();
  } catch {
    if (!hasStorageFailed) showMessage("This browser can't keep your work. Save it as CSV.", true);
    hasStorageFailed = true;
  }
}

function readStorage() {
  accessStorage(() => {
    const entries = Object.entries(localStorage).filter(([key]) => key.startsWith(STORAGE_PREFIX));
    storedValues.clear();
    for (const [key, text] of entries) {
      storedValues.set(key.slice(STORAGE_PREFIX.length), JSON.parse(text));
    }
  });
}

function storeValue(key, value) {
  storedValues.set(key, value);
  accessStorage(() => localStorage.setItem(STORAGE_PREFIX + key, JSON.stringify(value)));
}

function clearStorage() {
  accessStorage(() =>
    storedValues.keys().forEach((key) => localStorage.removeItem(STORAGE_PREFIX + key)),
  );
  storedValues.clear();
}
