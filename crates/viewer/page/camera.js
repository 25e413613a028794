// Pan and zoom, by mouse, wheel, touch and program.

/** @import { Point, Rect } from './types.js' */

const [LEAST_SCALE, READABLE_SCALE, MOST_SCALE] = [0.02, 0.8, 3];
const MARGIN = 24;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** How far the pointer has moved since it went down, to tell a drag from a click. */
  dragged = 0;

  /**
   * @param {HTMLElement} frame
   * @param {HTMLElement} world
   */
  constructor(frame, world) {
    this.frame = frame;
    this.world = world;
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
    this.world.classList.toggle('far', this.scale < 0.35);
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
   * Shows all of an area or, if `readable` and that would be too small to read, its top.
   * @param {Rect} area
   * @param {boolean} readable
   */
  fit(area, readable) {
    const { clientWidth, clientHeight } = this.frame;
    const whole = Math.min(1.1, (clientWidth - 2 * MARGIN) / area.width, (clientHeight - 2 * MARGIN) / area.height);
    this.#centre(area, Math.max(whole, readable ? READABLE_SCALE : LEAST_SCALE));
  }

  /**
   * @param {Rect} area
   * @param {number} scale
   */
  #centre({ x, y, width, height }, scale) {
    this.scale = scale;
    this.x = this.frame.clientWidth / 2 - (x + width / 2) * scale;
    this.y = Math.max(MARGIN, (this.frame.clientHeight - height * scale) / 2) - y * scale;
    this.pan(0, 0);
  }

  /**
   * Moves to an area unless it is in plain view already.
   * @param {Rect} area
   */
  reveal(area) {
    const { clientWidth, clientHeight } = this.frame;
    const [left, top] = [this.x + area.x * this.scale, this.y + area.y * this.scale];
    const [right, bottom] = [left + area.width * this.scale, top + area.height * this.scale];
    if (this.scale < READABLE_SCALE / 2 || left < 0 || top < 0 || right > clientWidth || bottom > clientHeight) {
      this.#centre(area, Math.max(this.scale, READABLE_SCALE));
    }
  }
}
