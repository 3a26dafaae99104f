// The message that is being written in a session: its text and its files, each of which is a draft.
import { dropAttachment, keepAttachment, readFile } from "./attachments.js";
import { draftOf, draftsIn } from "./drafts.js";
import { textOf } from "./events.js";
import { send, withdraw } from "./outbox.js";
import { withId } from "./page.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

/** @param {Conversation} conversation */
export const writtenIn = (conversation) => draftOf(conversation.scope, "message").get("text");

/**
 * @param {Conversation} conversation
 * @param {string} text
 */
export function write(conversation, text) {
  const draft = draftOf(conversation.scope, "message");
  if (text === "") draft.close();
  else draft.set({ text });
}

/**
 * @param {Conversation} conversation
 * @returns {Attachment[]}
 */
export const attachedIn = (conversation) => draftsIn(conversation.scope, "file").map((draft) => ({ id: draft.subject, name: draft.get("name") }));

/**
 * @param {Conversation} conversation
 * @param {Attachment} attachment
 */
const add = (conversation, { id, name }) => draftOf(conversation.scope, "file", id).set({ name });

/** @type {Set<Promise<void>>} The files that are still being read. */
const attaching = new Set();

/**
 * Attaches each file that can be sent, and then fails if any cannot.
 * @param {Conversation} conversation
 * @param {File[]} files
 */
export function attach(conversation, files) {
  const work = readAndAdd(conversation, files).finally(() => attaching.delete(work));
  attaching.add(work);
  return work;
}

/**
 * @param {Conversation} conversation
 * @param {File[]} files
 */
async function readAndAdd(conversation, files) {
  const outcomes = await Promise.allSettled(files.map(async (file) => keepAttachment(await readFile(file))));
  const problems = [];
  for (const outcome of outcomes) {
    if (outcome.status === "fulfilled") add(conversation, outcome.value);
    else problems.push(outcome.reason.message);
  }
  if (problems.length > 0) throw new Error(problems.join("\n"));
}

/**
 * @param {Conversation} conversation
 * @param {string} id
 */
export function detach(conversation, id) {
  draftOf(conversation.scope, "file", id).close();
  dropAttachment(id);
}

/**
 * Moves what has been written to the outbox.
 * @param {Conversation} conversation
 */
export async function sendWritten(conversation) {
  if (attaching.size > 0) await Promise.allSettled(attaching);
  const text = writtenIn(conversation);
  const files = attachedIn(conversation);
  const parts = text.trim() ? [{ text: text.toWellFormed() }] : [];
  if (parts.length + files.length === 0) return;
  const target = withId(conversation);
  send(target, parts, files);
  write(target, "");
  for (const draft of draftsIn(target.scope, "file")) draft.close();
}

/**
 * Moves a message from the outbox back to the box, before anything that has been written since.
 * @param {Conversation} conversation
 * @param {import("./outbox.js").Outgoing} message
 */
export function takeBack(conversation, message) {
  const texts = [textOf({ parts: message.parts }), writtenIn(conversation)];
  write(conversation, texts.filter(Boolean).join("\n\n"));
  for (const file of message.files) add(conversation, file);
  withdraw(message);
}
