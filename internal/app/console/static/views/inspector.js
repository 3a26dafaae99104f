// The right-hand column, with a tab for each view. Its first row is about the session, and its second about the user or the app.
import { page, show } from "../model/page.js";
import { button, h } from "../widgets/elements.js";
import { focusAfterDraw } from "../widgets/focus.js";
import { approvalsView } from "./approvals.js";
import { artifactsView } from "./artifacts.js";
import { factsView } from "./facts.js";
import { memoryView } from "./memory.js";
import { runsView } from "./runs.js";
import { stateView } from "./state.js";
import { traceView } from "./trace.js";
import { usageView } from "./usage.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */

/** @type {Record<string, (conversation: Conversation) => import("../widgets/elements.js").Child>} */
const PANELS = {
  State: stateView,
  Trace: traceView,
  Artifacts: artifactsView,
  Runs: runsView,
  Memory: memoryView,
  Facts: factsView,
  Approvals: approvalsView,
  Usage: usageView,
};
const TABS = Object.keys(PANELS);

/** @param {Conversation} conversation */
export function inspectorView(conversation) {
  const open = TABS.includes(page.tab) ? page.tab : TABS[0];
  return h("aside", { id: "inspector", "aria-label": "Inspector" },
    h("div", { id: "tabs", role: "tablist", onKeyDown: (event) => moveAmongTabs(event, open) }, TABS.map((tab) =>
      button(tab, () => show({ tab }), { id: `tab-${tab}`, role: "tab", "aria-selected": tab === open, tabIndex: tab === open ? 0 : -1 }))),
    h("div", { key: open, id: "panel", role: "tabpanel", "aria-labelledby": `tab-${open}`, tabIndex: 0 }, PANELS[open](conversation)));
}

/**
 * @param {KeyboardEvent} event
 * @param {string} open
 */
function moveAmongTabs(event, open) {
  const at = TABS.indexOf(open);
  const rowLength = TABS.length / 2;
  const next = { ArrowRight: at + 1, ArrowLeft: at - 1, ArrowDown: at + rowLength, ArrowUp: at - rowLength, Home: 0, End: -1 }[event.key];
  if (next === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  const tab = TABS[(next + TABS.length) % TABS.length];
  show({ tab });
  focusAfterDraw(`tab-${tab}`);
}
