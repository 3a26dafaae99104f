import DOMPurify from "./vendor/purify.js";
import { Marked } from "./vendor/marked.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Makes an element. Strings become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children, and keeps the keyboard's place if that is still there.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const stops = () => [...element.querySelectorAll("button, input, select, summary")];
  const place = document.activeElement && element.contains(document.activeElement) ? stops().indexOf(document.activeElement) : -1;
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  const stop = place < 0 ? null : stops()[place];
  if (stop instanceof HTMLElement) stop.focus({ preventScroll: true });
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`The page has no #${id}.`);
  return element;
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Partial<HTMLButtonElement>} properties
 */
export const button = (label, onclick, properties = {}) => h("button", { type: "button", className: "quiet", onclick, ...properties }, label);

/** @param {string} text */
export const hint = (text) => h("p", { className: "dim" }, text);

/**
 * @param {string} title
 * @param {string} note
 */
export const heading = (title, note = "") => h("h2", {}, title, note && h("small", {}, note));

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, JSON.stringify(value).length > 48 ? 2 : 0);

/**
 * Makes a section whose body is built only when it is opened.
 * @param {string} className
 * @param {string} summary
 * @param {() => Child[]} body
 */
export function folded(className, summary, body) {
  const details = h("details", { className }, h("summary", {}, summary.slice(0, 200)));
  details.addEventListener("toggle", () => details.append(h("div", {}, ...body())), { once: true });
  return details;
}

/** @param {string} text */
const asText = (text) => h("span", {}, text).innerHTML;

// Markup in a reply is shown as written, and no image is fetched.
const parser = new Marked({ breaks: true, renderer: { html: ({ text }) => asText(text), image: ({ raw }) => asText(raw) } });

/** @param {string} text */
export function markdown(text) {
  const fragment = DOMPurify.sanitize(parser.parse(text, { async: false }), { RETURN_DOM_FRAGMENT: true, USE_PROFILES: { html: true } });
  for (const link of fragment?.querySelectorAll("a") ?? []) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  return fragment;
}

/** @param {Part} part */
export function picture({ inlineData: blob }) {
  if (!blob || !/^image\/(png|jpeg|gif|webp)$/.test(blob.mimeType)) return null;
  return h("img", { src: `data:${blob.mimeType};base64,${blob.data}`, alt: blob.displayName ?? "An image" });
}

/** @param {number | string} time milliseconds, or a date as text */
export const when = (time) => new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
