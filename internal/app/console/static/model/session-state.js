// Requests that create a session, or read and change its state.
import { call, codeOf, userPath } from "./api.js";
import { METADATA, titleOf } from "./events.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

const MAX_TITLE = 60;

/** @param {string} text */
export const titleFrom = (text) => [...text.trim().replace(/\s+/g, " ")].slice(0, MAX_TITLE).join("").toWellFormed();

/** @param {unknown} error */
export function unlessItExists(error) {
  if (codeOf(error) !== "session_exists") throw error;
}

/**
 * Creates a session if the server does not have it. One that has no message gets the title, unless somebody has named it.
 * @param {Conversation} conversation One that has an id.
 * @param {string} title
 */
export async function ensureSession(conversation, title = "") {
  if (conversation.status !== "found") {
    const state = title ? { [METADATA]: { displayName: title } } : {};
    await call("POST", `${userPath(conversation.place)}/sessions`, { sessionId: conversation.place.session, state }).catch(unlessItExists);
    conversation.automaticTitle = title;
    return;
  }
  if (!title || conversation.lastMessage || conversation.hasEarlier) return;
  const name = titleOf(await stateNow(conversation));
  const isChosen = name !== "" && name !== conversation.automaticTitle;
  if (isChosen || name === title) return;
  await rename(conversation, title);
  conversation.automaticTitle = title;
}

/**
 * Reads a session's state as it is now. Unlike a refresh, this fails if the server does.
 * @param {Conversation} conversation
 */
export async function stateNow(conversation) {
  /** @type {Session} */
  const session = await call("GET", `${conversation.path}?recent=0`);
  return session.state;
}

/**
 * @param {Conversation} conversation
 * @param {{stateDelta: Values} | {stateOps: {op: string, key: string}[]}} change
 */
export const patch = (conversation, change) => call("PATCH", `${conversation.path}?recent=0`, change);

/**
 * Names a session, and keeps whatever else a client has put beside the name.
 * @param {Conversation} conversation
 * @param {string} name
 */
export async function rename(conversation, name) {
  const metadata = (await stateNow(conversation))[METADATA];
  const others = typeof metadata === "object" && !Array.isArray(metadata) ? metadata : {};
  await patch(conversation, { stateDelta: { [METADATA]: { ...others, displayName: name } } });
}
