// What the page shows, and all that changes it.
import { call, Failure, segment, stream } from "./api.js";
import { changesOf, METADATA, seqOf, textOf, titleOf } from "./events.js";

const PAGE = 200;

/** What is shown of the open session. */
const blank = () => ({
  /** @type {TurnEvent[]} */ events: [],
  /** @type {Values} */ state: {},
  /** @type {Values} */ temp: {},
  /** @type {TurnEvent | null} The log's last event, which may be a rewind. */ last: null,
  /** @type {{author: string, text: string} | null} */ draft: null,
  /** @type {Part[] | null} A message that is sent, and not yet read back. */ sending: null,
  /** @type {{text: string, retry?: () => void} | null} */ failure: null,
  running: false,
  shown: PAGE,
  traced: "",
});

export const model = {
  /** @type {Info} */ info: { scripted: false, setup: [], suggestions: {}, problem: "" },
  /** @type {string[]} */ apps: [],
  /** @type {Session[]} */ sessions: [],
  listed: 50,
  app: "",
  user: "user",
  session: "",
  tab: "State",
  view: "chat",
  problem: "",
  ...blank(),
};

/** @typedef {"frame" | "sessions" | "chat" | "panel"} Topic */

const topics = new EventTarget();

/**
 * @param {Topic} topic
 * @param {() => unknown} draw
 */
export const on = (topic, draw) => topics.addEventListener(topic, draw);

/** @param {Topic[]} changed */
export const redraw = (...changed) => changed.forEach((topic) => topics.dispatchEvent(new Event(topic)));

export const userPath = () => `/apps/${segment(model.app)}/users/${segment(model.user)}`;
export const sessionPath = (id = model.session) => `${userPath()}/sessions/${segment(id)}`;

/** Ends when another session is opened, so that a late answer changes nothing. */
let visit = new AbortController();

export async function listSessions() {
  const path = userPath();
  /** @type {Session[]} */
  const sessions = await call("GET", `${path}/sessions?pageSize=${model.listed}`);
  if (path === userPath()) model.sessions = sessions;
  redraw("sessions");
}

let reads = 0;

export async function readSession() {
  const [{ signal }, read] = [visit, ++reads];
  /** @type {[Session, Session]} */
  const [current, tail] = await Promise.all([
    call("GET", `${sessionPath()}?view=current&recent=${model.shown}`),
    call("GET", `${sessionPath()}?recent=1`),
  ]);
  if (signal.aborted || read !== reads) return;
  const newer = model.events.filter((event) => seqOf(event) > seqOf(tail.events[0]) && model.running);
  const events = [...current.events, ...newer.filter((event) => seqOf(event) > seqOf(current.events.at(-1)))];
  Object.assign(model, { events, state: current.state, last: tail.events[0] ?? null, sending: null });
  redraw("chat", "panel");
}

/** @param {Partial<Pick<typeof model, "app" | "user" | "session">>} place */
function moveTo(place) {
  Object.assign(model, place);
  history.replaceState(null, "", `#${new URLSearchParams({ app: model.app, user: model.user, session: model.session })}`);
}

/** @param {Partial<Pick<typeof model, "app" | "user" | "session">>} place */
export async function open(place) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  Object.assign(model, blank(), { view: "chat", problem: "" });
  moveTo({ session: "", ...place });
  redraw("frame", "sessions", "chat", "panel");
  await Promise.all([listSessions(), model.session && readSession()]);
  if (!model.session || signal.aborted) return;
  // If no turn is running, the stream ends before this fires.
  const timer = setTimeout(() => signal.aborted || setRunning(true), 300);
  await follow(stream("GET", `${sessionPath()}/stream?after=${seqOf(model.last ?? undefined)}`, undefined, { signal }), () => clearTimeout(timer));
}

/** @param {boolean} running */
function setRunning(running) {
  Object.assign(model, { running, draft: null });
  redraw("chat", "panel");
}

/**
 * @param {AsyncGenerator<TurnEvent>} events
 * @param {(error?: unknown) => void} ended
 */
async function follow(events, ended) {
  const { signal } = visit;
  try {
    for await (const event of events) take(event);
    ended();
  } catch (error) {
    ended(error);
    if (signal.aborted) return;
    model.failure ??= { text: describe(error) };
  }
  if (signal.aborted) return;
  await Promise.all([readSession(), listSessions()]).catch((/** @type {unknown} */ error) => {
    if (!signal.aborted) model.failure ??= { text: describe(error) };
  });
  if (!signal.aborted) setRunning(false);
}

/** @param {TurnEvent} event */
function take(event) {
  const { sending: parts } = model;
  // The stream leaves out the user's own message, so this stands for it until the session is read again.
  if (parts) model.events.push({ id: "", invocationId: event.invocationId, author: "user", content: { parts } });
  model.sending = null;
  if (event.partial) {
    const before = model.draft?.author === event.author ? model.draft.text : "";
    model.draft = { author: event.author, text: before + textOf(event.content) };
    return redraw("chat");
  }
  model.draft = null;
  if (!model.events.some(({ id }) => id === event.id)) model.events.push(event);
  const changes = changesOf(event);
  for (const { key, value } of changes) if (key.startsWith("temp:")) model.temp[key] = value;
  redraw("chat");
  if (changes.length > 0) readSession().catch(() => {}); // The read at the turn's end reports a failure.
}

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));

async function ensureSession() {
  if (model.session) return;
  /** @type {Session} */
  const created = await call("POST", `${userPath()}/sessions`, {});
  moveTo({ session: created.id });
}

/**
 * Runs a turn. Trying again repeats its key, and so resumes it.
 * @param {Part[]} parts
 * @param {string} key
 */
export async function say(parts, key = crypto.getRandomValues(new Uint32Array(4)).join("-")) {
  const title = textOf({ parts }).slice(0, 60).toWellFormed();
  const stateDelta = title && !titleOf(model.state) ? { [METADATA]: { displayName: title } } : undefined;
  const attempt = async () => {
    const { signal } = visit;
    Object.assign(model, { failure: null, temp: {}, traced: "" });
    setRunning(true);
    async function* run() {
      await ensureSession();
      const body = { appName: model.app, userId: model.user, sessionId: model.session, newMessage: { role: "user", parts }, streaming: true, stateDelta };
      yield* stream("POST", "/run_sse", body, { signal, headers: { "Idempotency-Key": key } });
    }
    await follow(run(), (error) => {
      if (!error || signal.aborted) return;
      const hopeless = error instanceof Failure && ["invalid_input", "too_large"].includes(error.code);
      model.failure = { text: describe(error), retry: hopeless ? undefined : attempt };
    });
  };
  model.sending = parts;
  await attempt();
}

export const stop = () => call("POST", `${sessionPath()}/cancel`);

/** @param {string} invocation */
export async function rewind(invocation) {
  await call("POST", `${sessionPath()}/rewind?recent=0`, { beforeInvocationId: invocation });
  Object.assign(model, { failure: null, temp: {}, traced: "" });
  await Promise.all([readSession(), listSessions()]);
}

/** @param {string} invocation */
export async function fork(invocation) {
  /** @type {Session} */
  const { id } = await call("POST", `${sessionPath()}/fork`, { beforeInvocationId: invocation });
  await call("PATCH", `${sessionPath(id)}?recent=0`, { stateDelta: { [METADATA]: { displayName: `Fork of ${titleOf(model.state) || model.session}` } } });
  await open({ session: id });
}

/** @param {{stateDelta: Values} | {stateOps: {op: string, key: string}[]}} change */
export async function patch(change) {
  await ensureSession();
  await call("PATCH", `${sessionPath()}?recent=0`, change);
  await Promise.all([readSession(), listSessions()]);
}

/** @param {string} id */
export async function remove(id) {
  await call("DELETE", sessionPath(id));
  await (id === model.session ? open({}) : listSessions());
}
