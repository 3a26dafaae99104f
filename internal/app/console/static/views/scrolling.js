// Keeps the reader's place in the chat's log across draws.
import { outgoingIn } from "../model/outbox.js";
import { page } from "../model/page.js";

/** How near to the end of the log the reader must be for it to follow what is added. */
const NEAR_END_PX = 80;

/** What the log showed when it was last visible. A narrow window hides it, and the browser then forgets its scrolling. */
const seen = { scope: "", firstEvent: "", written: 0, linked: page.linked, top: 0, height: 0, nearEnd: true };

function visibleLog() {
  const log = document.getElementById("log");
  return log?.checkVisibility() ? log : null;
}

/** @param {() => void} draw */
export function scrollingLog(draw) {
  const before = visibleLog();
  if (before) {
    seen.top = before.scrollTop;
    seen.height = before.scrollHeight;
    seen.nearEnd = before.scrollHeight - before.scrollTop - before.clientHeight < NEAR_END_PX;
  }
  draw();
  const log = visibleLog();
  if (!log) return;

  const { conversation } = page;
  const firstEvent = conversation.events[0]?.id ?? "";
  const written = outgoingIn(conversation).at(-1)?.written ?? 0;
  const isNews = conversation.scope !== seen.scope || written > seen.written;
  const hasGrown = log.scrollHeight !== seen.height;
  if (isNews || (seen.nearEnd && (hasGrown || !before))) {
    log.scrollTop = log.scrollHeight;
  } else if (firstEvent !== seen.firstEvent) {
    log.scrollTop = seen.top + log.scrollHeight - seen.height; // Earlier events have been put in front.
  } else if (!before) {
    log.scrollTop = seen.top;
  }
  Object.assign(seen, { scope: conversation.scope, firstEvent, written });
  revealLinked(log);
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
}
