// What the views read from a session's events.

export const CONFIRMATION = "adk_request_confirmation";

/** The state key under which ADK's own UI keeps a session's title. */
export const METADATA = "__session_metadata__";

/** @param {TurnEvent | undefined} event */
export const partsOf = (event) => event?.content?.parts ?? [];

/** @param {Content | undefined} content */
export const textOf = (content) => (content?.parts ?? []).map((part) => (part.thought ? "" : (part.text ?? ""))).join("");

/** @param {TurnEvent | undefined} event */
export const seqOf = (event) => event?.customMetadata?.seq ?? 0;

/** @param {Values} state */
export function titleOf(state) {
  const title = /** @type {{displayName?: unknown} | undefined} */ (state[METADATA])?.displayName;
  return typeof title === "string" ? title : "";
}

/**
 * Returns an event's changes to state.
 * @param {TurnEvent} event
 */
export function changesOf(event) {
  const ops = event.customMetadata?.stateOps ?? [];
  const sets = Object.entries(event.actions?.stateDelta ?? {}).filter(([key]) => key !== METADATA && !ops.some((op) => op.key === key));
  return [...sets.map(([key, value]) => ({ op: "set", key, value })), ...ops];
}

/**
 * Groups events by invocation, in order.
 * @param {TurnEvent[]} events
 */
export const turnsOf = (events) => Map.groupBy(events, (event) => event.invocationId);

/** @param {TurnEvent[]} turn */
export const messageOf = (turn) => turn.find((event) => event.author === "user" && event.content);
