// The part of the graph that the canvas shows, and how the mouse and fingers move it.

const LARGEST_SCALE = 3;
const FIT_MARGIN = 22; // in pixels
const CLICK_DISTANCE = 4;

class Viewport {
  // `onChange` is called when the picture must be painted again. `onPoint` gets a point of the
  // graph, and whether it was clicked or only passed.
  constructor(canvas, onChange, onPoint) {
    Object.assign(this, { canvas, onChange, onPoint, x: 0, y: 0, scale: 1, smallestScale: 0.1 });
    this.pointers = new Map();
    canvas.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.press(event));
    canvas.addEventListener("pointermove", (event) => this.drag(event));
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    new ResizeObserver(onChange).observe(canvas);
  }

  // The size in which a graph that is fitted must lie. The legend takes some of the height.
  room() {
    const { clientWidth, clientHeight } = this.canvas;
    return { width: Math.max(clientWidth - 2 * FIT_MARGIN, 100), height: Math.max(clientHeight - 2 * FIT_MARGIN, 100) };
  }

  toGraph(x, y) {
    return [(x - this.x) / this.scale, (y - this.y) / this.scale];
  }

  shownArea() {
    const [left, top] = this.toGraph(0, 0);
    const [right, bottom] = this.toGraph(this.canvas.clientWidth, this.canvas.clientHeight);
    return { left, top, right, bottom };
  }

  // Clears the canvas, and gives a context that takes the graph's coordinates.
  startPainting() {
    const { canvas } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.transform(this.scale, 0, 0, this.scale, this.x, this.y);
    return context;
  }

  pan(right, down) {
    this.x += right;
    this.y += down;
    this.onChange();
  }

  // The point (x, y) of the canvas stays where it is.
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const [fixedX, fixedY] = this.toGraph(x, y);
    this.scale = Math.min(Math.max(this.scale * factor, this.smallestScale), LARGEST_SCALE);
    this.pan(x - fixedX * this.scale - this.x, y - fixedY * this.scale - this.y);
  }

  center({ x, y, width, height }, scale) {
    this.scale = scale;
    this.x = this.canvas.clientWidth / 2 - (x + width / 2) * scale;
    this.y = this.canvas.clientHeight / 2 - (y + height / 2) * scale;
    this.onChange();
  }

  scaleToFit({ width, height }) {
    return Math.min(this.room().width / width, this.room().height / height);
  }

  fit(area) {
    const scale = Math.min(this.scaleToFit(area), 1.2);
    this.smallestScale = scale / 2;
    this.center(area, scale);
    this.pan(0, -FIT_MARGIN / 3);
  }

  // Moves only if the area is out of sight, or too small to read.
  reveal(area) {
    const { left, top, right, bottom } = this.shownArea();
    const isShown = area.x >= left && area.x + area.width <= right && area.y >= top && area.y + area.height <= bottom;
    if (!isShown || this.scale < DETAILED_SCALE)
      this.center(area, Math.min(Math.max(this.scale, 1), this.scaleToFit(area)));
  }

  // The wheel zooms, and so does a pinch, which comes with ctrlKey. Sideways or with Shift, it pans.
  turnWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
      this.pan(-event.deltaX * unit, -event.deltaY * unit);
    else
      this.zoom(Math.exp(-event.deltaY * unit * (event.ctrlKey ? 0.008 : 0.002)), event.offsetX, event.offsetY);
  }

  press(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    this.travel = this.pointers.size > 1 ? Infinity : 0;
  }

  drag({ pointerId, offsetX, offsetY }) {
    const before = this.pointers.get(pointerId);
    if (!before) return this.onPoint(...this.toGraph(offsetX, offsetY), false);
    const other = [...this.pointers.values()].find((point) => point !== before);
    const distanceTo = ([x, y]) => Math.hypot(offsetX - x, offsetY - y);
    this.pointers.set(pointerId, [offsetX, offsetY]);
    this.travel += distanceTo(before);
    if (other) this.zoom(distanceTo(other) / (Math.hypot(before[0] - other[0], before[1] - other[1]) || 1), ...other);
    else this.pan(offsetX - before[0], offsetY - before[1]);
  }

  release({ pointerId, offsetX, offsetY }) {
    if (this.pointers.delete(pointerId) && this.travel < CLICK_DISTANCE)
      this.onPoint(...this.toGraph(offsetX, offsetY), true);
  }
}
