// All that has been typed and not yet submitted. No element owns any text, so no redraw can lose it.
// A draft belongs to one scope, such as a session, and shows only there, so it cannot be saved to another.
//
// Each is stored twice. This tab's copy is for a reload, whatever other tabs type. The shared one is for a tab that is closed.
import { describe, newId } from "./api.js";
import { changed, refresh } from "./signals.js";
import { isUnsaved, onStoredElsewhere, store, stored, storedUnder } from "./storage.js";

/** @typedef {Record<string, string>} Fields */
/** @typedef {{scope: string, kind: string, subject: string, fields: Fields, requestKey: string}} Saved */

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
    return PREFIX + JSON.stringify([this.scope, this.kind, this.subject]);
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
    if (!this.isOpen) this.set({});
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
    const text = JSON.stringify({ scope, kind, subject, requestKey, fields: this.#fields });
    store(sessionStorage, this.key, text);
    store(localStorage, this.key, text);
  }

  #forget() {
    const own = stored(sessionStorage, this.key);
    const anotherTabHasTypedSince = own !== null && own !== stored(localStorage, this.key) && !isUnsaved(this.key);
    if (!anotherTabHasTypedSince) store(localStorage, this.key, null);
    store(sessionStorage, this.key, null);
    open.delete(this.key);
  }

  /** @param {Saved} saved */
  static restore({ scope, kind, subject, fields, requestKey }) {
    const draft = new Draft(scope, kind, subject);
    draft.#fields = fields;
    draft.requestKey = requestKey;
    open.set(draft.key, draft);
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

export const allDrafts = () => [...open.values()];

/**
 * @param {string} scope
 * @param {string} [kind] By default, every kind.
 */
export const draftsIn = (scope, kind) => allDrafts().filter((draft) => draft.scope === scope && (!kind || draft.kind === kind));

export function restoreDrafts() {
  for (const storage of [localStorage, sessionStorage]) {
    /** @type {Saved[]} */
    const saved = storedUnder(storage, PREFIX);
    saved.forEach(Draft.restore);
  }
  // A draft that this tab only inherited goes when the tab that typed it submits it.
  onStoredElsewhere(PREFIX, (key, value) => {
    const inherited = stored(sessionStorage, key) === null;
    if (value === null && inherited) open.delete(key);
  });
}
