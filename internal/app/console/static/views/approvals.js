// The Approvals tab: the app's queue, as its staff see it.
import { appPath, call, list, segment, sessionPath } from "../model/api.js";
import { draftOf } from "../model/drafts.js";
import { pretty } from "../model/json.js";
import { appScope } from "../model/place.js";
import { remote } from "../model/remote.js";
import { actionButton, badge, code, h, heading, hint, loaded, moreButton, row, when, words } from "../widgets/elements.js";
import { lineField } from "../widgets/forms.js";
import { placeLink } from "../widgets/links.js";

/** @param {import("../model/conversation.js").Conversation} conversation */
export function approvalsView({ place }) {
  /** @type {import("../model/remote.js").Remote<Listing<Approval>>} */
  const queue = remote([appScope(place), "approvals"], (limit) => list(`${appPath(place)}/approvals`, "approvals", limit));
  return [
    heading("Approvals", `all users of ${place.app}, oldest first`),
    loaded(queue, ({ items }) => [items.map((approval) => approvalView(place.app, approval)), items.length === 0 && hint("Nothing is waiting.")]),
    moreButton(queue),
  ];
}

/**
 * @param {string} app
 * @param {Approval} approval
 */
function approvalView(app, approval) {
  const place = { app, user: approval.userId, session: approval.sessionId };
  const key = JSON.stringify([place.user, place.session, approval.id]);
  const draft = draftOf(appScope(place), "reason", key);
  /** @param {boolean} confirmed */
  const answer = async (confirmed) => {
    const body = { confirmed, reason: draft.get("reason").trim() || undefined, answeredBy: "console" };
    await call("POST", `${sessionPath(place)}/approvals/${segment(approval.id)}`, body);
    draft.close();
  };
  return h("div", { key, class: "card approval" },
    row(h("span", { class: "dim grow" }, h("bdi", null, approval.userId), ` · ${when(approval.createTime)}`), badge(`for ${approval.approver === "staff" ? "staff" : "the user"}`)),
    words(approval.hint),
    code(`${approval.tool} ${approval.args === null ? "(the session has its arguments)" : pretty(approval.args ?? {})}`),
    approval.reopened && h("p", { class: "conflict" }, "A rewind has opened this again. The tool may have run already."),
    lineField("Reason, which the user can read", draft, "reason", { placeholder: "Optional" }),
    row(actionButton("Approve", [key, "answer"], () => answer(true), { class: "primary" }),
      actionButton("Decline", [key, "answer"], () => answer(false)),
      h("span", { class: "dim" }, placeLink({ place }, "Open its session"))));
}
