// The browser's storage, for what has been typed and the server does not have yet. All tabs share it.
import { changed } from "./signals.js";

const PREFIX = "hearth:";

/** @type {Set<string>} The keys whose latest value did not fit. */
const unsaved = new Set();

/** Reports whether a reload would lose something. */
export const storageIsFull = () => unsaved.size > 0;

/**
 * @param {string} key
 * @param {object} value
 */
export function store(key, value) {
  try {
    localStorage.setItem(PREFIX + key, JSON.stringify(value));
    unsaved.delete(key);
  } catch {
    unsaved.add(key);
  }
  changed();
}

/** @param {string} key */
export function unstore(key) {
  localStorage.removeItem(PREFIX + key);
  unsaved.delete(key);
  changed();
}

/**
 * Returns the values of the keys that start with a prefix.
 * @template T
 * @param {string} prefix
 * @returns {T[]}
 */
export function storedUnder(prefix) {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX + prefix));
  return keys.flatMap((key) => JSON.parse(localStorage.getItem(key) ?? "[]"));
}

/**
 * Calls back when another tab changes a key that starts with a prefix. The value is null if it removed the key.
 * @template T
 * @param {string} prefix
 * @param {(key: string, value: T | null) => void} listener
 */
export function onStoredElsewhere(prefix, listener) {
  addEventListener("storage", ({ key, newValue }) => {
    if (!key?.startsWith(PREFIX + prefix)) return;
    listener(key.slice(PREFIX.length), JSON.parse(newValue ?? "null"));
    changed();
  });
}
