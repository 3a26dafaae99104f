// The Memory tab: what the agent can recall of the user, and the button that saves a session there.
import { isUnderWay } from "../model/actions.js";
import { call, list, segment, userPath } from "../model/api.js";
import { draftOf } from "../model/drafts.js";
import { textOf } from "../model/events.js";
import { choice } from "../model/page.js";
import { userScope } from "../model/place.js";
import { remote } from "../model/remote.js";
import { refresh } from "../model/signals.js";
import { actionButton, badge, count, h, heading, hint, loaded, moreButton, row, when, words } from "../widgets/elements.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */

/** @param {Conversation} conversation */
export function memoryView(conversation) {
  const { place } = conversation;
  const query = choice(userScope(place), "memory query").value;
  return [
    heading("Long-term memory", `${place.user} in ${place.app}`),
    hint("A session is saved when it is ended, or has been idle for a while. It can still be continued."),
    conversation.status === "found" && endView(conversation),
    searchForm(place),
    query ? matchesView(conversation, query) : allView(conversation),
  ];
}

/**
 * What came of ending a session. That says nothing of later messages, so it is kept under the last one.
 * @param {Conversation} conversation
 */
const outcomeOf = (conversation) => choice(conversation.scope, `ended after ${conversation.events.findLast((event) => event.content)?.id}`);

/** @param {Conversation} conversation */
function endView(conversation) {
  const name = [conversation.scope, "end"];
  return h("div", null,
    row(actionButton("End this session", name, () => end(conversation))),
    h("p", { class: "dim", role: "status" }, isUnderWay(name) ? "Saving…" : outcomeOf(conversation).value));
}

/**
 * @param {Place} place
 * @param {number} limit
 * @param {string} filter
 * @returns {Promise<Listing<Memory>>}
 */
export const listMemories = (place, limit, filter = "") => list(`${userPath(place)}/memory?${filter}`, "memories", limit);

/** @param {Conversation} conversation */
async function end(conversation) {
  const outcome = outcomeOf(conversation);
  outcome.set("");
  const before = await listMemories(conversation.place, Infinity);
  /** @type {{memory: string}} */
  const { memory: status } = await call("POST", `${conversation.path}/end`);
  choice(userScope(conversation.place), "memory query").set("");
  if (status === "queued") return outcome.set("Sent to Pub/Sub. Its memories show here when the worker has saved them.");
  if (status !== "saved") return outcome.set("It could not be saved now. The sweep will try again.");

  // The server says "saved" even if there was nothing to save, so look at what has come of it.
  const known = new Set(before.items.map(({ id }) => id));
  const after = await listMemories(conversation.place, Infinity);
  const added = after.items.filter(({ id }) => !known.has(id)).length;
  outcome.set(added > 0 ? `Saved ${count(added, "new memory", "new memories")}.` : "Nothing was added. The session has nothing new to remember.");
}

/** @param {Place} place */
function searchForm(place) {
  const typed = choice(userScope(place), "memory search");
  const query = choice(userScope(place), "memory query");
  /** @param {SubmitEvent} event */
  const onSubmit = (event) => {
    event.preventDefault();
    const asked = typed.value.trim().toWellFormed();
    if (asked === query.value) refresh();
    query.set(asked);
  };
  /** @param {string} text */
  const type = (text) => {
    typed.set(text);
    if (text === "") query.set("");
  };
  return h("form", { class: "row", onSubmit },
    h("input", {
      type: "search",
      class: "grow",
      dir: "auto",
      "aria-label": "Search memories",
      placeholder: "Search, as the agent would",
      value: typed.value,
      onInput: (event) => type(event.currentTarget.value),
    }),
    h("button", null, "Search"));
}

/** @param {Conversation} conversation */
function allView(conversation) {
  const memories = remote([userScope(conversation.place), "memories"], (limit) => listMemories(conversation.place, limit));
  return loaded(memories, ({ items }) => [
    items.map((memory) => entryView(conversation, memory, false)),
    items.length === 0 && hint("Nothing is remembered yet."),
    moreButton(memories),
  ]);
}

/**
 * A search is not polled, since each may call an embedding model.
 * @param {Conversation} conversation
 * @param {string} query
 */
function matchesView(conversation, query) {
  const { place } = conversation;
  /** @type {import("../model/remote.js").Remote<{memories: Memory[]}>} */
  const matches = remote([userScope(place), "memory search", query], () => call("GET", `${userPath(place)}/memory?${new URLSearchParams({ query })}`), "");
  return loaded(matches, ({ memories }) => [
    memories.map((memory) => entryView(conversation, memory, true)),
    memories.length === 0 && hint("Nothing matches."),
  ]);
}

/**
 * @param {Conversation} conversation
 * @param {Memory} memory
 * @param {boolean} scored
 */
function entryView(conversation, memory, scored) {
  const isFact = memory.kind === "fact";
  return h("div", { key: memory.id, class: "card" },
    row(isFact && badge("fact"),
      h("span", { class: "dim grow" }, isFact ? when(memory.timestamp) : `${memory.author} · ${when(memory.timestamp)}`),
      scored && badge(`score ${(memory.score ?? 0).toFixed(2)}`),
      forgetButton(conversation, memory)),
    words(textOf(memory.content)));
}

/**
 * @param {Conversation} conversation
 * @param {Memory} memory
 */
export function forgetButton(conversation, { id }) {
  const { place } = conversation;
  const forget = async () => {
    await call("DELETE", `${userPath(place)}/memory/${segment(id)}`);
    outcomeOf(conversation).set("");
    draftOf(userScope(place), "fact", id).close();
  };
  return actionButton("Forget", [userScope(place), "forget", id], forget, { class: "quiet" });
}
