// The Facts tab: what is known of the user, where each fact came from, and what it replaced.
import { call, segment, userPath } from "../model/api.js";
import { draftOf, draftsIn } from "../model/drafts.js";
import { textOf } from "../model/events.js";
import { userScope } from "../model/place.js";
import { remote } from "../model/remote.js";
import { badge, h, heading, hint, loaded, moreButton, row, when, words } from "../widgets/elements.js";
import { conflict, form, opener, required, textField } from "../widgets/forms.js";
import { placeLink } from "../widgets/links.js";
import { forgetButton, listMemories } from "./memory.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */
/** @typedef {import("../model/drafts.js").Draft} Draft */

/**
 * @param {Place} place
 * @param {number} limit
 */
const listFacts = (place, limit) => listMemories(place, limit, "kind=fact&history=true");

/** @param {Conversation} conversation */
export function factsView(conversation) {
  const { place } = conversation;
  // A fact and the one that it replaced can be far apart in the list, so read more of it at a time.
  const facts = remote([userScope(place), "facts"], (limit) => listFacts(place, 10 * limit));
  const adding = draftOf(userScope(place), "new fact");
  return [
    heading("Facts", `${place.user} in ${place.app}`),
    row(opener("Add a fact", adding, () => ({}))),
    addForm(place, adding),
    loaded(facts, ({ items }) => listView(conversation, items)),
    moreButton(facts),
  ];
}

/**
 * @param {Conversation} conversation
 * @param {Memory[]} facts
 */
function listView(conversation, facts) {
  const { place } = conversation;
  const holding = facts.filter((fact) => !fact.validUntil);
  const past = facts.filter((fact) => fact.validUntil).sort((a, b) => Date.parse(b.validUntil ?? "") - Date.parse(a.validUntil ?? ""));
  const stranded = draftsIn(userScope(place), "fact").filter(({ subject }) => !holding.some(({ id }) => id === subject));
  return [
    stranded.map((draft) => h("div", { key: draft.subject, class: "card" }, strandedForm(place, draft))),
    holding.map((fact) => factView(conversation, fact)),
    holding.length === 0 && hint("No fact holds yet. Add one, or start hearth dev with --memory-model and end a session."),
    past.length > 0 && heading("History", "facts that no longer hold"),
    past.map((fact) => pastFactView(conversation, fact, facts.find(({ id }) => id === fact.replacedBy))),
  ];
}

/**
 * @param {Conversation} conversation
 * @param {Memory} fact
 */
function factView(conversation, fact) {
  const { place } = conversation;
  const text = textOf(fact.content);
  const correcting = draftOf(userScope(place), "fact", fact.id);
  return h("div", { key: fact.id, class: "card fact" },
    row(h("span", { class: "dim grow" }, when(fact.timestamp)),
      fact.profile && badge("profile"),
      opener("Correct", correcting, () => ({ text, base: text }), { class: "quiet" }),
      forgetButton(conversation, fact)),
    correcting.isOpen ? correctForm(place, correcting, text) : words(text),
    sourcesView(place, fact));
}

/**
 * @param {Conversation} conversation
 * @param {Memory} fact
 * @param {Memory | undefined} successor
 */
function pastFactView(conversation, fact, successor) {
  return h("div", { key: fact.id, class: "card fact past" },
    row(h("span", { class: "dim grow" }, `${when(fact.timestamp)} to ${when(fact.validUntil ?? "")}`), forgetButton(conversation, fact)),
    words(textOf(fact.content)),
    successor && h("div", { class: "dim" }, "Replaced by: ", h("bdi", null, textOf(successor.content))),
    sourcesView(conversation.place, fact));
}

/**
 * @param {Place} place
 * @param {Memory} fact
 */
function sourcesView(place, { sources = [] }) {
  if (sources.length === 0) return h("div", { class: "dim" }, "It cites no message.");
  return h("div", { class: "dim sources" }, sources.map(({ sessionId, eventId }, i) =>
    placeLink({ place: { ...place, session: sessionId }, event: eventId }, sources.length > 1 ? `Source message ${i + 1}` : "Source message")));
}

/**
 * @param {Place} place
 * @param {Draft} draft
 */
function addFact(place, draft) {
  return call("POST", `${userPath(place)}/memory`, { text: required(draft, "text", "a fact"), profile: draft.get("profile") === "yes" });
}

/**
 * @param {Place} place
 * @param {Draft} draft
 */
function addForm(place, draft) {
  return form(draft, "Add", () => addFact(place, draft), () => [
    textField("New fact", draft, "text", { placeholder: "Is allergic to peanuts." }),
    h("label", { class: "row" },
      h("input", { type: "checkbox", checked: draft.get("profile") === "yes", onChange: (event) => draft.set({ profile: event.currentTarget.checked ? "yes" : "" }) }),
      "In the profile, which every turn recalls"),
  ]);
}

/**
 * @param {Place} place
 * @param {Draft} draft
 * @param {string} shown
 */
function correctForm(place, draft, shown) {
  const save = async () => {
    const text = required(draft, "text", "a fact");
    const { items } = await listFacts(place, Infinity);
    draft.checkUnchanged(textOf(items.find(({ id }) => id === draft.subject)?.content), text);
    await call("PUT", `${userPath(place)}/memory/${segment(draft.subject)}`, { text });
  };
  return form(draft, "Save", save, () => [textField("Corrected fact", draft, "text"), conflict(draft, shown, save)]);
}

/**
 * @param {Place} place
 * @param {Draft} draft The correction of a fact that has been replaced or forgotten meanwhile.
 */
function strandedForm(place, draft) {
  return form(draft, "Add as a new fact", () => addFact(place, draft), () => [
    hint("The fact that you were correcting no longer holds."),
    textField("Corrected fact", draft, "text"),
  ]);
}
