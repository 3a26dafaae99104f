// The State tab: the keys of each scope, and forms that change them.
import { draftOf, draftsIn } from "../model/drafts.js";
import { changesOf, METADATA } from "../model/events.js";
import { parseTyped, pretty } from "../model/json.js";
import { withId } from "../model/page.js";
import { ensureSession, patch, stateNow } from "../model/session-state.js";
import { actionButton, badge, code, h, heading, hint, row } from "../widgets/elements.js";
import { conflict, form, lineField, opener, required, textField } from "../widgets/forms.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */
/** @typedef {import("../model/drafts.js").Draft} Draft */

/** @param {string} key */
const prefixOf = (key) => key.match(/^(user|app|temp):/)?.[0] ?? "";

/**
 * Returns a key's value as JSON, or "" if there is no such key.
 * @param {Values} state
 * @param {string} key
 */
const textAt = (state, key) => (Object.hasOwn(state, key) ? pretty(state[key]) : "");

/** @param {Conversation} conversation */
export function stateView(conversation) {
  if (conversation.status === "loading") return hint("Loading…");
  const adding = draftOf(conversation.scope, "new key");
  return [
    scopeView(conversation, "", "Session", "this conversation"),
    scopeView(conversation, "user:", "User", `all of ${conversation.place.user}’s sessions`),
    scopeView(conversation, "app:", "App", "every user"),
    tempView(conversation),
    row(opener("Add a key", adding, () => ({}))),
    keyForm(conversation, adding),
  ];
}

/**
 * The keys that the last turn changed, or the rewind that came after it.
 * @param {Conversation} conversation
 */
function changedKeys({ events, rewind, lastMessage }) {
  const latest = rewind ? [rewind] : events.filter((event) => event.invocationId === lastMessage?.invocationId);
  return new Set(latest.flatMap(changesOf).map(({ key }) => key));
}

/**
 * @param {Conversation} conversation
 * @param {string} prefix
 * @param {string} title
 * @param {string} note
 */
function scopeView(conversation, prefix, title, note) {
  const { state, scope, status } = conversation;
  const changed = changedKeys(conversation);
  // A key that is being edited stays in view, even if it has been deleted meanwhile.
  const edited = draftsIn(scope, "key").map((draft) => draft.subject);
  const keys = [...new Set([...Object.keys(state), ...edited])].filter((key) => prefixOf(key) === prefix && key !== METADATA);
  const deleted = [...changed].filter((key) => prefixOf(key) === prefix && !Object.hasOwn(state, key));
  return h("section", null,
    heading(title, note),
    keys.map((key) => keyView(conversation, key, changed.has(key))),
    deleted.length > 0 && hint(`Just deleted: ${deleted.join(", ")}`),
    keys.length === 0 && hint(status === "found" ? "Nothing." : "Shown once the session starts."));
}

/** @param {Conversation} conversation */
function tempView({ temp, lastMessage, running }) {
  const values = temp.invocation === lastMessage?.invocationId ? Object.entries(temp.values) : [];
  return h("section", null,
    heading("Temporary", running || values.length === 0 ? "one turn" : "gone since the last turn ended"),
    values.map(([key, value]) => h("div", { key, class: "card temp" }, h("code", null, key), row(code(pretty(value ?? null)), badge("not stored")))),
    values.length === 0 && hint("Nothing that this tab has seen."));
}

/**
 * @param {Conversation} conversation
 * @param {string} key
 * @param {boolean} changed
 */
function keyView(conversation, key, changed) {
  const shown = textAt(conversation.state, key);
  const editing = draftOf(conversation.scope, "key", key);
  return h("div", { key, class: changed ? "card changed" : "card" },
    row(h("code", { class: "grow" }, key),
      opener("Edit", editing, () => ({ value: shown, base: shown }), { class: "quiet", "aria-label": `Edit ${key}` }),
      !editing.isOpen && actionButton("Delete", [conversation.scope, "delete", key], () => deleteKey(conversation, key, shown),
        { class: "quiet", "aria-label": `Delete ${key}` })),
    editing.isOpen ? keyForm(conversation, editing) : row(code(shown), changed && badge("changed")));
}

/**
 * @param {Conversation} conversation
 * @param {string} key
 * @param {string} shown
 */
async function deleteKey(conversation, key, shown) {
  const now = textAt(await stateNow(conversation), key);
  if (now === "") return;
  if (now !== shown) throw new Error(`${key} has just changed, so it was not deleted. Look at its new value first.`);
  await patch(conversation, { stateOps: [{ op: "delete", key }] });
}

/**
 * @param {Conversation} conversation
 * @param {Draft} draft
 */
function keyForm(conversation, draft) {
  const isNew = draft.kind === "new key";
  const key = isNew ? draft.get("key").trim() : draft.subject;
  const save = () => saveKey(conversation, draft, isNew ? required(draft, "key", "a key") : key);
  return form(draft, "Save", save, () => [
    isNew && lineField("Key", draft, "key", { placeholder: "key, user:key or app:key" }),
    textField("Value", draft, "value", { class: "mono", dir: "ltr", spellcheck: false, placeholder: '"text", 42 or {"any": "JSON"}' }),
    conflict(draft, textAt(conversation.state, key), save),
  ]);
}

/**
 * @param {Conversation} shown
 * @param {Draft} draft
 * @param {string} key
 */
async function saveKey(shown, draft, key) {
  if (prefixOf(key) === "temp:") throw new Error("A temp: key lasts one turn and is never stored. Choose another scope.");
  if (key === METADATA) throw new Error("That key holds the session's name. Use Rename.");
  const value = parseTyped(draft.get("value"));
  const conversation = withId(shown);
  await ensureSession(conversation);
  // The API has no conditional write, so look just before writing.
  draft.checkUnchanged(textAt(await stateNow(conversation), key), pretty(value));
  await patch(conversation, { stateDelta: { [key]: value } });
}
