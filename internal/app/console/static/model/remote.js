// Data that a view shows from the server. Each piece is kept under the place that it is of,
// so an answer that comes late cannot show up elsewhere. It is kept fresh while it is on screen, and then dropped.
import { codeOf, describe } from "./api.js";
import { changed, oneAtATime } from "./signals.js";

/** How many items a list starts with. */
const PAGE = 50;

/** @template T */
export class Remote {
  /** @type {T | undefined} */
  value;
  problem = "";
  limit = PAGE;
  onScreen = true;
  /** @type {string | undefined} */
  version;

  /** @param {(limit: number) => Promise<T>} load */
  constructor(load) {
    this.load = load;
  }

  reload = oneAtATime(async () => {
    try {
      this.value = await this.load(this.limit);
      this.problem = "";
    } catch (error) {
      // The page has one banner for a server that is away.
      const coveredByBanner = codeOf(error) === "unreachable" && this.value !== undefined;
      this.problem = coveredByBanner ? "" : describe(error);
    }
    changed();
  });

  showMore() {
    this.limit *= 2;
    this.reload();
  }
}

/** @type {Map<string, Remote<unknown>>} */
const remotes = new Map();

/**
 * Returns a piece of data as far as it is known, and starts to load it if it is new. Call it while drawing.
 * @template T
 * @param {string[]} key
 * @param {(limit: number) => Promise<T>} load
 * @param {string} [version] If given, the data is not polled. It is read again when this changes, and after an action.
 * @returns {Remote<T>}
 */
export function remote(key, load, version) {
  const name = JSON.stringify(key);
  const known = /** @type {Remote<T> | undefined} */ (remotes.get(name));
  const found = known ?? new Remote(load);
  const isDue = !known || known.version !== version;
  found.load = load;
  found.version = version;
  found.onScreen = true;
  remotes.set(name, found);
  if (isDue) found.reload();
  return found;
}

/** Drops the data that the last draw did not ask for. */
export function dropUnseenRemotes() {
  for (const [name, found] of remotes) {
    if (!found.onScreen) remotes.delete(name);
    found.onScreen = false;
  }
}

export const reloadRemotes = () => Promise.all([...remotes.values()].map((found) => found.reload()));

export function pollRemotes() {
  for (const found of remotes.values()) {
    if (found.version === undefined || found.problem) found.reload();
  }
}
