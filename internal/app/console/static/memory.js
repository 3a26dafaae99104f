import { call, segment } from "./api.js";
import { button, h, heading, hint, when } from "./dom.js";
import { textOf } from "./events.js";
import { model, redraw, sessionPath, userPath } from "./model.js";

/** @type {Record<string, string>} */
const outcomes = {
  saved: "Saved. A new session can recall it.",
  queued: "Sent to Pub/Sub. Entries show here as the worker saves them.",
  deferred: "It could not be saved now. The sweep will try again.",
};

const MAX_LISTED = 100;
let query = "";
let ending = { session: "", text: "" };

async function end() {
  const { session } = model;
  ending = { session, text: "Saving…" };
  redraw("panel");
  /** @type {{memory: string}} */
  const { memory } = await call("POST", `${sessionPath()}/end`);
  ending = { session, text: outcomes[memory] };
  query = "";
  for (const seconds of memory === "saved" ? [0] : [0, 1, 2, 4, 8, 16]) setTimeout(() => model.tab === "Memory" && redraw("panel"), seconds * 1000);
}

/** @param {Memory} memory */
function entry({ id, content, author, timestamp, score }) {
  const forget = () => call("DELETE", `${userPath()}/memory/${segment(id)}`).then(() => redraw("panel"));
  return h("div", { className: "card" },
    h("div", { className: "row" }, h("span", { className: "dim grow" }, `${author} · ${when(timestamp)}`),
      query && h("span", { className: "badge" }, `score ${(score ?? 0).toFixed(2)}`), button("Forget", forget)),
    textOf(content));
}

export async function memoryPanel() {
  /** @type {{memories: Memory[]}} */
  const { memories } = await call("GET", `${userPath()}/memory?${query ? `query=${segment(query)}` : `pageSize=${MAX_LISTED}`}`);
  const box = h("input", { type: "search", className: "grow", value: query, ariaLabel: "Search memories", placeholder: "Search, as the agent would" });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    query = box.value.trim();
    redraw("panel");
  };
  return [
    heading("Long-term memory", `${model.user} in ${model.app}`),
    hint("A session is saved when it is ended, or has been idle for a while. It can still be continued."),
    h("div", { className: "row" }, button("End this session", end, { className: "", disabled: !model.session })),
    ending.session === model.session && h("p", { className: "dim", role: "status" }, ending.text),
    h("form", { className: "row", onsubmit }, box, h("button", {}, "Search")),
    ...memories.map(entry),
    memories.length === 0 && hint(query ? "Nothing matches." : "Nothing is remembered yet."),
    memories.length >= MAX_LISTED && hint(`These are the first ${MAX_LISTED}. Search to find others.`),
  ];
}
