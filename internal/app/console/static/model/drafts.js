// All that has been typed and not yet submitted. No element owns any text, so no redraw can lose it.
// A draft belongs to one scope, such as a session, and shows only there, so it cannot be saved to another.
//
// Each tab has its own drafts. Those of a tab that is closed pass to another.
import { describe, newId } from "./api.js";
import { changed, refresh } from "./signals.js";
import { store, storedUnder, unstore } from "./storage.js";
import { closedTabs, openTabs, tab } from "./tabs.js";

/** @typedef {Record<string, string>} Fields */
/** @typedef {{tab: string, scope: string, kind: string, subject: string, fields: Fields, requestKey: string}} Saved */

const PREFIX = "draft:";

/** @type {Map<string, Draft>} The drafts that are open, by key. */
const open = new Map();

export class Draft {
  /** @type {Fields} */
  #fields = {};
  /** An Idempotency-Key, which stays the same for as long as the fields do. */
  requestKey = "";
  busy = false;
  problem = "";

  /**
   * @param {string} scope
   * @param {string} kind The form, such as "key".
   * @param {string} subject What the form is about, such as the key's name.
   */
  constructor(scope, kind, subject) {
    this.scope = scope;
    this.kind = kind;
    this.subject = subject;
  }

  get key() {
    return JSON.stringify([this.scope, this.kind, this.subject]);
  }

  get isOpen() {
    return open.has(this.key);
  }

  /** @param {string} name */
  get(name) {
    return this.#fields[name] ?? "";
  }

  /**
   * Changes some fields, and opens the draft if it is not open.
   * @param {Fields} fields
   */
  set(fields) {
    this.#fields = { ...this.#fields, ...fields };
    this.requestKey = newId();
    this.#save();
  }

  close() {
    this.#forget();
    this.#fields = {};
    this.problem = "";
  }

  /** @param {string} scope */
  moveTo(scope) {
    this.#forget();
    this.scope = scope;
    this.#save();
  }

  /**
   * Runs the form's work, unless that is under way. The draft closes only if the work succeeds.
   * @param {() => Promise<unknown>} work
   */
  async submit(work) {
    if (this.busy) return;
    this.busy = true;
    this.problem = "";
    changed();
    try {
      await work();
      await refresh();
      this.close();
    } catch (error) {
      this.problem = describe(error);
      changed();
      await refresh();
    }
    this.busy = false;
    changed();
  }

  /**
   * Fails unless the subject still is as it was when the form opened, or already is as the form would make it.
   * @param {string} now
   * @param {string} wanted
   */
  checkUnchanged(now, wanted) {
    if (now !== this.get("base") && now !== wanted) throw new Error("It was not saved, since that would replace a value you had not seen.");
  }

  #save() {
    open.set(this.key, this);
    const { scope, kind, subject, requestKey } = this;
    store(PREFIX + tab.id + this.key, { tab: tab.id, scope, kind, subject, requestKey, fields: this.#fields });
  }

  #forget() {
    open.delete(this.key);
    unstore(PREFIX + tab.id + this.key);
  }

  /**
   * Makes a stored draft this tab's own. If the same form is in use here, it is left for later.
   * @param {Saved} saved
   */
  static adopt(saved) {
    const draft = new Draft(saved.scope, saved.kind, saved.subject);
    if (draft.isOpen) return;
    draft.#fields = saved.fields;
    draft.requestKey = saved.requestKey;
    unstore(PREFIX + saved.tab + draft.key);
    draft.#save();
  }
}

/**
 * Returns the open draft of a form, or else an empty one.
 * @param {string} scope
 * @param {string} kind
 * @param {string} subject
 */
export function draftOf(scope, kind, subject = "") {
  const empty = new Draft(scope, kind, subject);
  return open.get(empty.key) ?? empty;
}

/**
 * @param {string} scope
 * @param {string} [kind] By default, every kind.
 */
export const draftsIn = (scope, kind) => [...open.values()].filter((draft) => draft.scope === scope && (!kind || draft.kind === kind));

/** Takes up the drafts that this tab had before a reload. */
export function restoreDrafts() {
  /** @type {Saved[]} */
  const own = storedUnder(PREFIX + tab.id);
  own.forEach(Draft.adopt);
}

/** @type {Saved[]} The drafts of closed tabs, as of the last look. */
let leftBehind = [];

/** Returns the scope and the gist of each draft that this tab has or could take up. */
export function draftPreviews() {
  const own = [...open.values()].map((draft) => ({ scope: draft.scope, text: draft.get("text") || draft.get("name") }));
  return [...leftBehind.map(({ scope, fields }) => ({ scope, text: fields.text ?? fields.name ?? "" })), ...own];
}

/**
 * Takes up what closed tabs have left in the scopes that are on screen. Elsewhere the user would not find it.
 * @param {string[]} scopes
 */
export async function adoptDrafts(scopes) {
  const isClosed = await closedTabs();
  /** @type {Saved[]} */
  const all = storedUnder(PREFIX);
  const left = all.filter((saved) => isClosed(saved.tab));
  leftBehind = left.filter(({ scope }) => !scopes.includes(scope));
  for (const scope of scopes) {
    const here = left.filter((saved) => saved.scope === scope);
    here.filter((saved) => !isPartOfMessage(saved)).forEach(Draft.adopt);
    // A message's text and files go together, and never into another message.
    const writer = here.find(isPartOfMessage)?.tab;
    const boxIsEmpty = !draftsIn(scope).some(isPartOfMessage);
    if (boxIsEmpty) here.filter((saved) => isPartOfMessage(saved) && saved.tab === writer).forEach(Draft.adopt);
  }
}

/**
 * Drops the drafts that this tab and the closed ones have in a scope, and returns what they were.
 * @param {string} scope
 * @returns {Promise<{kind: string, subject: string}[]>}
 */
export async function dropDrafts(scope) {
  const stillOpen = await openTabs();
  /** @type {Saved[]} */
  const all = storedUnder(PREFIX);
  const left = all.filter((saved) => saved.scope === scope && !stillOpen.has(saved.tab));
  for (const saved of left) unstore(PREFIX + saved.tab + new Draft(scope, saved.kind, saved.subject).key);
  leftBehind = leftBehind.filter((saved) => saved.scope !== scope);
  const own = draftsIn(scope);
  for (const draft of own) draft.close();
  return [...own, ...left];
}

/** @param {{kind: string}} draft */
const isPartOfMessage = ({ kind }) => kind === "message" || kind === "file";
