// Where the page is, and what it knows of the server.
import { call, codeOf, describe, newId } from "./api.js";
import { conversationAt } from "./conversation.js";
import { adoptDrafts, draftsIn } from "./drafts.js";
import { linkTo, readURL, scopesOf } from "./place.js";
import { changed, oneAtATime } from "./signals.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

export const page = {
  /** @type {Info | undefined} */
  info: undefined,
  /** @type {string[]} */
  apps: [],
  /** Why the server could not be asked, if it could not. */
  offline: "",
  /** Why the last action failed. */
  problem: "",
  /** The open session. Only this file changes it. */
  conversation: conversationAt(readURL().place),
  /** The event that a link has led to, and whether it is still being looked for. */
  linked: { event: "", searching: false },
  tab: sessionStorage.getItem("tab") ?? "State",
  /** The one column that a narrow window shows. */
  view: "chat",
};

/** @param {Partial<Pick<typeof page, "problem" | "tab" | "view">>} change */
export function show(change) {
  Object.assign(page, change);
  sessionStorage.setItem("tab", page.tab);
  changed();
}

/** Reads the server's apps and set-up. It never fails. */
export const readServer = oneAtATime(async () => {
  try {
    /** @type {[Info, string[]]} */
    const [info, apps] = await Promise.all([call("GET", "/dev/info"), call("GET", "/list-apps")]);
    page.info = info;
    page.apps = apps;
    page.offline = "";
    if (!page.conversation.place.app) arrive();
  } catch (error) {
    page.offline = codeOf(error) === "unreachable" ? "The server does not answer. Is hearth dev still running?" : describe(error);
  }
  changed();
});

/** Opens the place that the URL names. */
export function arrive() {
  const { place, event } = readURL();
  if (!place.app) {
    place.app = page.apps.includes("research") ? "research" : (page.apps[0] ?? "");
    history.replaceState(null, "", linkTo(place));
  }
  page.conversation.leave();
  page.conversation = conversationAt(place);
  page.linked = { event, searching: event !== "" };
  show({ view: "chat", problem: "" });
  load(page.conversation, page.linked);
}

/**
 * @param {Conversation} conversation
 * @param {typeof page.linked} linked
 */
async function load(conversation, linked) {
  await Promise.all([conversation.refresh(), adoptDrafts(scopesOf(conversation.place))]);
  // A message that is linked to, or is being edited, may lie further back than is shown at first.
  const edited = draftsIn(conversation.scope, "edit").map((draft) => draft.get("event"));
  for (const event of [linked.event, ...edited].filter(Boolean)) await conversation.showEvent(event);
  linked.searching = false;
  changed();
  if (conversation === page.conversation) conversation.follow();
}

/**
 * Opens a place, as a new entry of the browser's history.
 * @param {Place} place
 * @param {string} event
 */
export function go(place, event = "") {
  const link = linkTo(place, event);
  if (link !== location.hash) history.pushState(null, "", link);
  arrive();
}

/**
 * Gives a new session its id, at once, so that what is sent to it has one place to go whatever is opened next.
 * ensureSession creates it on the server. What has been typed for it moves along.
 * @param {Conversation} conversation
 */
export function withId(conversation) {
  if (conversation.place.session) return conversation;
  const named = conversationAt({ ...conversation.place, session: newId() });
  named.status = "missing";
  for (const draft of draftsIn(conversation.scope)) draft.moveTo(named.scope);
  if (page.conversation === conversation) {
    page.conversation = named;
    history.replaceState(null, "", linkTo(named.place));
  }
  changed();
  return named;
}

/** @type {Map<string, string>} */
const choices = new Map();

/**
 * Returns a setting of a view, such as a search, which lasts until the page is reloaded.
 * @param {string} scope
 * @param {string} name
 */
export function choice(scope, name) {
  const key = `${scope} ${name}`;
  return {
    value: choices.get(key) ?? "",
    /** @param {string} value */
    set(value) {
      choices.set(key, value);
      changed();
    },
  };
}
