// One event, as the chat shows it.
import { changesOf, CONFIRMATION, filesOf, isMessage, partsOf, textOf, triggerOf } from "../model/events.js";
import { pretty } from "../model/json.js";
import { code, folded, h, json, notice, words } from "../widgets/elements.js";
import { fileView, outsideLink } from "../widgets/files.js";
import { markdown } from "../widgets/markdown.js";

/** @typedef {import("../widgets/elements.js").Child} Child */

/**
 * @param {Part[]} parts
 * @param {string} trigger The system that sent the message, if the user did not.
 * @param {Child[]} more
 */
export function userBubble(parts, trigger, ...more) {
  return h("div", { class: trigger ? "said user trigger" : "said user" },
    trigger && h("div", { class: "author" }, `${trigger} (trigger)`),
    parts.map(userPart),
    ...more);
}

/** @param {Part} part */
function userPart(part) {
  const { text, functionResponse: result } = part;
  if (result?.name === CONFIRMATION) return words(result.response.confirmed === false ? "Declined" : "Approved");
  if (result) return words(`${result.name}: ${pretty(result.response)}`);
  return text === undefined ? fileView(part) : words(text);
}

/**
 * @param {string} author
 * @param {Child[]} children
 */
export const replyBubble = (author, ...children) => h("div", { class: "said" }, h("div", { class: "author" }, author), ...children);

/**
 * Draws all of an event but its requests for approval, which depend on what came later.
 * @param {TurnEvent} event
 */
export function eventView(event) {
  if (isMessage(event)) return userBubble(partsOf(event), triggerOf(event));
  const summary = event.actions?.compaction?.compactedContent;
  if (summary) return folded({ class: "step", summary: "Earlier history was summarised", body: () => code(textOf(summary)) });

  const text = textOf(event.content);
  const files = filesOf(event);
  const inAgentTool = /@\d+-\d+(\.|$)/.test(event.branch ?? "");
  return h("div", { class: inAgentTool ? "nested" : undefined },
    (text !== "" || files.length > 0) && replyBubble(event.author, markdown(text), files.map(fileView), sourcesView(event)),
    partsOf(event).map((part) => toolStep(event, part)),
    event.author === "user" && outsideChange(event),
    endingView(event));
}

/**
 * @param {string} label
 * @param {unknown} value
 */
const step = (label, value = {}) => folded({ class: "step", summary: `${label} ${JSON.stringify(value)}`, body: () => json(value) });

/**
 * @param {TurnEvent} event
 * @param {Part} part
 */
function toolStep(event, { functionCall: call, functionResponse: result }) {
  if (call && call.name !== CONFIRMATION) return step(`call ${call.name}`, call.args);
  if (!result) return null;
  if (result.name === CONFIRMATION) return "error" in result.response && notice("The request for approval was closed.");
  const onlyWaits = Object.hasOwn(event.actions?.requestedToolConfirmations ?? {}, result.id ?? "");
  return !onlyWaits && step(`result ${result.name}`, result.response);
}

/** @param {TurnEvent} event */
function sourcesView(event) {
  const pages = (event.groundingMetadata?.groundingChunks ?? []).flatMap(({ web }) => (web?.uri ? [{ uri: web.uri, title: web.title }] : []));
  return pages.length > 0 && h("div", { class: "dim" }, "Sources:", pages.map(({ uri, title }) => [" ", outsideLink(uri, title || uri)]));
}

/** @param {TurnEvent} event */
function outsideChange(event) {
  const names = [...changesOf(event).map(({ key }) => key), ...Object.keys(event.actions?.artifactDelta ?? {})];
  return names.length > 0 && notice(`Changed from outside: ${names.join(", ")}`);
}

/** @param {TurnEvent} event */
function endingView({ errorCode, errorMessage }) {
  if (!errorCode) return null;
  return errorCode.endsWith("_ERROR") ? step("The turn failed:", errorMessage ?? errorCode) : notice(errorMessage || errorCode);
}
