// The user's sessions, and the search among them.
import { deleteSession } from "../model/actions.js";
import { list, userPath } from "../model/api.js";
import { draftPreviews } from "../model/drafts.js";
import { textOf, titleOf } from "../model/events.js";
import { allOutgoing } from "../model/outbox.js";
import { choice, go } from "../model/page.js";
import { sessionIn, sessionScope, userScope } from "../model/place.js";
import { remote } from "../model/remote.js";
import { titleFrom } from "../model/session-state.js";
import { actionButton, button, h, hint, loaded, moreButton, when } from "../widgets/elements.js";
import { focusAfterDraw } from "../widgets/focus.js";
import { placeLink } from "../widgets/links.js";

/** @typedef {{id: string, title: string, note: string}} Item */
/** @typedef {import("../model/remote.js").Remote<Listing<Session>>} Sessions */

const MAX_MATCHES = 200;

/** @param {import("../model/conversation.js").Conversation} conversation */
export function sessionsView({ place }) {
  const search = choice(userScope(place), "session search");
  const latest = remote([userScope(place), "sessions"], (limit) => listSessions(place, limit));
  const startNew = () => {
    go({ ...place, session: "" });
    focusAfterDraw("message");
  };
  return h("nav", { id: "sessions", "aria-label": "Sessions", tabIndex: -1 },
    button("New session", startNew),
    h("input", {
      type: "search",
      dir: "auto",
      "aria-label": "Search sessions",
      placeholder: "Search by name or id",
      value: search.value,
      onInput: (event) => search.set(event.currentTarget.value),
    }),
    search.value.trim() ? matchesView(place, search.value, latest) : latestView(place, latest));
}

/**
 * @param {Place} place
 * @param {number} limit
 * @returns {Promise<Listing<Session>>}
 */
const listSessions = (place, limit) => list(`${userPath(place)}/sessions`, "", limit);

/**
 * @param {Place} place
 * @param {Sessions} sessions
 */
function latestView(place, sessions) {
  const items = itemsOf(place, sessions.value?.items ?? []);
  return h("div", null,
    listView(place, items),
    loaded(sessions, () => items.length === 0 && hint("This user has no session in this app yet.")),
    moreButton(sessions));
}

/**
 * The API has no search of sessions, so this reads them all, and again when the latest ones change.
 * @param {Place} place
 * @param {string} query
 * @param {Sessions} latest
 */
function matchesView(place, query, latest) {
  const version = JSON.stringify(latest.value?.items.map(({ id, state }) => [id, titleOf(state)]) ?? []);
  const sessions = remote([userScope(place), "all sessions"], () => listSessions(place, Infinity), version);
  const wanted = simplified(query).split(/\s+/);
  return loaded(sessions, ({ items }) => {
    const matches = itemsOf(place, items).filter(({ id, title }) => wanted.every((word) => simplified(`${title} ${id}`).includes(word)));
    return [
      listView(place, matches.slice(0, MAX_MATCHES)),
      matches.length === 0 && hint("No session matches."),
      matches.length > MAX_MATCHES && hint(`These are the latest ${MAX_MATCHES} of ${matches.length}.`),
    ];
  });
}

/** @param {string} text */
const simplified = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/**
 * Returns the server's sessions, after any that only the browser has something of.
 * @param {Place} place
 * @param {Session[]} sessions
 * @returns {Item[]}
 */
function itemsOf(place, sessions) {
  /** @type {Map<string, string>} */
  const unsent = new Map();
  for (const { scope, text } of draftPreviews()) unsent.set(sessionIn(scope, place), text);
  const notArrived = allOutgoing().filter((message) => !message.invocation);
  for (const message of notArrived.toReversed()) unsent.set(sessionIn(sessionScope(message.place), place), textOf({ parts: message.parts }));
  unsent.delete("");

  const failed = allOutgoing().filter(({ failure }) => failure).map((message) => sessionIn(sessionScope(message.place), place));
  const listed = sessions.map(({ id, state, lastUpdateTime }) => {
    const note = failed.includes(id) ? "A message has failed" : when(lastUpdateTime * 1000);
    return { id, title: titleOf(state) || id, note };
  });
  for (const { id } of sessions) unsent.delete(id);
  const unlisted = [...unsent].map(([id, text]) => ({ id, title: titleFrom(text) || id, note: "Not sent yet" }));
  return [...unlisted, ...listed];
}

/**
 * @param {Place} open
 * @param {Item[]} items
 */
function listView(open, items) {
  return h("ul", null, items.map(({ id, title, note }) => {
    const place = { ...open, session: id };
    const remove = async () => {
      if (confirm(`Delete “${title}”? Its memories stay.`)) await deleteSession(place);
    };
    return h("li", { key: id, class: "row" },
      placeLink({ place, title, current: id === open.session }, h("span", { dir: "auto" }, title), h("span", { class: "dim" }, note)),
      actionButton("×", [sessionScope(place), "delete"], remove, { class: "quiet", "aria-label": `Delete ${title}` }));
  }));
}
