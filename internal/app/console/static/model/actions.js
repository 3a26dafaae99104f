// What a button does to a session. Each action is given its session, and so writes there whichever one is open by then.
import { call, describe, newId } from "./api.js";
import { dropAttachment } from "./attachments.js";
import { conversationAt } from "./conversation.js";
import { dropDrafts } from "./drafts.js";
import { isMessage, isRename, textOf } from "./events.js";
import { discard, outgoingIn } from "./outbox.js";
import { go, page, show } from "./page.js";
import { rename, titleFrom, unlessItExists } from "./session-state.js";
import { changed, refresh } from "./signals.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

/** @type {Set<string>} */
const underWay = new Set();

/**
 * Does some work, unless work of that name is under way. It is under way until the page shows what came of it.
 * @param {string[]} name
 * @param {() => Promise<unknown>} work
 */
export async function act(name, work) {
  const key = JSON.stringify(name);
  if (underWay.has(key)) return;
  underWay.add(key);
  show({ problem: "" });
  await work().catch((/** @type {unknown} */ error) => show({ problem: describe(error) }));
  await refresh();
  underWay.delete(key);
  changed();
}

/** @param {string[]} name */
export const isUnderWay = (name) => underWay.has(JSON.stringify(name));

/**
 * @param {Conversation} conversation
 * @param {string} invocation
 */
export async function rewind(conversation, invocation) {
  const { title, events } = conversation;
  conversation.automaticTitle = titleFrom(textOf(events.find(isMessage)?.content));
  await call("POST", `${conversation.path}/rewind?recent=0`, { beforeInvocationId: invocation });
  await conversation.refresh();
  // The name is state, so a rewind takes it back. One that somebody chose should stay.
  if (events.some(isRename) && title && conversation.title !== title) {
    await rename(conversation, title);
    await conversation.refresh();
  }
}

/** @type {Map<string, string>} The id of each fork that may have been made, though its reply was lost. */
const forkIds = new Map();

/**
 * @param {Conversation} conversation
 * @param {string} invocation
 */
export async function fork(conversation, invocation) {
  const attempt = conversation.scope + invocation;
  const sessionId = forkIds.get(attempt) ?? newId();
  forkIds.set(attempt, sessionId);
  await call("POST", `${conversation.path}/fork?recent=0`, { beforeInvocationId: invocation, sessionId }).catch(unlessItExists);
  const copy = conversationAt({ ...conversation.place, session: sessionId });
  await rename(copy, `Fork of ${conversation.title || conversation.place.session}`);
  forkIds.delete(attempt);
  if (page.conversation === conversation) go(copy.place);
}

/**
 * Deletes a session, with what the browser has for it.
 * @param {Place} place
 */
export async function deleteSession(place) {
  const conversation = conversationAt(place);
  await call("DELETE", conversation.path);
  outgoingIn(conversation).forEach(discard);
  const dropped = await dropDrafts(conversation.scope);
  for (const { subject } of dropped.filter(({ kind }) => kind === "file")) dropAttachment(subject);
  await conversation.refresh();
  if (page.conversation === conversation) go({ ...place, session: "" });
}
