// Starts the console. Data flows one way: model/ owns all that the page knows, views/ draws the whole page
// from it after each change, and an event's handler changes the model and nothing else.
import { render } from "./vendor/preact.js";
import { describe } from "./model/api.js";
import { adoptDrafts, restoreDrafts } from "./model/drafts.js";
import { restoreOutbox } from "./model/outbox.js";
import { arrive, page, readServer, show } from "./model/page.js";
import { scopesOf } from "./model/place.js";
import { dropUnseenRemotes, pollRemotes, reloadRemotes } from "./model/remote.js";
import { settle, settleAll } from "./model/settle.js";
import { listeners, oneAtATime } from "./model/signals.js";
import { identifyTab, knowsOtherTabs } from "./model/tabs.js";
import { applyTheme, frameView } from "./views/frame.js";
import { scrollingLog, watchLogLayout } from "./views/scrolling.js";
import { keepingFocus } from "./widgets/focus.js";
import { ignoreRepeatedPresses } from "./widgets/presses.js";

const POLL_SESSION_MS = 1000;
const POLL_THE_REST_MS = 2500;

/** The open session's progress at the last draw. */
let drawnProgress = "";

function draw() {
  scrollingLog(() => keepingFocus(() => render(frameView(), document.body)));
  dropUnseenRemotes();

  // A turn changes lists, runs and usage too, so do not wait for the next poll.
  const { scope, seq, running } = page.conversation;
  const progress = `${scope} ${seq} ${running}`;
  if (progress !== drawnProgress) pollRemotes();
  drawnProgress = progress;
}

async function refresh() {
  await Promise.all([page.conversation.refresh(), reloadRemotes()]);
}

const pollSession = oneAtATime(async () => {
  const { conversation } = page;
  await conversation.refresh();
  await settle(conversation);
  if (conversation === page.conversation) conversation.follow();
});

async function pollTheRest() {
  pollRemotes();
  await readServer();
  // While the server is away, a tab that was reloaded shows the browser's error page, and only seems closed.
  if (knowsOtherTabs && !page.offline) adoptDrafts(scopesOf(page.conversation.place));
}

/**
 * Polls while the tab is visible, and at once when it becomes so.
 * @param {() => unknown} poll
 * @param {number} ms
 */
function keepPolling(poll, ms) {
  const ifVisible = () => {
    if (!document.hidden) poll();
  };
  setInterval(ifVisible, ms);
  document.addEventListener("visibilitychange", ifVisible);
}

listeners.draw = draw;
listeners.refresh = refresh;
addEventListener("hashchange", arrive);
addEventListener("unhandledrejection", (event) => show({ problem: describe(event.reason) }));

applyTheme();
ignoreRepeatedPresses();
watchLogLayout();
await identifyTab();
restoreDrafts();
restoreOutbox();
arrive();
readServer();
settleAll();
keepPolling(pollSession, POLL_SESSION_MS);
keepPolling(pollTheRest, POLL_THE_REST_MS);
