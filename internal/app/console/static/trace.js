import { call, segment } from "./api.js";
import { folded, h, heading, hint, pretty } from "./dom.js";
import { changesOf, messageOf, partsOf, seqOf, textOf, turnsOf } from "./events.js";
import { model } from "./model.js";

/** @param {number} ms */
const duration = (ms) => (ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(2)} s`);

/** @param {Span[]} spans */
function timeline(spans) {
  const end = Math.max(...spans.map(({ start, took }) => start + took));
  const work = spans.filter(({ kind }) => kind !== "request" && kind !== "turn").sort((a, b) => a.start - b.start);
  const totals = [...Map.groupBy(work, ({ kind }) => kind)].map(([kind, own]) => `${kind} ${duration(own.reduce((sum, { took }) => sum + took, 0))}`);
  return [heading("Timeline", duration(end)), hint(totals.join(" · ")), h("div", { className: "card" }, ...work.map(({ kind, name, outcome, start, took }) => {
    const bar = h("div", { className: `bar ${kind}` });
    Object.assign(bar.style, { marginLeft: `${(100 * start) / end}%`, width: `${(100 * took) / end}%` });
    const label = `${kind} ${name}${outcome === "ok" ? "" : ` (${outcome})`}`;
    return h("div", { className: "span" }, h("span", { title: label }, label), h("div", {}, bar), h("span", {}, duration(took)));
  }))];
}

/**
 * @param {ModelRequest} request
 * @param {number} index
 * @param {ModelRequest[]} all
 */
function requestView(request, index, all) {
  const view = folded("card", `Call ${index + 1}: ${request.agent}, ${request.contents.length} messages`, () => [
    h("div", { className: "dim" }, "The instruction, filled, with any recalled memories"), h("pre", {}, request.instruction),
    folded("step", "The whole request", () => [h("pre", {}, pretty(request))]),
  ]);
  view.open = index === all.length - 1;
  return view;
}

/** @param {TurnEvent} event */
function eventView(event) {
  const lines = [
    textOf(event.content),
    ...partsOf(event).map(({ functionCall: made, functionResponse: result }) =>
      (made && `call ${made.name} ${pretty(made.args ?? {})}`) || (result && `result ${result.name} ${pretty(result.response)}`)),
    ...changesOf(event).map(({ op, key, value }) => `${op} ${key} ${value === undefined ? "" : pretty(value)}${key.startsWith("temp:") ? " (not stored)" : ""}`),
    ...Object.entries(event.actions?.artifactDelta ?? {}).map(([name, version]) => `save ${name}, version ${version}`),
    event.errorMessage,
  ];
  return h("div", { className: "card" }, h("div", { className: "dim" }, `#${seqOf(event)} ${event.author}`),
    ...lines.map((line) => line && h("pre", {}, line)), folded("step", "JSON", () => [h("pre", {}, pretty(event))]));
}

export async function tracePanel() {
  const turns = turnsOf(model.events);
  const stored = turns.get(model.traced) ?? [...turns.values()].findLast(messageOf);
  if (!stored) return [heading("Trace"), hint("Send a message, and its turn is traced here.")];
  /** @type {Trace} */
  const { spans, requests, events: live } = await call("GET", `/dev/traces/${segment(stored[0].invocationId)}`);
  const events = stored.map((event) => live?.find(({ id }) => id === event.id) ?? event);
  /** @param {"promptTokenCount" | "candidatesTokenCount"} kind */
  const tokens = (kind) => events.reduce((sum, event) => sum + (event.usageMetadata?.[kind] ?? 0), 0);
  return [
    heading(`“${textOf(messageOf(stored)?.content).slice(0, 80) || "An answer from the client"}”`),
    hint(`${tokens("promptTokenCount")} tokens in · ${tokens("candidatesTokenCount")} out`),
    ...(spans ? timeline(spans) : [hint("Timings and requests are kept only for recent turns that this process ran.")]),
    requests && heading("Sent to the model"), ...(requests ?? []).flatMap(({ body }) => body ?? []).map(requestView),
    heading("Events"), ...events.map(eventView),
  ];
}
