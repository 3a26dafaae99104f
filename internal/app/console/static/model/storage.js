// The browser's storage, for what has been typed and the server does not have yet.
import { changed } from "./signals.js";

const PREFIX = "hearth:";

/** @type {Set<string>} The keys whose latest value did not fit in localStorage. */
const unsaved = new Set();

/** @param {string} key */
export const isUnsaved = (key) => unsaved.has(key);

/** Reports whether a reload would lose something. */
export const storageIsFull = () => unsaved.size > 0;

/**
 * @param {Storage} storage
 * @param {string} key
 * @param {string | null} text null removes the key.
 */
export function store(storage, key, text) {
  const isShared = storage === localStorage;
  if (isShared) unsaved.delete(key);
  try {
    if (text === null) storage.removeItem(PREFIX + key);
    else storage.setItem(PREFIX + key, text);
  } catch {
    if (isShared) unsaved.add(key);
    else storage.removeItem(PREFIX + key); // This tab's old copy would hide a newer shared one.
  }
  changed();
}

/**
 * @param {Storage} storage
 * @param {string} key
 */
export const stored = (storage, key) => storage.getItem(PREFIX + key);

/**
 * Returns the values of the keys that start with a prefix.
 * @template T
 * @param {Storage} storage
 * @param {string} prefix
 * @returns {T[]}
 */
export function storedUnder(storage, prefix) {
  const keys = Object.keys(storage).filter((key) => key.startsWith(PREFIX + prefix));
  return keys.map((key) => JSON.parse(storage.getItem(key) ?? ""));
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
