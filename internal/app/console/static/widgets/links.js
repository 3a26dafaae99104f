// Links within the console.
import { go } from "../model/page.js";
import { linkTo } from "../model/place.js";
import { h } from "./elements.js";
import { focusAfterDraw } from "./focus.js";

/**
 * A link to a session, or to one of its events. With a modifier key, the browser opens it in its own way.
 * @param {{place: Place, event?: string, current?: boolean, title?: string}} target
 * @param {import("./elements.js").Child[]} children
 */
export function placeLink({ place, event, current, title }, ...children) {
  /** @param {MouseEvent} click */
  const onClick = (click) => {
    if (click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
    click.preventDefault();
    go(place, event);
    focusAfterDraw("log");
  };
  return h("a", { href: linkTo(place, event), title, "aria-current": current, onClick }, ...children);
}
