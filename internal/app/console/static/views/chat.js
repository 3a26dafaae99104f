// The middle column: a session's turns, what is on its way, and the box for the next message.
import { rewind } from "../model/actions.js";
import { takeBack } from "../model/composer.js";
import { draftsIn } from "../model/drafts.js";
import { textOf } from "../model/events.js";
import { discard, eventOf, hasArrived, outgoingIn, retry } from "../model/outbox.js";
import { page } from "../model/page.js";
import { actionButton, button, errorBox, h, hint, notice } from "../widgets/elements.js";
import { focusAfterDraw } from "../widgets/focus.js";
import { markdown } from "../widgets/markdown.js";
import { composerView } from "./composer.js";
import { replyBubble, userBubble } from "./event.js";
import { titleBarView } from "./title-bar.js";
import { editForm, turnViews } from "./turn.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */
/** @typedef {import("../model/outbox.js").Outgoing} Outgoing */

/** @param {Conversation} conversation */
export function chatView(conversation) {
  return h("main", { id: "chat" },
    titleBarView(conversation),
    h("div", { id: "log", role: "log", "aria-label": "Conversation", "aria-busy": conversation.running, tabIndex: 0 },
      topView(conversation),
      h("div", null, turnViews(conversation)),
      bottomView(conversation)),
    composerView(conversation));
}

/** @param {Conversation} conversation */
function topView(conversation) {
  const { place, status, problem } = conversation;
  const isEmpty = status !== "loading" && conversation.seq === 0 && outgoingIn(conversation).length === 0;
  if (conversation.hasEarlier) return notice(button("Show earlier events", () => conversation.showEarlier(), { class: "quiet" }));
  if (status === "loading") return !problem && notice("Loading…");
  if (!isEmpty) return null;
  if (status === "missing" && place.session) return notice("The server has no such session. A message starts one with this id.");
  return h("div", { class: "welcome" },
    h("h2", null, `Talk to ${place.app}`),
    h("p", null, "Send a message, and see what the agent keeps: its state, what the model was sent, its files and its memories."),
    page.info?.scripted && hint("A scripted model answers. It is not a language model, and knows little beyond the suggestions below. ",
      "For Gemini, put GOOGLE_API_KEY=… in .env and start hearth dev again."));
}

/** @param {Conversation} conversation */
function bottomView(conversation) {
  const { streamed, running, problem } = conversation;
  const outgoing = outgoingIn(conversation);
  // The replies that are streaming answer the first message that has not failed.
  const split = outgoing.findIndex((message) => !message.failure) + 1;
  return h("div", null,
    strandedEdits(conversation),
    outgoing.slice(0, split).map((message) => outgoingView(conversation, message)),
    streamed.map(({ author, text }) => text && replyBubble(author, markdown(text))),
    running && streamed.length === 0 && hint("Working…"),
    outgoing.slice(split).map((message) => outgoingView(conversation, message)),
    undoView(conversation),
    isLinkBroken(conversation) && notice("The message that you came for is not here. It has been rewound or deleted."),
    problem && errorBox(problem));
}

/** @param {Conversation} conversation */
function isLinkBroken({ events }) {
  const { event, searching } = page.linked;
  return event !== "" && !searching && !events.some(({ id }) => id === event);
}

/**
 * The edits of messages that are no longer shown, as after a rewind in another tab.
 * @param {Conversation} conversation
 */
function strandedEdits(conversation) {
  if (conversation.status === "loading") return [];
  const stranded = draftsIn(conversation.scope, "edit").filter(({ subject }) => !conversation.events.some((event) => event.invocationId === subject));
  return stranded.map((draft) => h("div", { key: draft.subject }, editForm(conversation, draft, undefined)));
}

/**
 * @param {Conversation} conversation
 * @param {Outgoing} message
 */
function outgoingView(conversation, message) {
  const { failure, parts, files } = message;
  const arrived = hasArrived(message);
  const mayEdit = !arrived && (textOf({ parts }) !== "" || files.length > 0);
  const edit = () => {
    takeBack(conversation, message);
    focusAfterDraw("message");
  };
  return h("div", { key: message.key, class: "outgoing", "data-return": "message" },
    !eventOf(message) && userBubble(parts, "", files.map(({ name }) => h("div", { class: "dim" }, "File: ", h("bdi", null, name)))),
    failure && errorBox(failure.text, h("span", { class: "row" },
      !failure.final && button("Try again", () => retry(message), { class: "primary" }),
      mayEdit && button("Edit", edit),
      button(arrived ? "Dismiss" : "Discard", () => discard(message)))));
}

/** @param {Conversation} conversation */
function undoView(conversation) {
  const invocation = conversation.rewind?.invocationId;
  const isUndo = conversation.rewind?.actions?.rewindBeforeInvocationId?.startsWith("r-");
  if (!invocation || isUndo || conversation.running) return null;
  return notice("Rewound. user: and app: state stay as they were. ",
    actionButton("Undo", [conversation.scope, "history"], () => rewind(conversation, invocation), { id: "undo" }));
}
