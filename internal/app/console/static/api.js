/** @type {Record<string, string>} */
const advice = {
  unreachable: "Is hearth dev still running? Start it, and try again.",
  missing_state_key: "Add the key in the State tab, and try again.",
  model_failed: "Check the model's name and your key in .env, and try again.",
  model_rate_limited: "Wait a moment, and try again.",
  session_busy: "Wait for the running turn, or stop it.",
  session_not_found: "Choose another session, or start a new one.",
  app_not_found: "Choose another app.",
  too_large: "Send something smaller.",
  agent_failed: "The Trace tab shows how far the turn came.",
  internal: "See the terminal that runs hearth dev.",
};

export class Failure extends Error {
  /** @param {{error: string, code: string}} body */
  constructor({ error, code }) {
    super([error, advice[code]].filter(Boolean).join("\n"));
    this.code = code;
  }
}

/**
 * Keeps the digits of an integer that a JavaScript number cannot hold.
 * @param {string} text
 * @returns {unknown}
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  return JSON.parse(text, exact);
}

/** @param {string} id */
export const segment = (id) => encodeURIComponent(id);

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 * @param {RequestInit} options
 */
async function send(method, path, body, options = {}) {
  const headers = { "Content-Type": "application/json", ...options.headers };
  const response = await fetch(path, { ...options, method, headers, body: JSON.stringify(body) }).catch((/** @type {unknown} */ error) => {
    throw options.signal?.aborted ? error : new Failure({ error: "The server did not answer.", code: "unreachable" });
  });
  if (!response.ok) throw new Failure(await response.json());
  return response;
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<T>}
 */
export async function call(method, path, body) {
  return /** @type {T} */ (parse(await (await send(method, path, body)).text()));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 * @param {RequestInit} options
 * @returns {AsyncGenerator<TurnEvent>}
 */
export async function* stream(method, path, body, options) {
  const reader = (await send(method, path, body, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; reader; ) {
    const { done, value } = await reader.read().catch(() => {
      throw new Failure({ error: "The connection broke.", code: "unreachable" });
    });
    if (done) return;
    const frames = (pending + value).split("\n\n");
    pending = frames.pop() ?? "";
    for (const frame of frames.filter((text) => text.startsWith("data: "))) {
      const item = /** @type {TurnEvent | {error: string, code: string}} */ (parse(frame.slice(6)));
      if ("error" in item) throw new Failure(item);
      yield item;
    }
  }
}
