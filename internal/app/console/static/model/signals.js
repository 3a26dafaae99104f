// How the model asks for a redraw or for fresh data. main.js connects both.

export const listeners = {
  draw: () => {},
  refresh: async () => {},
};

let drawIsDue = false;

/** Says that the model has changed. The page is drawn once for all the changes of one task. */
export function changed() {
  if (drawIsDue) return;
  drawIsDue = true;
  queueMicrotask(() => {
    drawIsDue = false;
    listeners.draw();
  });
}

/** Reads again all that is on screen. It never fails. */
export const refresh = () => listeners.refresh();

/**
 * Returns a function that runs read, but never twice at once, so that an old answer cannot replace a newer one.
 * Its promise waits for a run that starts after the call.
 * @param {() => Promise<void>} read It must not fail.
 */
export function oneAtATime(read) {
  let current = Promise.resolve();
  /** @type {Promise<void> | null} */
  let next = null;
  return () => {
    next ??= current.then(() => {
      next = null;
      current = read();
      return current;
    });
    return next;
  };
}
