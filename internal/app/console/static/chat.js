import { button, byId, fill, folded, h, hint, markdown, picture, pretty } from "./dom.js";
import { answeredCalls, changesOf, CONFIRMATION, messageOf, partsOf, textOf, triggerOf, turnsOf } from "./events.js";
import { fork, model, on, readSession, redraw, rewind, say } from "./model.js";

const log = byId("log", HTMLElement);

/** @param {string} text */
const notice = (text) => h("p", { className: "notice" }, text);

/**
 * @param {string} label
 * @param {unknown} value
 */
const step = (label, value) => folded("step", `${label} ${JSON.stringify(value ?? {})}`, () => [h("pre", {}, pretty(value ?? {}))]);

/** @param {Part} part */
const file = (part) => picture(part) ?? h("div", { className: "dim" }, `File: ${part.inlineData?.displayName ?? part.inlineData?.mimeType ?? part.fileData?.fileUri}`);

/**
 * @param {Part[]} parts
 * @param {string} trigger The system that sent the message, if the user did not.
 */
function userBubble(parts, trigger = "") {
  const label = trigger !== "" && h("div", { className: "author" }, `${trigger} (trigger)`);
  return h("div", { className: trigger ? "said user trigger" : "said user" }, label, ...parts.map((part) => {
    const { text, functionResponse: result } = part;
    if (result?.name === CONFIRMATION) return result.response.confirmed === false ? "Declined" : "Approved";
    return result ? `${result.name}: ${pretty(result.response)}` : (text ?? file(part));
  }));
}

/**
 * @param {string} author
 * @param {import("./dom.js").Child[]} children
 */
const reply = (author, ...children) => h("div", { className: "said" }, h("div", { className: "author" }, author), ...children);

/** @param {TurnEvent} event */
function sources(event) {
  const links = (event.groundingMetadata?.groundingChunks ?? []).flatMap(({ web }) =>
    web?.uri?.match(/^https?:/) ? [" ", h("a", { href: web.uri, target: "_blank", rel: "noreferrer" }, web.title || web.uri)] : []);
  return links.length > 0 && h("div", { className: "dim" }, "Sources:", ...links);
}

/**
 * @param {NonNullable<Part["functionCall"]>} question
 * @param {Set<string | undefined>} answered
 */
function approval({ id, args }, answered) {
  const { originalFunctionCall: call, toolConfirmation: asked } = /** @type {{originalFunctionCall?: Part["functionCall"], toolConfirmation?: {hint?: string}}} */ (args ?? {});
  /** @param {boolean} confirmed */
  const answer = (confirmed) => () => model.running || say([{ functionResponse: { id, name: CONFIRMATION, response: { confirmed } } }]);
  return h("div", { className: "card approval" }, asked?.hint, h("pre", {}, `${call?.name} ${pretty(call?.args ?? {})}`),
    !answered.has(id) && h("div", { className: "row" }, button("Approve", answer(true), { className: "primary" }), button("Decline", answer(false), { className: "" })));
}

/**
 * @param {TurnEvent} event
 * @param {Set<string | undefined>} answered
 */
function eventView(event, answered) {
  const { author, actions } = event;
  if (author === "user" && event.content) return userBubble(partsOf(event), triggerOf(event));
  if (actions?.compaction) return folded("step", "Earlier history was summarised", () => [h("pre", {}, textOf(actions.compaction?.compactedContent))]);
  const [text, files] = [textOf(event.content), partsOf(event).filter((part) => part.inlineData || part.fileData)];
  const changed = [...changesOf(event).map(({ key }) => key), ...Object.keys(actions?.artifactDelta ?? {})];
  return h("div", { className: /@\d+-\d+(\.|$)/.test(event.branch ?? "") ? "nested" : "" },
    Boolean(text || files.length) && reply(author, markdown(text), ...files.map(file), sources(event)),
    ...partsOf(event).map(({ functionCall: call, functionResponse: result }) => {
      if (call) return call.name === CONFIRMATION ? approval(call, answered) : step(`call ${call.name}`, call.args);
      return result && result.name !== CONFIRMATION && !Object.keys(actions?.requestedToolConfirmations ?? {}).length && step(`result ${result.name}`, result.response);
    }),
    author === "user" && changed.length > 0 && notice(`Changed from outside: ${changed.join(", ")}`),
    event.errorCode && (event.errorCode.endsWith("_ERROR") ? step("The turn failed:", event.errorMessage) : notice(event.errorMessage || event.errorCode)));
}

/**
 * @param {HTMLElement} view
 * @param {TurnEvent} message
 */
function edit(view, message) {
  const box = h("textarea", { value: textOf(message.content), rows: 3, ariaLabel: "Edited message" });
  const resend = async () => {
    if (!box.value.trim()) return box.focus();
    await rewind(message.invocationId);
    await say([{ text: box.value }, ...partsOf(message).filter((part) => !part.text)]);
  };
  /** @type {HTMLElement} */
  const form = h("div", { className: "card" }, box,
    h("div", { className: "row" }, button("Rewind and send", resend, { className: "primary" }), button("Cancel", () => form.remove(), { className: "" })));
  view.append(form);
  box.focus();
}

/**
 * @param {string} id
 * @param {TurnEvent[]} events
 * @param {Set<string | undefined>} answered
 */
function turnView(id, events, answered) {
  const message = messageOf(events);
  const view = h("section", { className: "turn" }, ...events.map((event) => eventView(event, answered)));
  const trace = () => {
    Object.assign(model, { traced: id, tab: "Trace", view: "inspector" });
    redraw("frame", "panel");
  };
  if (message) {
    view.append(h("div", { className: "actions" }, button("Trace", trace),
      !triggerOf(message) && textOf(message.content) && button("Edit", () => edit(view, message), { title: "Change this message and send it again" }),
      button("Rewind", () => rewind(id), { title: "Go back to before this turn" }),
      button("Fork", () => fork(id), { title: "Start a new session from before this turn" })));
  }
  return view;
}

function welcome() {
  return h("div", { className: "welcome" }, h("h2", {}, `Talk to ${model.app}`),
    h("p", {}, "Send a message, and see what the agent keeps: its state, what the model was sent, its files and its memories."),
    model.info.scripted && hint("A scripted model answers. It is not a language model, and knows little beyond the suggestions below. " +
      "For Gemini, put GOOGLE_API_KEY=… in .env and start hearth dev again."));
}

function showEarlier() {
  model.shown *= 2;
  return readSession();
}

/** @type {Map<string, HTMLElement>} A turn is drawn again only if it has changed. */
let drawn = new Map();
const [top, turns, bottom] = [h("div"), h("div"), h("div")];
log.append(top, turns, bottom);

function drawTurns() {
  const answered = answeredCalls(model.events, model.running);
  const before = drawn;
  drawn = new Map([...turnsOf(model.events)].map(([id, events]) => {
    const open = events.flatMap(partsOf).filter(({ functionCall: call }) => call && !answered.has(call.id)).length;
    const key = [model.session, id, events.length, open].join();
    return [key, before.get(key) ?? turnView(id, events, answered)];
  }));
  for (const [key, view] of before) if (!drawn.has(key)) view.remove();
  [...drawn.values()].forEach((view, i) => turns.children[i] === view || turns.insertBefore(view, turns.children[i] ?? null));
}

on("chat", () => {
  const { events, sending, draft, failure, last, running } = model;
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 80 || Boolean(sending) || drawn.size === 0;
  fill(top, events.length >= model.shown && h("p", { className: "notice" }, button("Show earlier events", showEarlier)),
    events.length === 0 && !sending && !last && welcome());
  drawTurns();
  fill(bottom, sending && userBubble(sending), draft && reply(draft.author, markdown(draft.text)), running && !draft && hint("Working…"),
    failure && h("p", { className: "error" }, failure.text, failure.retry && button("Try again", failure.retry, { className: "" })),
    !running && last?.actions?.rewindBeforeInvocationId && h("p", { className: "notice" },
      "Rewound. user: and app: state stay as they were. ", button("Undo", () => rewind(last.invocationId), { className: "" })));
  log.ariaBusy = String(running);
  if (following) log.scrollTop = log.scrollHeight;
});
