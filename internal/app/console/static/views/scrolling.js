// Keeps the reader's place in the chat's log across draws.
import { outgoingIn } from "../model/outbox.js";
import { page } from "../model/page.js";
import { changed } from "../model/signals.js";

/** How near to the end of the log the reader must be for it to follow what is added. */
const NEAR_END_PX = 80;

/** The log as it was when last visible. A narrow window hides it, and the browser then forgets its scrolling. */
const seen = { scope: "", firstEvent: "", rewind: "", written: 0, linked: page.linked, top: 0, height: 0, windowHeight: 0 };

/** Whether the reader is at the end. Only their own scrolling changes that, and not a picture that loads. */
let following = true;

function visibleLog() {
  const log = document.getElementById("log");
  return log?.checkVisibility() ? log : null;
}

/** @param {HTMLElement} log */
const distanceToEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight;

/** @param {HTMLElement} log */
const isNearEnd = (log) => distanceToEnd(log) < NEAR_END_PX;

/** Watches for what changes the log's size between draws. */
export function watchLogLayout() {
  document.addEventListener("load", changed, { capture: true });
  addEventListener("resize", changed);
  // Somebody who opens a tool's result wants to read it from its top. It is drawn by the next frame.
  document.addEventListener("toggle", ({ target }) => {
    const log = visibleLog();
    if (!(target instanceof Node) || !log?.contains(target)) return;
    following = false;
    requestAnimationFrame(() => (following = isNearEnd(log)));
  }, { capture: true });
}

/** @param {() => void} draw */
export function scrollingLog(draw) {
  const before = visibleLog();
  if (before && before.scrollTop !== seen.top) {
    // A trackpad moves in small steps, so any step up lets go of the end.
    const movedUp = before.scrollTop < seen.top;
    following = movedUp ? distanceToEnd(before) < 2 : isNearEnd(before);
    seen.top = before.scrollTop;
  }
  draw();
  const log = visibleLog();
  if (!log) return;

  const { scope, events } = page.conversation;
  const firstEvent = events[0]?.id ?? "";
  const rewind = page.conversation.rewind?.id ?? "";
  const written = outgoingIn(page.conversation).at(-1)?.written ?? 0;
  const isNews = scope !== seen.scope || written > seen.written || (rewind !== "" && rewind !== seen.rewind);
  const isResized = log.scrollHeight !== seen.height || log.clientHeight !== seen.windowHeight;
  const hasEarlierInFront = firstEvent !== seen.firstEvent && events.some(({ id }) => id === seen.firstEvent);
  if (isNews) following = true;
  if (following && (isNews || isResized || !before)) {
    log.scrollTop = log.scrollHeight;
  } else if (hasEarlierInFront) {
    log.scrollTop = seen.top + log.scrollHeight - seen.height;
  } else if (!before) {
    log.scrollTop = seen.top;
  }
  revealLinked(log);
  Object.assign(seen, { scope, firstEvent, rewind, written, top: log.scrollTop, height: log.scrollHeight, windowHeight: log.clientHeight });
}

/**
 * Goes to the event that a link has led to, once.
 * @param {HTMLElement} log
 */
function revealLinked(log) {
  const { linked } = page;
  const target = log.querySelector(".linked");
  if (!(target instanceof HTMLElement) || linked.searching || linked === seen.linked) return;
  target.scrollIntoView({ block: "center" });
  target.focus({ preventScroll: true });
  seen.linked = linked;
  following = isNearEnd(log);
}
