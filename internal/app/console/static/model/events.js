// What the views read from a session's events.

export const CONFIRMATION = "adk_request_confirmation";

/** The state key under which ADK's own UI keeps a session's title. */
export const METADATA = "__session_metadata__";

/** @param {TurnEvent | undefined} event */
export const partsOf = (event) => event?.content?.parts ?? [];

/** @param {TurnEvent | undefined} event */
export const filesOf = (event) => partsOf(event).filter((part) => part.inlineData || part.fileData);

/** @param {Content | undefined} content */
export const textOf = (content) => (content?.parts ?? []).map((part) => (part.thought ? "" : (part.text ?? ""))).join("");

/** @param {TurnEvent | undefined} event */
export const seqOf = (event) => event?.customMetadata?.seq ?? 0;

/**
 * Returns the name of the system that sent a message, or "" if the user did.
 * @param {TurnEvent} event
 */
export function triggerOf(event) {
  const trigger = event.customMetadata?.trigger;
  return typeof trigger === "string" ? trigger : "";
}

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

/** @param {TurnEvent} event */
export const isMessage = (event) => event.author === "user" && Boolean(event.content);

/** @param {TurnEvent} event */
export const isRewind = (event) => Boolean(event.actions?.rewindBeforeInvocationId);

/** @param {TurnEvent} event */
export function isRename(event) {
  const setsTitle = Object.hasOwn(event.actions?.stateDelta ?? {}, METADATA);
  return setsTitle && !event.content && !isRewind(event) && changesOf(event).length === 0;
}

/**
 * Reports whether an event ends a turn that a repeat of its request could resume.
 * @param {TurnEvent} event
 */
export const isFailure = (event) => ["MODEL_ERROR", "AGENT_ERROR", "MODEL_REJECTED"].includes(event.errorCode ?? "");

/**
 * Reports whether a turn that stops at an event has come to an end, as far as the log can tell.
 * @param {TurnEvent} event
 */
export function endsTurn(event) {
  if (event.errorCode || event.actions?.skipSummarization || event.longRunningToolIds?.length) return true;
  const usesTool = partsOf(event).some((part) => part.functionCall || part.functionResponse);
  return !isMessage(event) && !usesTool;
}

/**
 * The ids of the calls that have their answer. An approval counts once the call that it guards has a
 * result, or while its turn still runs. After a failure before that, the server takes it again.
 * A question that the server has closed, as in a fork, counts at once.
 * @param {TurnEvent[]} events
 * @param {boolean} running
 */
export function answeredCalls(events, running) {
  /** @type {Set<string | undefined>} */
  const answered = new Set();
  /** @type {Map<string | undefined, string | undefined>} the id of the call that each question guards */
  const guarded = new Map();
  /** @type {Map<string | undefined, string | undefined>} the answered question of each call that has no result since */
  const awaited = new Map();
  const lastTurn = events.findLast(isMessage)?.invocationId;
  for (const event of events) {
    for (const { functionCall: call, functionResponse: result } of partsOf(event)) {
      if (call?.name === CONFIRMATION) {
        const args = /** @type {{originalFunctionCall?: {id?: string}} | undefined} */ (call.args);
        guarded.set(call.id, args?.originalFunctionCall?.id);
      }
      if (!result) continue;
      const underWay = running && event.invocationId === lastTurn;
      if (result.name === CONFIRMATION && isMessage(event) && !underWay) {
        awaited.set(guarded.get(result.id), result.id);
        continue;
      }
      answered.add(result.id);
      if (awaited.has(result.id)) answered.add(awaited.get(result.id));
    }
  }
  return answered;
}
