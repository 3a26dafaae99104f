// The bar above the chat: the session's name, and what can be done with the whole of it.
import { call } from "../model/api.js";
import { draftOf } from "../model/drafts.js";
import { titleOf } from "../model/events.js";
import { choice } from "../model/page.js";
import { rename, stateNow } from "../model/session-state.js";
import { button, h, hint, row, words } from "../widgets/elements.js";
import { download } from "../widgets/files.js";
import { conflict, form, lineField, opener, required } from "../widgets/forms.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */
/** @typedef {import("../model/drafts.js").Draft} Draft */

/** @param {Conversation} conversation */
export function titleBarView(conversation) {
  const { scope, title, place, status } = conversation;
  const renaming = draftOf(scope, "rename");
  const saving = draftOf(scope, "case");
  const found = status === "found";
  return h("div", { id: "title-bar" },
    row(h("h2", { class: "grow", dir: "auto" }, title || (found ? place.session : "New session")),
      found && opener("Rename", renaming, () => ({ name: title, base: title }), { class: "quiet" }),
      found && opener("Save as eval case", saving, () => ({ name: caseNameFrom(title || place.session) }), { class: "quiet" })),
    renameForm(conversation, renaming),
    caseForm(conversation, saving),
    savedCaseView(conversation));
}

/**
 * @param {Conversation} conversation
 * @param {Draft} draft
 */
function renameForm(conversation, draft) {
  const save = async () => {
    const name = required(draft, "name", "a name");
    draft.checkUnchanged(titleOf(await stateNow(conversation)), name);
    await rename(conversation, name);
  };
  return form(draft, "Save", save, () => [
    lineField("Session name", draft, "name"),
    conversation.status !== "loading" && conflict(draft, conversation.title, save),
  ]);
}

/**
 * Makes a name that is safe in a file's name and in hearth eval's FILE:CASE.
 * @param {string} text
 */
const caseNameFrom = (text) => (text.match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["case"]).join("_").toLowerCase();

/**
 * @param {Conversation} conversation
 * @param {Draft} draft
 */
function caseForm(conversation, draft) {
  const save = () => saveCase(conversation, caseNameFrom(required(draft, "name", "a name")));
  return form(draft, "Download", save, () => [
    lineField("Case name", draft, "name"),
    hint("The case expects each call and each answer of this conversation. It has the user's words and state, so read it before you commit it."),
  ]);
}

/**
 * @param {Conversation} conversation
 * @param {string} name
 */
async function saveCase(conversation, name) {
  // Only the export has the state that the session began with, and only the current view leaves out what was rewound.
  /** @type {[{initialState?: Values}, Session]} */
  const [{ initialState }, session] = await Promise.all([call("GET", `${conversation.path}/export`), call("GET", `${conversation.path}?view=current`)]);
  /** @type {{set: unknown, notes: string[] | null}} */
  const { set, notes } = await call("POST", "/dev/eval-case", { session: { ...session, id: name }, initialState });
  const file = `${name}.evalset.json`;
  download(file, `${JSON.stringify(set, null, 2)}\n`);
  const lines = [`Run it with: hearth eval ${conversation.place.app} ${file}`, ...(notes ?? []).map((note) => `Note: ${note}.`)];
  choice(conversation.scope, "saved case").set(lines.join("\n"));
}

/** @param {Conversation} conversation */
function savedCaseView(conversation) {
  const report = choice(conversation.scope, "saved case");
  return report.value && h("div", { class: "card", role: "status", "data-return": "message" }, words(report.value), row(button("Close", () => report.set(""))));
}
