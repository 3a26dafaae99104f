// Makes one gesture act once. By the second click of a double-click, the first has often put
// something else under the pointer, such as the next item's button. So no button can guard itself against it.

export function ignoreRepeatedPresses() {
  let beganOnButton = false;

  /** @param {MouseEvent} event */
  const dropIfRepeated = (event) => {
    if (event.detail < 2 || !beganOnButton) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("mousedown", (event) => {
    if (event.detail === 1) beganOnButton = isOnButton(event);
    dropIfRepeated(event);
  }, { capture: true });
  addEventListener("click", dropIfRepeated, { capture: true });

  // A key that is held down goes on into whatever has got the focus meanwhile.
  let enterBeganOnButton = false;
  addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    if (!event.repeat) enterBeganOnButton = isOnButton(event);
    const startsLine = event.target instanceof HTMLTextAreaElement && !enterBeganOnButton;
    if (!event.repeat || startsLine) return;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });
}

/** @param {Event} event */
const isOnButton = (event) => event.target instanceof Element && event.target.closest("button, a") !== null;
