// The Trace tab: what one turn cost, when it did what, and what its models were sent.
import { call, segment } from "../model/api.js";
import { changesOf, isMessage, partsOf, seqOf, textOf, turnsOf } from "../model/events.js";
import { pretty } from "../model/json.js";
import { choice } from "../model/page.js";
import { remote } from "../model/remote.js";
import { code, count, folded, h, heading, hint, json, loaded, memo } from "../widgets/elements.js";

const WITHHELD = {
  temp: "This request was not stored, since the turn had a temp: value that could be in it.",
  size: "This request was not stored, since the turn's requests were too large.",
};

/** @typedef {import("../model/conversation.js").Conversation} Conversation */

/**
 * The turn whose trace the user has asked for. It stays picked until there is a newer one.
 * @param {Conversation} conversation
 */
export const pickedTurn = ({ scope, lastMessage }) => choice(scope, `traced after ${lastMessage?.id}`);

/** @param {Conversation} conversation */
export function traceView(conversation) {
  const { scope, events, lastMessage, seq, running } = conversation;
  const turns = turnsOf(events);
  const picked = pickedTurn(conversation).value;
  const stored = turns.get(picked) ?? turns.get(lastMessage?.invocationId ?? "");
  if (!stored) return [heading("Trace"), hint("Send a message, and its turn is traced here.")];

  const invocation = stored[0].invocationId;
  /** @type {import("../model/remote.js").Remote<Trace>} */
  const trace = remote([scope, "trace", invocation], () => call("GET", `/dev/traces/${segment(invocation)}`), `${seq} ${running}`);
  return h("div", { key: invocation },
    heading(`“${textOf(stored.find(isMessage)?.content).slice(0, 80) || "A message with no text"}”`),
    loaded(trace, (report) => memo([report, events], () => reportView(report, stored))));
}

/**
 * @param {Trace} report
 * @param {TurnEvent[]} stored
 */
function reportView({ spans, requests, spent, events: live }, stored) {
  const events = stored.map((event) => live?.find(({ id }) => id === event.id) ?? event);
  return h("div", null,
    tokensView(spans ? (spent ?? []) : events.flatMap(spentOn)),
    spans ? timelineView(spans) : hint("This turn's trace is not kept. So it has no timings or requests, and its tokens leave out searches and summaries."),
    requests && [heading("Sent to the model"), requests.map(requestView)],
    heading("Events"),
    events.map(eventView));
}

/**
 * @param {TurnEvent} event
 * @returns {Spent[]}
 */
function spentOn({ author, usageMetadata: usage }) {
  if (!usage) return [];
  const input = (usage.promptTokenCount ?? 0) + (usage.toolUsePromptTokenCount ?? 0);
  const output = (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0);
  return [{ agent: author, input, output, estimated: 0 }];
}

/** @param {Spent[]} calls */
function totalOf(calls) {
  /** @param {"input" | "output" | "estimated"} kind */
  const sum = (kind) => calls.reduce((total, one) => total + one[kind], 0);
  const estimate = sum("estimated") > 0 ? ` · about ${sum("estimated").toLocaleString()} unreported` : "";
  return `${count(sum("input"), "token")} in · ${sum("output").toLocaleString()} out${estimate} · ${count(calls.length, "model call")}`;
}

/** @param {Spent[]} calls */
function tokensView(calls) {
  const byAgent = [...Map.groupBy(calls, ({ agent }) => agent)];
  return h("div", null,
    h("p", { class: "tokens", title: "Output includes thinking" }, totalOf(calls)),
    byAgent.length > 1 && byAgent.map(([agent, own]) => h("div", { class: "dim" }, `${agent}: ${totalOf(own)}`)));
}

/** @param {number} ms */
const duration = (ms) => (ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(2)} s`);

/** @param {Span[]} spans */
function timelineView(spans) {
  const end = spans.reduce((latest, { start, took }) => Math.max(latest, start + took), 0);
  const work = spans.filter(({ kind }) => kind !== "turn").sort((a, b) => a.start - b.start);
  const totals = [...Map.groupBy(work, ({ kind }) => kind)].map(([kind, own]) => `${kind} ${duration(own.reduce((sum, { took }) => sum + took, 0))}`);
  return [heading("Timeline", duration(end)), hint(totals.join(" · ")), h("div", { class: "card" }, work.map((span) => spanView(span, end)))];
}

/**
 * @param {Span} span
 * @param {number} end
 */
function spanView({ kind, name, outcome, start, took }, end) {
  const label = outcome === "ok" ? `${kind} ${name}` : `${kind} ${name} (${outcome})`;
  const style = { marginLeft: `${(100 * start) / end}%`, width: `${(100 * took) / end}%` };
  return h("div", { class: "span" },
    h("span", { title: label }, label),
    h("div", null, h("div", { class: `bar ${kind}`, style })),
    h("span", null, duration(took)));
}

/**
 * @param {ModelCall} request
 * @param {number} index
 * @param {ModelCall[]} all
 */
function requestView({ agent, messages, body, withheld }, index, all) {
  const details = () => [
    h("div", { class: "dim" }, "The instruction, filled"),
    code(body?.instruction ?? ""),
    recalledView(body?.contents ?? []),
    folded({ class: "step", summary: "The whole request", body: () => json(body) }),
  ];
  return folded({
    class: "card",
    summary: `Call ${index + 1}: ${agent}, ${count(messages, "message")}`,
    open: index === all.length - 1,
    body: () => (withheld ? hint(WITHHELD[withheld]) : details()),
  });
}

/** @param {Content[]} contents */
function recalledView(contents) {
  const recalled = contents.flatMap((content) => content?.parts ?? []).find((part) => part?.partMetadata?.["hearth/recalled"]);
  return recalled && [h("div", { class: "dim" }, "Recalled memories, sent just before the message"), code(recalled.text ?? "")];
}

/** @param {Part} part */
function toolLine({ functionCall: made, functionResponse: result }) {
  if (made) return `call ${made.name} ${pretty(made.args ?? {})}`;
  return result ? `result ${result.name} ${pretty(result.response ?? {})}` : "";
}

/** @param {{op: string, key: string, value?: unknown}} change */
function changeLine({ op, key, value }) {
  const line = value === undefined ? `${op} ${key}` : `${op} ${key} ${pretty(value)}`;
  return key.startsWith("temp:") ? `${line} (not stored)` : line;
}

/** @param {TurnEvent} event */
function eventView(event) {
  const saves = Object.entries(event.actions?.artifactDelta ?? {}).map(([name, version]) => `save ${name}, version ${version}`);
  const lines = [textOf(event.content), ...partsOf(event).map(toolLine), ...changesOf(event).map(changeLine), ...saves, event.errorMessage];
  return h("div", { key: event.id, class: "card" },
    h("div", { class: "dim" }, `#${seqOf(event)} ${event.author}`),
    lines.map((line) => line && code(line)),
    folded({ class: "step", summary: "JSON", body: () => json(event) }));
}
