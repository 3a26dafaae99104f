// Keeps the keyboard's place. If a draw removes the element that has the focus, the focus goes to the nearest thing
// around it that is left: an element that an ancestor names in data-return, or an ancestor with a tabindex.
// That is never the next item's button, where a second press of Enter would act on that item.
import { changed } from "../model/signals.js";

let wanted = "";

/**
 * Gives an element the focus after the next draw. A form passes it on to its first field.
 * @param {string} id
 */
export function focusAfterDraw(id) {
  wanted = id;
  changed();
}

/** @param {() => void} draw */
export function keepingFocus(draw) {
  const lineage = [];
  for (let element = document.activeElement; element && element !== document.body; element = element.parentElement) {
    lineage.push(element);
  }
  draw();

  const asked = document.getElementById(wanted);
  wanted = "";
  if (asked) {
    const field = asked instanceof HTMLFormElement ? asked.querySelector("input, textarea") : null;
    (field instanceof HTMLElement ? field : asked).focus();
    if (field) asked.scrollIntoView({ block: "nearest" });
    return;
  }
  for (const candidate of lineage.flatMap(successorsOf)) {
    if (hasVisibleFocus()) return;
    if (candidate instanceof HTMLElement) candidate.focus({ preventScroll: true });
  }
}

/** @param {Element} element */
function successorsOf(element) {
  return [element, document.getElementById(element.id), document.getElementById(element.getAttribute("data-return") ?? "")];
}

function hasVisibleFocus() {
  const active = document.activeElement;
  return active !== null && active !== document.body && active.checkVisibility();
}
