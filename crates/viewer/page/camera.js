// Pan and zoom, by mouse, wheel, touch and program.

/** @import { Point, Rect } from './types.js' */

const [LEAST_SCALE, MOST_SCALE] = [0.02, 3];
/** The scales at which all text is easy to read, at which names still can be, and below which details are hidden. */
export const [READABLE_SCALE, LEGIBLE_SCALE, FAR_SCALE] = [0.8, 0.55, 0.35];
/** The space kept free around the picture, and below it for the legend. */
const [MARGIN, LEGEND] = [16, 28];

/**
 * The least shift that brings a stretch within a window, or else its start.
 * @param {number} start
 * @param {number} length
 * @param {number} window
 */
function shiftInto(start, length, window) {
  return Math.max(MARGIN - start, Math.min(0, window - MARGIN - start - length));
}

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** How far the pointer has moved since it went down, to tell a drag from a click. */
  dragged = 0;

  /**
   * @param {HTMLElement} frame
   * @param {HTMLElement} world
   * @param {() => void} onMove
   */
  constructor(frame, world, onMove) {
    this.frame = frame;
    this.world = world;
    this.onMove = onMove;
    /** @type {Map<number, Point>} */
    const pointers = new Map();
    frame.addEventListener('pointerdown', (event) => {
      if (event.button === 0) pointers.set(event.pointerId, this.#inFrame(event));
      this.dragged = 0;
    });
    addEventListener('pointerup', (event) => pointers.delete(event.pointerId));
    addEventListener('pointercancel', (event) => pointers.delete(event.pointerId));
    addEventListener('pointermove', (event) => {
      const [before, now] = [pointers.get(event.pointerId), this.#inFrame(event)];
      if (!before) return;
      const other = [...pointers.values()].find((point) => point !== before);
      const distance = (/** @type {Point} */ a, /** @type {Point} */ b) => Math.hypot(a.x - b.x, a.y - b.y);
      if (other) this.zoom(distance(now, other) / distance(before, other), other);
      else this.pan(now.x - before.x, now.y - before.y);
      this.dragged += distance(now, before);
      pointers.set(event.pointerId, now);
    });
    const wheel = (/** @type {WheelEvent} */ event) => {
      event.preventDefault();
      // A pinch on a trackpad arrives as a wheel with Ctrl.
      if (event.ctrlKey || event.metaKey)
        this.zoom(1.01 ** -Math.max(-25, Math.min(25, event.deltaY)), this.#inFrame(event));
      else this.pan(-event.deltaX, -event.deltaY);
    };
    frame.addEventListener('wheel', wheel, { passive: false });
  }

  /** @param {MouseEvent} event */
  #inFrame({ clientX, clientY }) {
    const { x, y } = this.frame.getBoundingClientRect();
    return { x: clientX - x, y: clientY - y };
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  pan(right, down) {
    this.x += right;
    this.y += down;
    this.world.setAttribute('transform', `translate(${this.x},${this.y}) scale(${this.scale})`);
    this.world.classList.toggle('far', this.scale < FAR_SCALE);
    this.onMove();
  }

  /**
   * @param {number} factor
   * @param {Point} still The point of the frame that stays where it is.
   */
  zoom(factor, still = { x: this.frame.clientWidth / 2, y: this.frame.clientHeight / 2 }) {
    const scale = Math.max(LEAST_SCALE, Math.min(MOST_SCALE, this.scale * factor));
    const shift = 1 - scale / this.scale;
    this.scale = scale;
    this.pan((still.x - this.x) * shift, (still.y - this.y) * shift);
  }

  /**
   * Zooms around an area that is in view, and keeps it there.
   * @param {number} factor
   * @param {Rect} area
   */
  zoomOn(factor, area) {
    const { clientWidth, clientHeight } = this.frame;
    const x = this.x + (area.x + area.width / 2) * this.scale;
    const y = this.y + (area.y + area.height / 2) * this.scale;
    if (x < 0 || x > clientWidth || y < 0 || y > clientHeight) return this.zoom(factor);
    this.zoom(factor, { x, y });
    this.pan(
      shiftInto(this.x + area.x * this.scale, area.width * this.scale, clientWidth),
      shiftInto(this.y + area.y * this.scale, area.height * this.scale, clientHeight - LEGEND),
    );
  }

  /**
   * The scales at which an area just fits across the window, and down it.
   * @param {Rect} area
   */
  scalesFor({ width, height }) {
    const [across, down] = [this.frame.clientWidth - 2 * MARGIN, this.frame.clientHeight - 2 * MARGIN];
    return { across: across / width, down: down / height };
  }

  /**
   * Shows the middle of an area or, if it is too tall, of its top.
   * @param {Rect} area
   * @param {number} scale
   */
  centre({ x, y, width, height }, scale) {
    this.scale = Math.max(LEAST_SCALE, Math.min(MOST_SCALE, scale));
    this.x = this.frame.clientWidth / 2 - (x + width / 2) * this.scale;
    this.y = Math.max(MARGIN, (this.frame.clientHeight - height * this.scale) / 2) - y * this.scale;
    this.pan(0, 0);
  }

  /**
   * Brings an area into plain view. Of one that is too large it shows the top, above `heart`.
   * @param {Rect} area
   * @param {Rect} heart
   */
  reveal(area, heart) {
    const { across } = this.scalesFor(area);
    const wanted = this.scale < LEGIBLE_SCALE ? READABLE_SCALE : this.scale;
    const scale = Math.min(wanted, across >= LEGIBLE_SCALE ? across : this.scalesFor(heart).across);
    const width = Math.min(area.width, (this.frame.clientWidth - 2 * MARGIN) / scale);
    const x = Math.max(area.x, Math.min(heart.x + (heart.width - width) / 2, area.x + area.width - width));
    this.#approach({ ...area, x, width }, scale);
  }

  /**
   * A far area lands in the middle, and for a near one the picture moves no more than it must.
   * @param {Rect} area
   * @param {number} scale
   */
  #approach(area, scale) {
    const { clientWidth, clientHeight } = this.frame;
    const right = shiftInto(this.x + area.x * scale, area.width * scale, clientWidth);
    const down = shiftInto(this.y + area.y * scale, area.height * scale, clientHeight - LEGEND);
    const isFar = Math.abs(right) > clientWidth / 3 || Math.abs(down) > clientHeight / 3;
    if (isFar || scale !== this.scale) this.centre(area, scale);
    else this.pan(right, down);
  }
}
