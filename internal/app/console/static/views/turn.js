// The turns of a chat, each with what can be done to it: approve, edit, rewind, fork and give feedback.
import { fork, rewind } from "../model/actions.js";
import { call } from "../model/api.js";
import { keepAttachment } from "../model/attachments.js";
import { draftOf } from "../model/drafts.js";
import { answeredCalls, CONFIRMATION, filesOf, isMessage, isRename, partsOf, seqOf, textOf, triggerOf, turnsOf } from "../model/events.js";
import { pretty } from "../model/json.js";
import { outgoingIn, send } from "../model/outbox.js";
import { page, show } from "../model/page.js";
import { actionButton, badge, button, code, h, hint, memo, row, words } from "../widgets/elements.js";
import { focusAfterDraw } from "../widgets/focus.js";
import { form, opener, required, textField } from "../widgets/forms.js";
import { eventView } from "./event.js";
import { commentView, feedbackButtons, feedbackIn } from "./feedback.js";
import { pickedTurn } from "./trace.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */
/** @typedef {import("../model/drafts.js").Draft} Draft */

/** @param {Conversation} conversation */
export function turnViews(conversation) {
  if (conversation.status !== "found") return [];
  const answered = answeredQuestions(conversation);
  const feedback = feedbackIn(conversation);
  const turns = turnsOf(conversation.events.filter((event) => !isRename(event)));
  return [...turns].map(([invocation, events]) => {
    const message = events.find(isMessage);
    const given = feedback.find((item) => item.invocationId === invocation);
    return h("section", { key: invocation, class: "turn", tabIndex: -1, "data-return": "undo" },
      events.map((event) => eventWithQuestions(conversation, event, answered)),
      message && actionsView(conversation, message, given));
  });
}

/**
 * The ids of the questions that have an answer, or one on its way.
 * @param {Conversation} conversation
 */
function answeredQuestions(conversation) {
  const answered = answeredCalls(conversation.events, conversation.running);
  const onTheirWay = outgoingIn(conversation).filter((message) => !message.failure);
  for (const part of onTheirWay.flatMap((message) => message.parts)) answered.add(part.functionResponse?.id);
  return answered;
}

/**
 * @param {Conversation} conversation
 * @param {TurnEvent} event
 * @param {Set<string | undefined>} answered
 */
function eventWithQuestions(conversation, event, answered) {
  const questions = partsOf(event).flatMap(({ functionCall: made }) => (made?.name === CONFIRMATION ? [made] : []));
  const isLinked = event.id === page.linked.event;
  return h("div", isLinked ? { key: event.id, class: "linked", tabIndex: -1 } : { key: event.id },
    memo([event], () => eventView(event)),
    questions.map((question) => questionView(conversation, question, answered.has(question.id))));
}

/**
 * @param {Conversation} conversation
 * @param {NonNullable<Part["functionCall"]>} question
 * @param {boolean} isAnswered
 */
function questionView(conversation, { id, args }, isAnswered) {
  const { originalFunctionCall: guarded, toolConfirmation, approver } = /** @type {Question} */ (args ?? {});
  /** @param {boolean} confirmed */
  const answer = (confirmed) => {
    if (answeredQuestions(conversation).has(id)) return;
    send(conversation, [{ functionResponse: { id, name: CONFIRMATION, response: { confirmed } } }]);
  };
  return h("div", { class: "card approval", "data-return": "message" },
    words(toolConfirmation?.hint ?? ""),
    code(`${guarded?.name} ${pretty(guarded?.args ?? {})}`),
    !isAnswered && row(
      button("Approve", () => answer(true), { class: "primary" }),
      button("Decline", () => answer(false)),
      approver === "staff" && badge("for staff")));
}

/**
 * @param {Conversation} conversation
 * @param {TurnEvent} message
 * @param {Feedback | undefined} feedback
 */
function actionsView(conversation, message, feedback) {
  const { scope } = conversation;
  const invocation = message.invocationId;
  const text = textOf(message.content);
  const editing = draftOf(scope, "edit", invocation);
  const showTrace = () => {
    pickedTurn(conversation).set(invocation);
    show({ tab: "Trace", view: "inspector" });
    focusAfterDraw("panel");
  };
  return h("div", null,
    h("div", { class: "actions" },
      button("Trace", showTrace),
      text && !triggerOf(message) && opener("Edit", editing, () => ({ text, event: message.id, seq: String(seqOf(message)) }), { title: "Change this message and send it again" }),
      actionButton("Rewind", [scope, "history"], () => rewind(conversation, invocation), { title: "Go back to before this turn" }),
      actionButton("Fork", [scope, "history"], () => fork(conversation, invocation), { title: "Start a new session from before this turn" }),
      feedbackButtons(conversation, invocation, feedback)),
    feedback && commentView(conversation, feedback),
    editForm(conversation, editing, message));
}

/**
 * @param {Conversation} conversation
 * @param {Draft} draft
 * @param {TurnEvent | undefined} message It is undefined if the chat no longer shows it.
 */
export function editForm(conversation, draft, message) {
  const resend = async () => {
    required(draft, "text", "a message");
    const text = draft.get("text").toWellFormed(); // Its indentation stays.
    const original = message ?? (await rewoundMessage(conversation, draft));
    const files = await Promise.all(filesOf(original).map(keepAttachment));
    if (message) await rewind(conversation, message.invocationId);
    send(conversation, [{ text }], files);
    draft.close();
    if (page.conversation === conversation) focusAfterDraw("message");
  };
  return form(draft, message ? "Rewind and send" : "Send as a new message", resend, () => [
    !message && !draft.busy && hint("You were editing a message that the chat no longer shows."),
    textField("Edited message", draft, "text"),
  ]);
}

/**
 * Reads the message of an edit from the log, which keeps what has been rewound.
 * @param {Conversation} conversation
 * @param {Draft} draft
 */
async function rewoundMessage(conversation, draft) {
  if (conversation.status === "missing") return undefined;
  /** @type {Session} */
  const { events } = await call("GET", `${conversation.path}?after=${Number(draft.get("seq")) - 1}`);
  return events.find((event) => event.invocationId === draft.subject);
}
