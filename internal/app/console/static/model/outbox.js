// The messages that have been sent and not yet answered. One stays here, across reloads and for every tab,
// until its turn has ended. It keeps one Idempotency-Key, so sending it again resumes or replays that turn.
// Only the user ever has a message sent. settle.js deals with those that no tab is sending.
//
//   A message that has    is
//   sender                being sent by that tab, or waiting in its line
//   failure               waiting for the user
//   neither               left by a page that has gone, until settle.js finds out what became of it
//
// Apart from that, it has an invocation once it is known to be in the log.
import { codeOf, describe, newId, stream } from "./api.js";
import { dropAttachment, fileName, partOf } from "./attachments.js";
import { conversationAt } from "./conversation.js";
import { isMessage, partsOf, seqOf, textOf } from "./events.js";
import { sessionScope } from "./place.js";
import { ensureSession, titleFrom } from "./session-state.js";
import { changed } from "./signals.js";
import { onStoredElsewhere, store, storedUnder, unstore } from "./storage.js";
import { tab } from "./tabs.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

/**
 * @typedef {object} Outgoing
 * @property {string} key
 * @property {Place} place
 * @property {Part[]} parts All but the files.
 * @property {Attachment[]} files
 * @property {number} written When it was first sent.
 * @property {number} saved When this record last changed.
 * @property {string} [sender] The tab that is sending it, if one is.
 * @property {number} [after] The log's length when it was tried.
 * @property {number} [before] The log's length when the next message was tried.
 * @property {string} [invocation] Its turn, once it is known to have arrived.
 * @property {{text: string, final: boolean}} [failure] A final one would come again at each try.
 */

const PREFIX = "outbox:";
const FINAL_CODES = ["invalid_input", "too_large", "message_refused", "idempotency_key_reused", "turn_rewound", "already_answered"];

/** @type {Map<string, Outgoing>} */
const messages = new Map();
/** @type {Set<string>} The keys of the messages that this tab is sending. */
const active = new Set();
/** @type {Map<string, Promise<boolean>>} For each session, whether the last message in its line was answered. */
const lines = new Map();

/** A browser has six connections to a server, and each turn holds one. The rest are for Stop and for reads. */
const MAX_TURNS = 4;
/** @type {Set<Promise<unknown>>} */
const turns = new Set();

/** A page that unloads has its requests cut off, and that says nothing of their turns. */
let unloading = false;

export function restoreOutbox() {
  /** @type {Outgoing[]} */
  const saved = storedUnder(PREFIX);
  for (const message of saved) messages.set(message.key, message);
  // A reload has cut off whatever this tab was sending.
  for (const message of saved.filter(({ sender }) => sender === tab.id)) update(message, { sender: undefined });
  onStoredElsewhere(PREFIX, (name, /** @type {Outgoing | null} */ message) => {
    const key = name.slice(PREFIX.length);
    if (active.has(key)) return;
    if (message) messages.set(key, message);
    else messages.delete(key);
  });
  for (const leaving of ["beforeunload", "pagehide"]) addEventListener(leaving, () => (unloading = true));
  addEventListener("pageshow", () => (unloading = false));
}

export const allOutgoing = () => [...messages.values()].sort((a, b) => a.written - b.written);

/** @param {Conversation} conversation */
export const outgoingIn = (conversation) => allOutgoing().filter((message) => sessionScope(message.place) === conversation.scope);

/**
 * Changes a message, unless it has left the outbox.
 * @param {Outgoing} message
 * @param {Partial<Outgoing>} change
 */
export function update(message, change) {
  Object.assign(message, change, { saved: Date.now() });
  if (messages.has(message.key)) store(PREFIX + message.key, message);
}

/**
 * Takes a message out of the outbox, and leaves its files to the caller.
 * @param {Outgoing} message
 */
export function withdraw(message) {
  messages.delete(message.key);
  unstore(PREFIX + message.key);
}

/** @param {Outgoing} message */
export function discard(message) {
  withdraw(message);
  for (const { id } of message.files) dropAttachment(id);
}

/**
 * @param {Conversation} conversation One that has an id.
 * @param {Part[]} parts
 * @param {Attachment[]} files
 */
export function send(conversation, parts, files = []) {
  // To type a message again that seems never to have arrived is to try it again, in case it did.
  const content = JSON.stringify([parts, files]);
  const same = outgoingIn(conversation).find((other) => other.failure && !hasArrived(other) && JSON.stringify([other.parts, other.files]) === content);
  const message = same ?? { key: newId(), place: conversation.place, parts, files, written: Date.now(), saved: 0 };
  messages.set(message.key, message);
  retry(message);
}

/**
 * Sends a message once those before it have been answered.
 * @param {Outgoing} message
 */
export async function retry(message) {
  if (active.has(message.key)) return;
  active.add(message.key);
  unloading = false;
  update(message, { failure: undefined, sender: tab.id });

  const scope = sessionScope(message.place);
  const before = lines.get(scope) ?? Promise.resolve(true);
  const answered = before.then((mayGo) => (mayGo ? deliver(message) : fail(message, "This was not sent, since the message before it failed.")));
  lines.set(scope, answered);
  await answered;
  if (lines.get(scope) === answered) lines.delete(scope);
  active.delete(message.key);
  changed();
}

/**
 * Runs a message's turn, and reports whether that came to its end.
 * @param {Outgoing} message
 */
async function deliver(message) {
  while (turns.size >= MAX_TURNS) await Promise.race(turns);
  if (!messages.has(message.key)) return true; // Its session was deleted while it waited.
  const conversation = conversationAt(message.place);
  conversation.sending = true;
  changed();
  const turn = runTurn(conversation, message).catch((/** @type {unknown} */ cause) => cause);
  turns.add(turn);
  const error = await turn;
  turns.delete(turn);
  await conversation.refresh();
  conversation.sending = false;
  // A stored reply stays until it is read back, which a server that has stopped puts off.
  conversation.streamed = conversation.streamed.filter((reply) => reply.seq !== Infinity);
  if (error) return fail(message, describe(error), FINAL_CODES.includes(codeOf(error)));
  discard(message);
  return true;
}

/**
 * @param {Conversation} conversation
 * @param {Outgoing} message
 */
async function runTurn(conversation, message) {
  const files = await Promise.all(message.files.map(partOf));
  if (conversation.status === "loading") await conversation.refresh();
  if (!hasArrived(message)) {
    markStart(conversation, message);
    await ensureSession(conversation, titleFrom(textOf({ parts: message.parts }) || (message.files[0]?.name ?? "")));
  }
  const { app, user, session } = message.place;
  const body = { appName: app, userId: user, sessionId: session, streaming: true, newMessage: { role: "user", parts: [...message.parts, ...files] } };
  for await (const event of stream("POST", "/run_sse", body, { key: message.key })) {
    if (message.invocation !== event.invocationId) update(message, { invocation: event.invocationId });
    conversation.take(event);
  }
}

/**
 * Notes that from here on in the log, a message with these words is this one, and none that was tried earlier.
 * @param {Conversation} conversation
 * @param {Outgoing} message
 */
function markStart(conversation, message) {
  if (conversation.status === "loading") return;
  for (const other of outgoingIn(conversation).filter(({ failure }) => failure)) update(other, { before: other.before ?? conversation.seq });
  update(message, { after: conversation.seq, before: undefined });
}

/**
 * Leaves a message to the user. It returns false, for a caller that reports whether the message was answered.
 * @param {Outgoing} message
 * @param {string} text
 * @param {boolean} final
 */
export function fail(message, text, final = false) {
  const change = { failure: { text, final }, sender: undefined };
  // An unloading page stores no failure, but shows it, since the user may stay after all.
  if (unloading) Object.assign(message, change);
  else update(message, change);
  changed();
  return false;
}

/**
 * Returns a message's event, if the chat has it.
 * @param {Outgoing} message
 */
export function eventOf(message) {
  const stored = conversationAt(message.place).events.filter(isMessage);
  if (message.invocation) return stored.find((event) => event.invocationId === message.invocation);
  // No reply has named the turn yet, so look for the same words and files, since the try.
  const { after = Infinity, before = Infinity } = message;
  const gist = JSON.stringify([...message.parts.map(gistOf), ...message.files.map(({ name }) => name)]);
  return stored.find((event) => after < seqOf(event) && seqOf(event) <= before && JSON.stringify(partsOf(event).map(gistOf)) === gist);
}

/** @param {Part} part */
const gistOf = (part) => part.text ?? part.functionResponse?.id ?? fileName(part);

/** @param {Outgoing} message */
export const hasArrived = (message) => message.invocation !== undefined || eventOf(message) !== undefined;
