// Which of the browser's tabs this is, and which others are open. Each holds a Web Lock for as long as it lives.
// A page with neither HTTPS nor a loopback address has no locks, and takes every other tab for closed.
import { newId } from "./api.js";

/** How long the page before a reload may take to let go of its lock. */
const HANDOVER_MS = 500;

export const tab = { id: "" };

/**
 * Takes a lock for good, and reports whether it was to be had.
 * @param {string} name
 * @returns {Promise<boolean>}
 */
function hold(name) {
  if (!navigator.locks) return Promise.resolve(true);
  return new Promise((resolve) => {
    const keep = () => {
      resolve(true);
      return new Promise(() => {});
    };
    navigator.locks.request(name, { signal: AbortSignal.timeout(HANDOVER_MS) }, keep).catch(() => resolve(false));
  });
}

/** Finds this tab's id, which lasts through a reload. A duplicated tab finds it taken, and gets a new one. */
export async function identifyTab() {
  tab.id = sessionStorage.getItem("tab id") ?? newId();
  while (!(await hold(tab.id))) tab.id = newId();
  sessionStorage.setItem("tab id", tab.id);
}

/** Returns the ids of the open tabs. */
export async function openTabs() {
  const locks = await navigator.locks?.query();
  return new Set([tab.id, ...(locks?.held ?? []).map(({ name }) => name ?? "")]);
}

/** Whether this page can tell an open tab from a closed one. */
export const knowsOtherTabs = "locks" in navigator;

/** A tab that was open this recently may only be reloading. */
const RELOAD_MS = 4000;

/** @type {Map<string, number>} When each tab was last seen open. */
const lastSeen = new Map();

/** Returns a test of whether a tab has been closed. */
export async function closedTabs() {
  const open = await openTabs();
  const now = Date.now();
  for (const id of open) lastSeen.set(id, now);
  return (/** @type {string} */ id) => now - (lastSeen.get(id) ?? 0) > RELOAD_MS;
}
