// Requests to the server, and the paths that they go to.
import { parse } from "./json.js";

/** @type {Record<string, string>} */
const advice = {
  unreachable: "Is hearth dev still running? Start it, and try again.",
  missing_state_key: "Add the key in the State tab, and try again.",
  model_failed: "Check the model's name and your key in .env, and try again.",
  model_rate_limited: "Wait a moment, and try again.",
  session_busy: "Wait for the running turn, or stop it.",
  session_not_found: "Choose another session, or start a new one.",
  app_not_found: "Choose another app.",
  shutting_down: "Start hearth dev again. Try again then sends the same key.",
  too_large: "Send something smaller.",
  agent_failed: "The Trace tab shows how far the turn came.",
  internal: "See the terminal that runs hearth dev.",
};

class Failure extends Error {
  /** @param {ErrorBody} body */
  constructor({ error, code }) {
    super([error, advice[code]].filter(Boolean).join("\n"));
    this.code = code;
  }
}

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof Failure ? error.code : "");

/** @returns {never} */
function failAsUnreachable() {
  throw new Failure({ error: "The server did not answer.", code: "unreachable" });
}

/**
 * Escapes an id for a path.
 * @param {string} id
 */
export function segment(id) {
  // A browser resolves these even when they are escaped, so the request would go to another route.
  if (id === "." || id === "..") throw new Error(`A browser cannot ask for the id “${id}”. Use the hearth command for it.`);
  return encodeURIComponent(id);
}

/** @param {Place} place */
export const appPath = (place) => `/apps/${segment(place.app)}`;

/** @param {Place} place */
export const userPath = (place) => `${appPath(place)}/users/${segment(place.user)}`;

/** @param {Place} place */
export const sessionPath = (place) => `${userPath(place)}/sessions/${segment(place.session)}`;

/** Returns a new id. It starts with a letter, as Vertex AI Sessions wants. crypto.randomUUID would need HTTPS or localhost. */
export function newId() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(12))];
  return `c${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** @typedef {{key?: string, signal?: AbortSignal}} Options key is the Idempotency-Key. */

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 * @param {Options} options
 */
async function send(method, path, body, { key, signal }) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (key) headers.set("Idempotency-Key", key);
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) }).catch(failAsUnreachable);
  if (response.ok) return response;
  // A proxy's error is not JSON.
  throw new Failure(await response.json().catch(() => ({ error: `The server answered ${response.status}.`, code: "unreachable" })));
}

/** @param {Response} response */
const bodyOf = async (response) => parse(await response.text().catch(failAsUnreachable));

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @param {Options} options
 * @returns {Promise<T>}
 */
export async function call(method, path, body, options = {}) {
  const response = await send(method, path, body, options);
  return /** @type {T} */ (await bodyOf(response));
}

/** The largest page that every list allows. */
const MAX_PAGE = 100;

/**
 * Reads a list, page after page, until it has enough items.
 * @template T
 * @param {string} path
 * @param {string} field Where a reply has the items, or "" if it is the list itself.
 * @param {number} limit
 * @returns {Promise<Listing<T>>}
 */
export async function list(path, field, limit) {
  /** @type {T[]} */
  const items = [];
  const url = new URL(path, location.href);
  for (;;) {
    url.searchParams.set("pageSize", String(Math.min(limit - items.length, MAX_PAGE)));
    const response = await send("GET", url.href, undefined, {});
    const body = await bodyOf(response);
    items.push(.../** @type {T[]} */ (field ? /** @type {Values} */ (body)[field] : body));
    const token = response.headers.get("X-Next-Page-Token");
    if (!token || items.length >= limit) return { items, more: Boolean(token) };
    url.searchParams.set("pageToken", token);
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 * @param {Options} options
 * @returns {AsyncGenerator<TurnEvent>}
 */
export async function* stream(method, path, body, options) {
  const response = await send(method, path, body, options);
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { done, value } = await reader.read().catch(failAsUnreachable);
    if (done) return;
    const frames = (pending + value).split("\n\n");
    pending = frames.pop() ?? "";
    for (const frame of frames.filter((text) => text.startsWith("data: "))) {
      const item = /** @type {TurnEvent | ErrorBody} */ (parse(frame.slice("data: ".length)));
      if ("error" in item) throw new Failure(item);
      yield item;
    }
  }
}
