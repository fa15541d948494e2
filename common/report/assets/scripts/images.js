// Loading images on demand, with a small cache.

const MAX_CACHED_IMAGES = 12; // A decoded photograph takes tens of MB.
const imageCache = new Map(); // By URL, with the least recently used first.

/** Return `{ image, state }`, where `state` is "loading", "loaded" or "missing". */
function loadImage(url) {
  let entry = imageCache.get(url);
  if (!entry) {
    entry = { image: new Image(), state: "loading" };
    const finish = (state) => {
      entry.state = state;
      for (const pane of panes) if (pane.layers.some((layer) => layer.url === url)) pane.draw();
    };
    Object.assign(entry.image, {
      onload: () => finish("loaded"),
      onerror: () => finish("missing"),
      src: url,
    });
  }
  imageCache.delete(url);
  imageCache.set(url, entry);
  if (imageCache.size > MAX_CACHED_IMAGES) imageCache.delete(imageCache.keys().next().value);
  return entry;
}
