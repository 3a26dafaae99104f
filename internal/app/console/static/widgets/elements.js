// The small parts that every view is made of. A string is always drawn as text, never as markup.
import { Component, h as createElement } from "../vendor/preact.js";
import { act, isUnderWay } from "../model/actions.js";
import { pretty } from "../model/json.js";

/** @typedef {import("../vendor/preact.js").ComponentChildren} Child */
/** @typedef {import("../vendor/preact.js").JSX.IntrinsicElements} Elements */
/** @typedef {{"data-return"?: string}} Extras See focus.js. */

/**
 * Describes an element.
 * @template {keyof Elements} Tag
 * @param {Tag} tag
 * @param {(Elements[Tag] & Extras) | null} properties
 * @param {Child[]} children
 * @returns {Child}
 */
export const h = (tag, properties, ...children) => createElement(String(tag), /** @type {object} */ (properties), ...children);

/**
 * @param {string} label
 * @param {() => unknown} onClick
 * @param {Elements["button"]} properties
 */
export const button = (label, onClick, properties = {}) => h("button", { type: "button", onClick, ...properties }, label);

/**
 * A button that changes something on the server. It does nothing while work of the same name is under way.
 * It is never disabled, since that would take the keyboard's focus from it.
 * @param {string} label
 * @param {string[]} name
 * @param {() => Promise<unknown>} work
 * @param {Elements["button"]} properties
 */
export function actionButton(label, name, work, properties = {}) {
  return button(label, () => act(name, work), { "aria-disabled": isUnderWay(name), ...properties });
}

/** @param {Child[]} children */
export const hint = (...children) => h("p", { class: "dim" }, ...children);

/** @param {Child[]} children */
export const notice = (...children) => h("p", { class: "notice" }, ...children);

/** @param {Child[]} children */
export const errorBox = (...children) => h("p", { class: "error", role: "alert" }, ...children);

/** @param {Child[]} children */
export const row = (...children) => h("div", { class: "row" }, ...children);

/** @param {string} text */
export const badge = (text) => h("span", { class: "badge" }, text);

/**
 * @param {string} title
 * @param {string} note
 */
export const heading = (title, note = "") => h("h2", null, h("bdi", null, title), note && h("small", null, note));

/**
 * Somebody's words, with their line breaks, and each line in the direction of its script.
 * @param {string} text
 */
export const words = (text) => h("div", { class: "words", dir: "auto" }, text);

/**
 * Text in a fixed font. Long text scrolls, so the keyboard can reach it.
 * @param {string} text
 */
export function code(text) {
  const mayScroll = text.length > 400 || text.split("\n").length > 12;
  return h("pre", mayScroll ? { class: "long", tabIndex: 0 } : null, text);
}

/** @param {unknown} value */
export const json = (value) => code(pretty(value));

/** @param {number | string} time Milliseconds, or a date as text. */
export function when(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}

/**
 * @param {number} n
 * @param {string} one
 * @param {string} many
 */
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString()} ${n === 1 ? one : many}`;

/** @typedef {{class: string, summary: string, body: () => Child, open?: boolean}} FoldedProperties */

/** @typedef {{open?: boolean}} FoldedState */

/** @extends {Component<FoldedProperties, FoldedState>} */
class Folded extends Component {
  render() {
    const { summary, body } = this.props;
    const open = this.state.open ?? this.props.open ?? false;
    return h("details", { class: this.props.class, open, onToggle: (event) => this.setState({ open: event.currentTarget.open }) },
      h("summary", null, summary.slice(0, 200)),
      open && h("div", null, body()));
  }
}

/**
 * A section whose body is drawn only while it is open.
 * @param {FoldedProperties} properties
 * @returns {Child}
 */
export const folded = (properties) => createElement(Folded, properties);

/** @typedef {{inputs: unknown[], draw: () => Child}} MemoProperties */

/** @extends {Component<MemoProperties>} */
class Memo extends Component {
  /** @param {MemoProperties} next */
  shouldComponentUpdate(next) {
    return next.inputs.some((input, i) => input !== this.props.inputs[i]);
  }

  render() {
    return this.props.draw();
  }
}

/**
 * Draws something costly again only when one of its inputs is another.
 * @param {unknown[]} inputs
 * @param {() => Child} draw It may use nothing but the inputs.
 * @returns {Child}
 */
export const memo = (inputs, draw) => createElement(Memo, { inputs, draw });

/**
 * Draws data from the server, once it has come.
 * @template T
 * @param {import("../model/remote.js").Remote<T>} data
 * @param {(value: T) => Child} draw
 */
export function loaded(data, draw) {
  return h("div", null,
    data.problem && errorBox(data.problem),
    data.value === undefined ? !data.problem && hint("Loading…") : draw(data.value));
}

/** @param {import("../model/remote.js").Remote<{more: boolean}>} listing */
export const moreButton = (listing) => listing.value?.more && row(button("Show more", () => listing.showMore()));
