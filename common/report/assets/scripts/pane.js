// A pane draws layers in a frame, with zoom, pan and a scale bar.
//
// A frame is `{ key, size, mmPerPx }`, and frames with equal keys share zoom and pan. Its coordinates
// are source-image px, with the image's top-left corner at 0,0. A frame without `size` is a plot.
// A layer is `{ url, caption }`. With `bounds`, it is panel `panelIndex` of an overlay image.

const MAX_SCALE = 32; // CSS px per source px
const PIXELATED_SCALE = 3; // From this many device px per image px, pixels are drawn as squares.
const WHEEL_ZOOM_PX = 400; // The scroll distance that doubles the zoom.
const DRAG_THRESHOLD_PX = 4; // A pointer that moves less than this is a click.
const CHECKERBOARD_SQUARE_COUNT = 8; // Squares along the shorter side of the pane, at any zoom.
const MAX_SCALE_BAR_PX = 140;

class Pane {
  frame = null;
  layers = [];
  layerIndex = 0; // The visible layer, or null for a checkerboard of two.
  placeholder = "";
  editor = null; // The landmark editor, which handles clicks and draws markers.
  #viewports = new Map(); // By frame key: the zoom relative to the fitted size, and the center.

  constructor(element) {
    this.element = element;
    element.append(getElement("pane").content.cloneNode(true));
    [this.canvas, this.markerCanvas] = element.querySelectorAll("canvas");
    element.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / WHEEL_ZOOM_PX), this.getEventPoint(event));
    };
    element.ondblclick = () => this.editor || this.zoomBy(0);
    element.onpointerdown = (event) => this.#startDrag(event);
    new ResizeObserver(() => this.draw()).observe(element);
  }

  show({ frame = null, layers = [], layerIndex = 0, placeholder = "", editor = null }) {
    Object.assign(this, { frame, layers, layerIndex, placeholder, editor });
    if (frame && !this.#viewports.has(frame.key)) {
      this.#viewports.set(frame.key, { zoom: 1, center: [0, 0] });
    }
    if (editor) this.element.tabIndex = 0;
    else this.element.removeAttribute("tabindex");
    this.draw();
  }

  get isLoaded() {
    return (
      this.layers.length > 0 && this.layers.every(({ url }) => loadImage(url).state === "loaded")
    );
  }

  get #viewport() {
    return this.#viewports.get(this.frame.key);
  }

  get #paneSize() {
    const { width, height } = this.element.getBoundingClientRect();
    return [width, height];
  }

  get frameSize() {
    const { image } = loadImage(this.layers[0].url);
    return this.frame.size ?? [image.naturalWidth, image.naturalHeight];
  }

  get #fittedScale() {
    return Math.min(...this.#paneSize.map((side, axis) => side / this.frameSize[axis]));
  }

  /** CSS px per source px. */
  get scale() {
    return this.#fittedScale * this.#viewport.zoom;
  }

  /** The frame point at the pane's center, limited so that the picture stays in view. */
  get center() {
    return this.frameSize.map((side, axis) => {
      const margin = Math.min(side, this.#paneSize[axis] / this.scale) / 2;
      return clamp(this.#viewport.center[axis], margin, side - margin);
    });
  }

  toPanePoint(framePoint) {
    return this.center.map(
      (center, axis) => (framePoint[axis] - center) * this.scale + this.#paneSize[axis] / 2,
    );
  }

  toFramePoint(panePoint) {
    return this.center.map(
      (center, axis) => (panePoint[axis] - this.#paneSize[axis] / 2) / this.scale + center,
    );
  }

  getEventPoint({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  /** Move the view by `offset`, in CSS px. */
  panBy(offset) {
    if (!this.isLoaded) return;
    this.#viewport.center = this.center.map((center, axis) => center + offset[axis] / this.scale);
    this.draw();
  }

  /** Multiply the zoom, within its limits, and keep `panePoint` fixed. */
  zoomBy(factor, panePoint = this.#paneSize.map((side) => side / 2)) {
    if (!this.isLoaded) return;
    const [viewport, framePoint] = [this.#viewport, this.toFramePoint(panePoint)];
    viewport.zoom = clamp(viewport.zoom * factor, 1, Math.max(1, MAX_SCALE / this.#fittedScale));
    viewport.center = framePoint.map(
      (value, axis) => value - (panePoint[axis] - this.#paneSize[axis] / 2) / this.scale,
    );
    this.draw();
  }

  /** Pan by the least distance that brings `framePoint` into view. */
  revealPoint(framePoint) {
    this.panBy(
      this.toPanePoint(framePoint).map(
        (value, axis) => value - clamp(value, 0, this.#paneSize[axis]),
      ),
    );
  }

  /** Redraw. While any layer is loading, the pane is empty and has no caption. */
  draw() {
    if (!this.#paneSize.every(Boolean)) return;
    const [context, markerContext] = [this.canvas, this.markerCanvas].map((canvas) =>
      this.#clearCanvas(canvas),
    );
    const { isLoaded } = this;
    const isMissing = this.layers.some(({ url }) => loadImage(url).state === "missing");
    const waitText = isMissing
      ? "An image is missing. Keep this page beside the result directories."
      : "Loading…";
    const visibleLayers = this.layerIndex === null ? this.layers : [this.layers[this.layerIndex]];
    const caption = isLoaded ? visibleLayers.map((layer) => layer.caption).join(" / ") : "";
    this.#setText(".placeholder", isLoaded ? "" : this.layers.length ? waitText : this.placeholder);
    this.#setText(".caption", this.frame?.size ? caption : "");
    this.#setText(".scale-bar", "");
    this.canvas.ariaLabel = caption;
    if (isLoaded) {
      this.#drawLayer(context, visibleLayers[0]);
      if (visibleLayers[1]) {
        context.clip(this.#createCheckerboardPath());
        this.#drawLayer(context, visibleLayers[1]);
      }
      if (this.frame.size) this.#drawScaleBar();
      this.editor?.drawMarkers(markerContext);
    }
    this.element.dispatchEvent(new Event("draw"));
  }

  #setText(selector, text) {
    this.element.querySelector(selector).textContent = text;
  }

  /** Return the cleared context, in CSS px. */
  #clearCanvas(canvas) {
    const [width, height] = this.#paneSize.map((side) => Math.ceil(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    // A canvas stretched to a fractional size would be resampled.
    canvas.style.width = `${width / devicePixelRatio}px`;
    const context = canvas.getContext("2d");
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  #drawLayer(context, { url, bounds, panelIndex = 0, panelCount = 1 }) {
    const { image } = loadImage(url);
    const [x, y, width, height] = bounds ?? [0, 0, ...this.frameSize];
    const [panelWidth, top] = [image.naturalWidth / panelCount, bounds ? report.caption_height : 0];
    const magnification = (width * this.scale * devicePixelRatio) / panelWidth;
    context.imageSmoothingEnabled = Boolean(bounds) || magnification < PIXELATED_SCALE;
    context.imageSmoothingQuality = "high";
    context.drawImage(
      image,
      ...[panelIndex * panelWidth, top, panelWidth, image.naturalHeight - top],
      ...[...this.toPanePoint([x, y]), width * this.scale, height * this.scale],
    );
  }

  #createCheckerboardPath() {
    const [path, [width, height]] = [new Path2D(), this.#paneSize];
    const side = Math.ceil(Math.min(width, height) / CHECKERBOARD_SQUARE_COUNT);
    for (let row = 0; row * side < height; row++) {
      for (let x = (row % 2) * side; x < width; x += 2 * side) path.rect(x, row * side, side, side);
    }
    return path;
  }

  #drawScaleBar() {
    const { mmPerPx } = this.frame;
    const unitsPerCssPx = (mmPerPx ?? 1) / this.scale;
    const maxLength = MAX_SCALE_BAR_PX * unitsPerCssPx;
    const power = 10 ** Math.floor(Math.log10(maxLength));
    const length = power * ([5, 2].find((digit) => digit * power <= maxLength) ?? 1);
    const [value, unit] = !mmPerPx
      ? [length, "px"]
      : length < 1
        ? [length * 1000, "µm"]
        : [length, "mm"];
    this.#setText(".scale-bar", `${Number(value.toPrecision(1))} ${unit}`);
    this.element.querySelector(".scale-bar").style.width = `${length / unitsPerCssPx}px`;
  }

  /** A drag moves the marker under the pointer, or else the picture. */
  #startDrag(event) {
    if (event.button || !event.isPrimary || !this.isLoaded) return;
    const { element, editor } = this;
    const start = this.getEventPoint(event);
    const markerIndex = editor?.findMarker(start) ?? -1;
    let [previous, isDrag] = [start, false];
    element.setPointerCapture(event.pointerId);
    element.onpointermove = (moveEvent) => {
      const point = this.getEventPoint(moveEvent);
      isDrag ||= Math.hypot(point[0] - start[0], point[1] - start[1]) > DRAG_THRESHOLD_PX;
      if (!isDrag || !moveEvent.isPrimary || editor !== this.editor) return;
      if (markerIndex >= 0) editor.setPoint(this.toFramePoint(point), markerIndex);
      else this.panBy(previous.map((value, axis) => value - point[axis]));
      previous = point;
    };
    element.onpointerup = () => {
      if (isDrag || !editor || editor !== this.editor) return;
      editor.setPoint(this.toFramePoint(start), markerIndex >= 0 ? markerIndex : undefined);
    };
    element.onlostpointercapture = () => (element.onpointermove = element.onpointerup = null);
  }
}

const panes = ["first-pane", "second-pane"].map((id) => new Pane(getElement(id)));
