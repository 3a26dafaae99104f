// The messages that have been sent and not yet answered. One stays here, across reloads and for every tab,
// until its turn has ended. It keeps one Idempotency-Key, so sending it again resumes or replays that turn.
import { codeOf, describe, newId, stream } from "./api.js";
import { dropAttachment, partOf } from "./attachments.js";
import { conversationAt } from "./conversation.js";
import { isFailure, isMessage, METADATA, partsOf, seqOf, textOf } from "./events.js";
import { sessionScope } from "./place.js";
import { changed } from "./signals.js";
import { onStoredElsewhere, store, storedUnder } from "./storage.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

/**
 * @typedef {object} Outgoing
 * @property {string} key
 * @property {Place} place
 * @property {Part[]} parts All but the files.
 * @property {Attachment[]} files
 * @property {string} title The name that it gives to a session with none.
 * @property {number} written When it was first sent.
 * @property {number} tried When it was last sent.
 * @property {number} [after] The log's length at the first try.
 * @property {string} [invocation] Its turn, once that is known.
 * @property {number} [seq] Its place in the log, once it has been seen there.
 * @property {{text: string, final: boolean}} [failure] A final one would come again at each try.
 */

const PREFIX = "outbox:";
const FINAL_CODES = ["invalid_input", "too_large", "message_refused", "idempotency_key_reused", "turn_rewound", "already_answered"];
const MAX_TITLE = 60;

/** How long another tab's message may take to reach the log, before it counts as cut off. */
const GRACE_MS = 3000;

/** @type {Map<string, Outgoing>} */
const messages = new Map();
/** @type {Set<string>} The keys of the messages that this tab is sending. */
const active = new Set();
/** @type {Map<string, Promise<boolean>>} For each session, whether the last message in its line was answered. */
const lines = new Map();

/** A page that unloads has its requests cut off, and that says nothing of their turns. */
let unloading = false;

export function restoreOutbox() {
  /** @type {Outgoing[]} */
  const saved = storedUnder(localStorage, PREFIX);
  for (const message of saved) messages.set(message.key, message);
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

/** @param {Outgoing} message */
function save(message) {
  messages.set(message.key, message);
  store(localStorage, PREFIX + message.key, JSON.stringify(message));
}

/**
 * Takes a message out of the outbox, and leaves its files to the caller.
 * @param {Outgoing} message
 */
export function withdraw(message) {
  messages.delete(message.key);
  store(localStorage, PREFIX + message.key, null);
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
  const earlier = outgoingIn(conversation);
  // To type a message again that never arrived is to try it again. Two alike could not be told apart in the log.
  const same = earlier.find((other) => other.failure && !isInLog(other) && JSON.stringify([other.parts, other.files]) === JSON.stringify([parts, files]));
  if (same) return retry(same);

  const isFirst = conversation.status !== "loading" && !conversation.lastMessage && earlier.length === 0;
  const title = isFirst && !conversation.title ? titleFrom(textOf({ parts }) || (files[0]?.name ?? "")) : "";
  retry({ key: newId(), place: conversation.place, parts, files, title, written: Date.now(), tried: 0 });
}

/** @param {string} text */
export const titleFrom = (text) => [...text.trim().replace(/\s+/g, " ")].slice(0, MAX_TITLE).join("").toWellFormed();

/**
 * Sends a message once those before it have been answered.
 * @param {Outgoing} message
 */
export async function retry(message) {
  if (active.has(message.key)) return;
  active.add(message.key);
  message.failure = undefined;
  message.tried = Date.now();
  save(message);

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
  if (!messages.has(message.key)) return true; // Its session was deleted while it waited.
  const conversation = conversationAt(message.place);
  conversation.sending = true;
  changed();
  const error = await runTurn(conversation, message).catch((/** @type {unknown} */ cause) => cause);
  await conversation.refresh();
  conversation.sending = false;
  conversation.streamed = [];
  if (error) return fail(message, describe(error), FINAL_CODES.includes(codeOf(error)));
  discard(message);
  return true;
}

/**
 * @param {Conversation} conversation
 * @param {Outgoing} message
 */
async function runTurn(conversation, message) {
  if (conversation.status === "loading") await conversation.refresh();
  if (conversation.status !== "loading") message.after ??= conversation.seq;
  save(message);
  const { place, title } = message;
  const files = await Promise.all(message.files.map(partOf));
  const body = {
    appName: place.app,
    userId: place.user,
    sessionId: place.session,
    createSession: true,
    streaming: true,
    stateDelta: title ? { [METADATA]: { displayName: title } } : undefined,
    newMessage: { role: "user", parts: [...message.parts, ...files] },
  };
  for await (const event of stream("POST", "/run_sse", body, { key: message.key })) {
    if (!message.invocation && messages.has(message.key)) {
      message.invocation = event.invocationId;
      save(message);
    }
    conversation.take(event);
  }
}

/**
 * @param {Outgoing} message
 * @param {string} text
 * @param {boolean} final
 */
function fail(message, text, final = false) {
  message.failure = { text, final };
  if (!unloading && messages.has(message.key)) save(message);
  changed();
  return false;
}

/**
 * Returns a message's event in the log, if it has got there.
 * @param {Outgoing} message
 */
function eventOf(message) {
  const stored = conversationAt(message.place).events.filter(isMessage);
  if (message.invocation) return stored.find((event) => event.invocationId === message.invocation);
  // No event has named the turn yet, so look for the same words since the first try.
  const after = message.after ?? Infinity;
  return stored.find((event) => seqOf(event) > after && gistOf(partsOf(event)) === gistOf(message.parts));
}

/** @param {Part[]} parts */
const gistOf = (parts) => parts.map((part) => part.text ?? part.functionResponse?.id ?? "").join("");

/** @param {Outgoing} message */
export const isInLog = (message) => message.seq !== undefined || eventOf(message) !== undefined;

/**
 * Brings the outbox in line with a session that has just been read. This is for the messages that
 * this tab is not sending: those that failed, those of other tabs, and those from before a reload.
 * @param {Conversation} conversation
 */
export function settle(conversation) {
  if (conversation.status === "loading") return;
  for (const message of outgoingIn(conversation).filter(({ key }) => !active.has(key))) {
    const event = eventOf(message);
    if (event && message.seq === undefined) {
      message.invocation = event.invocationId;
      message.seq = seqOf(event);
      save(message);
    }
    if (message.seq === undefined) settleUnseen(conversation, message);
    else settleStored(conversation, message, message.seq);
  }
}

/**
 * @param {Conversation} conversation
 * @param {Outgoing} message
 */
function settleUnseen(conversation, message) {
  const cutOff = !message.failure && conversation.idle && Date.now() - message.tried > GRACE_MS;
  if (cutOff) fail(message, "The page was closed before this reached the server.");
}

/**
 * @param {Conversation} conversation
 * @param {Outgoing} message
 * @param {number} seq
 */
function settleStored(conversation, message, seq) {
  const deleted = conversation.status === "missing";
  const overtakenOrRewound = conversation.seq >= seq && conversation.lastMessage?.invocationId !== message.invocation;
  if (deleted || overtakenOrRewound) return discard(message);
  if (message.failure || !conversation.idle) return;

  // Nobody saw this turn end. If it did not fail, only a repeat can tell whether it finished or crashed.
  const last = conversation.events.findLast((event) => event.invocationId === message.invocation);
  if (last && isFailure(last)) fail(message, last.errorMessage ?? "The turn failed.");
  else retry(message);
}
