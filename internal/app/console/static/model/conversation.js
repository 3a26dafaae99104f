// What the server has of one session, kept in step with it whoever writes. It is the only copy on the page.
import { call, codeOf, describe, sessionPath, stream } from "./api.js";
import { changesOf, isMessage, isRename, isRewind, seqOf, textOf, titleOf } from "./events.js";
import { sessionScope } from "./place.js";
import { changed, oneAtATime } from "./signals.js";

/** How many events are shown at first. */
const PAGE = 200;

/** How much of the log's end is searched for a rewind that can be undone. */
const TAIL = 4;

/** A stream that is still open this long after a read has come back is following a turn. */
const RUNNING_AFTER_MS = 300;

export class Conversation {
  /** @type {"loading" | "found" | "missing"} */
  status = "loading";
  /** @type {TurnEvent[]} The latest events that no rewind has undone. */
  events = [];
  hasEarlier = false;
  /** @type {Values} */
  state = {};
  /** The sequence number of the log's last event. */
  seq = 0;
  /** When the last read that succeeded began. */
  readAt = 0;
  /** @type {TurnEvent | undefined} The rewind that the log ends with, if it does. */
  rewind;
  problem = "";

  /** @type {{author: string, text: string, seq: number}[]} Replies that are not read back yet. seq is Infinity until one is stored. */
  streamed = [];
  /** The temp: values that this tab saw in a turn. */
  temp = { invocation: "", values: /** @type {Values} */ ({}) };
  /** A name that came from a first message. If that message goes, the next one replaces the name. */
  automaticTitle = "";
  /** Whether this tab has a request for a turn under way. */
  sending = false;
  /** Whether a turn runs that this tab did not ask for. */
  runsElsewhere = false;

  #updateTime = 0;
  /** The id of the event at seq. */
  #lastId = "";
  #limit = PAGE;
  #mustReadAll = true;
  /** @type {AbortController | null} */
  #follower = null;
  /** The seq at which no turn was running. */
  #idleAt = -1;

  /** @param {Place} place Its session is empty for one that has not been started. */
  constructor(place) {
    this.place = place;
    this.scope = sessionScope(place);
    if (!place.session) this.status = "missing";
  }

  get path() {
    return sessionPath(this.place);
  }

  get title() {
    return titleOf(this.state);
  }

  get running() {
    return this.sending || this.runsElsewhere;
  }

  /** Whether it is known that no turn runs. */
  get idle() {
    return !this.sending && (this.status === "missing" || this.#idleAt === this.seq);
  }

  get lastMessage() {
    return this.events.findLast(isMessage);
  }

  /** Reads what is new. It never fails. */
  refresh = oneAtATime(async () => {
    if (!this.place.session) return;
    const began = Date.now();
    try {
      await this.#read().catch((/** @type {unknown} */ error) => this.#noteIfMissing(error));
      this.readAt = began;
      this.problem = "";
    } catch (error) {
      // The page has one banner for a server that is away.
      this.problem = codeOf(error) === "unreachable" ? "" : describe(error);
    }
    this.streamed = this.streamed.filter((reply) => reply.seq > this.seq);
    changed();
  });

  async #read() {
    if (this.#mustReadAll) return this.#readAll();
    /** @type {Session} */
    const look = await call("GET", `${this.path}?after=${this.seq}`);
    if (look.events.length === 0 && look.lastUpdateTime === this.#updateTime) {
      this.state = look.state; // Other sessions change user: and app: keys.
      return;
    }
    if (this.seq === 0) return this.#readAll();

    // Read the last known event again, to be sure that the session was not deleted and made anew.
    /** @type {Session} */
    const { events: [known, ...news], state, lastUpdateTime } = await call("GET", `${this.path}?after=${this.seq - 1}`);
    if (known?.id !== this.#lastId || news.some(isRewind)) return this.#readAll();
    this.events = [...this.events, ...news];
    this.state = state;
    this.#noteEnd(news.at(-1) ?? known, lastUpdateTime);
    if (!news.every(isRename)) this.rewind = undefined;
  }

  /**
   * @param {TurnEvent | undefined} last
   * @param {number} updateTime
   */
  #noteEnd(last, updateTime) {
    this.seq = seqOf(last);
    this.#lastId = last?.id ?? "";
    this.#updateTime = updateTime;
  }

  async #readAll() {
    const limit = this.#limit;
    /** @type {Session} */
    const tail = await call("GET", `${this.path}?recent=${TAIL}`);
    /** @type {Session} */
    const current = await call("GET", `${this.path}?view=current&recent=${limit}`);
    // Leave whatever came between the two requests to the next read.
    this.#noteEnd(tail.events.at(-1), tail.lastUpdateTime);
    this.events = current.events.filter((event) => seqOf(event) <= this.seq && !isRewind(event));
    this.hasEarlier = current.events.length >= limit;
    this.state = tail.state;
    this.status = "found";
    const last = tail.events.findLast((event) => !isRename(event));
    this.rewind = last && isRewind(last) ? last : undefined;
    this.#mustReadAll = limit !== this.#limit;
    this.#idleAt = -1;
  }

  /** @param {unknown} error */
  #noteIfMissing(error) {
    if (codeOf(error) !== "session_not_found") throw error;
    this.status = "missing";
    this.events = [];
    this.streamed = [];
    this.hasEarlier = false;
    this.state = {};
    this.seq = 0;
    this.rewind = undefined;
    this.#mustReadAll = true;
  }

  showEarlier() {
    this.#limit = 2 * Math.max(this.#limit, this.events.length);
    this.#mustReadAll = true;
    return this.refresh();
  }

  /**
   * Reads back until an event is shown, or there is no more to read.
   * @param {string} id
   */
  async showEvent(id) {
    let shown = 0;
    while (this.hasEarlier && this.events.length > shown && !this.events.some((event) => event.id === id)) {
      shown = this.events.length;
      await this.showEarlier();
    }
  }

  /**
   * Takes an event from the stream of this tab's own turn.
   * @param {TurnEvent} event
   */
  take(event) {
    const writing = this.streamed.find((reply) => reply.author === event.author && reply.seq === Infinity);
    if (event.partial && writing) {
      writing.text += textOf(event.content);
    } else if (event.partial) {
      this.streamed.push({ author: event.author, text: textOf(event.content), seq: Infinity });
      this.refresh();
    } else {
      if (writing) writing.seq = seqOf(event);
      this.#takeTemp(event);
      this.refresh();
    }
    changed();
  }

  /** @param {TurnEvent} event */
  #takeTemp(event) {
    if (this.temp.invocation !== event.invocationId) this.temp = { invocation: event.invocationId, values: {} };
    for (const { op, key, value } of changesOf(event).filter((change) => change.key.startsWith("temp:"))) {
      if (op === "delete") delete this.temp.values[key];
      else this.temp.values[key] = value;
    }
  }

  /** Follows the turn that may be running, if the log has grown since none was. */
  async follow() {
    if (this.status !== "found" || this.idle || this.sending || this.#follower) return;
    const follower = new AbortController();
    this.#follower = follower;
    this.#markRunningUnlessEnded(follower);
    let seen = this.seq;
    try {
      for await (const event of stream("GET", `${this.path}/stream?after=${seen}`, undefined, { signal: follower.signal })) {
        seen = seqOf(event);
        this.refresh();
      }
      this.#idleAt = seen;
    } catch {
      // The next read says what is wrong, and the next poll follows again.
    }
    this.#follower = null;
    await this.refresh();
    this.runsElsewhere = false;
    changed();
  }

  /**
   * Only a stream that stays open tells of a running turn. The store may be slow, so a read shows how long to wait.
   * @param {AbortController} follower
   */
  async #markRunningUnlessEnded(follower) {
    const began = Date.now();
    await this.refresh();
    const readTook = Date.now() - began;
    await new Promise((resolve) => setTimeout(resolve, RUNNING_AFTER_MS + 2 * readTook));
    if (this.#follower !== follower) return;
    this.runsElsewhere = true;
    changed();
  }

  /** Stops following. A turn that this tab asked for goes on. */
  leave() {
    this.#follower?.abort();
    this.#mustReadAll = true;
  }
}

/** @type {Map<string, Conversation>} */
const conversations = new Map();

/** @param {Place} place */
export function conversationAt(place) {
  const conversation = conversations.get(sessionScope(place)) ?? new Conversation(place);
  conversations.set(conversation.scope, conversation);
  return conversation;
}
