// Brings the outbox in line with the log, for the messages that no tab is sending: those that
// failed, and those whose page was closed or reloaded. It sends nothing.
import { conversationAt } from "./conversation.js";
import { endsTurn, isFailure } from "./events.js";
import { allOutgoing, discard, eventOf, fail, outgoingIn, update } from "./outbox.js";
import { openTabs, tab } from "./tabs.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */
/** @typedef {import("./outbox.js").Outgoing} Outgoing */

/** @param {Conversation} conversation */
export async function settle(conversation) {
  const open = await openTabs();
  for (const message of outgoingIn(conversation)) {
    const isBeingSent = open.has(message.sender ?? "");
    // Only a read that began after the message's last change can show that something is not in the log.
    const isReadSince = conversation.readAt > message.saved;
    // Only its sender writes to the record of a message that is being sent.
    if (!isBeingSent || message.sender === tab.id) noteArrival(message);
    if (isBeingSent || !isReadSince) continue;
    if (message.invocation) settleArrived(conversation, message, message.invocation);
    else settleUnseen(conversation, message);
  }
}

/** @param {Outgoing} message */
function noteArrival(message) {
  const event = message.invocation ? undefined : eventOf(message);
  if (event) update(message, { invocation: event.invocationId });
}

/**
 * @param {Conversation} conversation
 * @param {Outgoing} message
 */
function settleUnseen(conversation, message) {
  // One that was tried may be waiting in the server for a running turn.
  const mayStillArrive = message.after !== undefined && !conversation.idle;
  if (!message.failure && !mayStillArrive) fail(message, "The page was closed before this reached the server.");
}

/**
 * @param {Conversation} conversation
 * @param {Outgoing} message
 * @param {string} invocation
 */
function settleArrived(conversation, message, invocation) {
  // A turn cannot be resumed once it has been followed, rewound or deleted.
  if (conversation.lastMessage?.invocationId !== invocation) return discard(message);
  if (message.failure || !conversation.idle) return;

  const last = conversation.events.findLast((event) => event.invocationId === invocation && (event.content || event.errorCode));
  if (last && isFailure(last)) fail(message, last.errorMessage ?? "The turn failed.");
  else if (last && endsTurn(last)) discard(message);
  else fail(message, "This turn did not finish.");
}

/** Settles the messages of every session, so that none is kept of a session that has gone. */
export async function settleAll() {
  for (const conversation of new Set(allOutgoing().map(({ place }) => conversationAt(place)))) {
    await conversation.refresh();
    await settle(conversation);
  }
}
