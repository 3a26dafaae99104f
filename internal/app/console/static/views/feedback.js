// The score and the comment that a user gives a turn.
import { call, list, segment } from "../model/api.js";
import { draftOf } from "../model/drafts.js";
import { remote } from "../model/remote.js";
import { actionButton, h, words } from "../widgets/elements.js";
import { conflict, form, opener, textField } from "../widgets/forms.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */

/**
 * @param {Conversation} conversation
 * @returns {Promise<Listing<Feedback>>}
 */
const listFeedback = (conversation) => list(`${conversation.path}/feedback`, "feedback", Infinity);

/** @param {Conversation} conversation */
export const feedbackIn = (conversation) => remote([conversation.scope, "feedback"], () => listFeedback(conversation)).value?.items ?? [];

/**
 * A write replaces both the score and the comment, so each reads the other first.
 * @param {Conversation} conversation
 * @param {string} invocation
 */
async function feedbackNow(conversation, invocation) {
  const { items } = await listFeedback(conversation);
  return items.find(({ invocationId }) => invocationId === invocation);
}

/**
 * @param {Conversation} conversation
 * @param {Feedback} feedback
 */
function put(conversation, { invocationId, score, comment }) {
  return call("PUT", `${conversation.path}/feedback/${segment(invocationId)}`, { score, comment });
}

/**
 * @param {Conversation} conversation
 * @param {string} invocationId
 * @param {Feedback | undefined} given
 */
export function feedbackButtons(conversation, invocationId, given) {
  /**
   * @param {string} label
   * @param {number} score
   */
  const scoreButton = (label, score) => {
    const give = async () => put(conversation, { ...(await feedbackNow(conversation, invocationId)), invocationId, score });
    return actionButton(label, [conversation.scope, "score", invocationId], give, { "aria-pressed": given?.score === score, title: "Give feedback on this turn" });
  };
  const text = given?.comment ?? "";
  return [
    scoreButton("Good", 1),
    scoreButton("Bad", -1),
    given && opener("Comment", draftOf(conversation.scope, "comment", invocationId), () => ({ text, base: text })),
  ];
}

/**
 * @param {Conversation} conversation
 * @param {Feedback} given
 */
export function commentView(conversation, given) {
  const draft = draftOf(conversation.scope, "comment", given.invocationId);
  if (!draft.isOpen) return given.comment && h("div", { class: "comment" }, words(given.comment));
  const save = async () => {
    const comment = draft.get("text").trim();
    const now = (await feedbackNow(conversation, given.invocationId)) ?? given;
    draft.checkUnchanged(now.comment ?? "", comment);
    await put(conversation, { ...now, comment });
  };
  return form(draft, "Save", save, () => [textField("Comment on this turn", draft, "text"), conflict(draft, given.comment ?? "", save)]);
}
