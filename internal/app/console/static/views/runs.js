// The Runs tab: the user's runs as they come due and end, and a form that schedules one in this session.
import { call, list, segment, sessionPath, userPath } from "../model/api.js";
import { draftOf } from "../model/drafts.js";
import { withId } from "../model/page.js";
import { userScope } from "../model/place.js";
import { remote } from "../model/remote.js";
import { ensureSession, titleFrom } from "../model/session-state.js";
import { actionButton, badge, h, heading, hint, loaded, moreButton, row, words } from "../widgets/elements.js";
import { form, labelled, lineField, opener, required, textField } from "../widgets/forms.js";
import { placeLink } from "../widgets/links.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */
/** @typedef {import("../model/drafts.js").Draft} Draft */

const TIMINGS = { delay: "After a delay", at: "At a time", cron: "On a schedule", now: "Now" };
const OPEN_STATUSES = ["scheduled", "running", "waiting"];

/** @param {Conversation} conversation */
export function runsView(conversation) {
  const { place } = conversation;
  /** @type {import("../model/remote.js").Remote<Listing<Run>>} */
  const runs = remote([userScope(place), "runs"], (limit) => list(`${userPath(place)}/runs`, "runs", limit));
  const draft = draftOf(conversation.scope, "run");
  const defaults = () => ({ timing: "delay", delay: "10", trigger: "reminder", timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  return [
    heading("Runs", `all of ${place.user}’s, newest first`),
    row(opener("Schedule a run", draft, defaults)),
    scheduleForm(conversation, draft),
    loaded(runs, ({ items }) => [items.map((run) => runView(place, run)), items.length === 0 && hint("None yet. A run is a turn that nobody waits for.")]),
    moreButton(runs),
  ];
}

/** @param {string} time */
const exactly = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/**
 * @param {Place} open
 * @param {Run} run
 */
function runView(open, run) {
  const place = { ...open, session: run.sessionId };
  const cancel = () => call("DELETE", `${sessionPath(place)}/runs/${segment(run.id)}`);
  const isOpen = OPEN_STATUSES.includes(run.status);
  return h("div", { key: run.id, class: "card run", tabIndex: -1 },
    row(badge(run.status),
      h("span", { class: "dim grow" }, exactly(run.runAt)),
      isOpen && actionButton("Cancel run", [run.id, "cancel"], cancel, { class: "quiet" })),
    words(run.preview ?? "An answer to a question"),
    run.trigger && h("div", { class: "dim" }, `Trigger: ${run.trigger}`),
    run.cron && h("div", { class: "dim" }, `Repeats: ${run.cron} (${run.timeZone})`),
    run.last && h("div", { class: "dim" }, `Last time: ${run.last.status}, ${exactly(run.last.runAt)}`),
    outcomeView(run.last ?? run),
    run.continuedBy && h("div", { class: "dim" }, "A later run carried it on."),
    run.sessionId !== open.session && h("div", { class: "dim" }, placeLink({ place }, "Open its session")));
}

/** @param {RunOutcome} outcome */
function outcomeView({ answer, error }) {
  return [answer && h("div", { class: "comment" }, words(answer)), error && h("p", { class: "error" }, error)];
}

/**
 * @param {Conversation} conversation
 * @param {Draft} draft
 */
function scheduleForm(conversation, draft) {
  const timing = draft.get("timing");
  return form(draft, "Schedule", () => schedule(conversation, draft), () => [
    textField("Message of the run", draft, "text", { rows: 2 }),
    labelled("When", h("select", { "aria-label": "When", value: timing, onChange: (event) => draft.set({ timing: event.currentTarget.value }) },
      Object.entries(TIMINGS).map(([value, label]) => h("option", { value }, label)))),
    timing === "delay" && lineField("Seconds", draft, "delay", { type: "number", min: 0, required: true }),
    timing === "at" && lineField("Time, on your clock", draft, "at", { type: "datetime-local", required: true }),
    timing === "cron" && lineField("Cron line", draft, "cron", { placeholder: "0 9 * * MON-FRI", dir: "ltr" }),
    timing === "cron" && lineField("Time zone", draft, "timeZone", { placeholder: "UTC" }),
    lineField("Trigger", draft, "trigger", { placeholder: "None: the message is the user's own" }),
  ]);
}

/** @param {Draft} draft */
function timeOf(draft) {
  switch (draft.get("timing")) {
    case "delay":
      return { delaySeconds: Number(draft.get("delay")) };
    case "at":
      return { runAt: new Date(draft.get("at")).toISOString() };
    case "cron":
      return { cron: required(draft, "cron", "a cron line"), timeZone: draft.get("timeZone").trim() || undefined };
    default:
      return {};
  }
}

/**
 * @param {Conversation} shown
 * @param {Draft} draft
 */
async function schedule(shown, draft) {
  const text = required(draft, "text", "a message");
  const body = { newMessage: { role: "user", parts: [{ text }] }, trigger: draft.get("trigger").trim() || undefined, ...timeOf(draft) };
  const conversation = withId(shown);
  await ensureSession(conversation, titleFrom(text));
  await call("POST", `${conversation.path}/runs`, body, { key: draft.requestKey });
}
