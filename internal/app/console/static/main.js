import { call } from "./api.js";
import { artifactsPanel } from "./artifacts.js";
import "./chat.js";
import "./composer.js";
import { button, byId, fill, h } from "./dom.js";
import { memoryPanel } from "./memory.js";
import { describe, model, on, open, redraw } from "./model.js";
import "./sessions.js";
import { statePanel } from "./state.js";
import { tracePanel } from "./trace.js";

/** @type {Record<string, () => Promise<import("./dom.js").Child[]>>} */
const panels = { State: statePanel, Trace: tracePanel, Artifacts: artifactsPanel, Memory: memoryPanel };
const views = { sessions: "Sessions", chat: "Chat", inspector: "Inspect" };

const app = byId("app", HTMLSelectElement);
const user = byId("user", HTMLInputElement);
const tabs = byId("tabs", HTMLElement);
const panel = byId("panel", HTMLElement);

/** @param {Partial<typeof model>} change */
function show(change) {
  Object.assign(model, change);
  redraw("frame", "panel");
}

on("frame", () => {
  fill(app, ...model.apps.map((name) => h("option", { value: name, selected: name === model.app }, name)));
  user.value = model.user;
  document.body.dataset.view = model.view;
  const { scripted, setup, problem } = model.info;
  Object.assign(byId("model", HTMLElement), { textContent: scripted ? "Scripted model" : setup[0], title: setup.join("\n") });
  fill(byId("problem", HTMLElement),
    problem && h("p", { className: "error" }, `The last good agents are still running. Mend this and save:\n${problem}`),
    model.problem && h("p", { className: "error" }, model.problem, button("Dismiss", () => show({ problem: "" }))));
  fill(tabs, ...Object.keys(panels).map((tab) =>
    button(tab, () => show({ tab }), { className: "", role: "tab", ariaSelected: String(tab === model.tab), tabIndex: tab === model.tab ? 0 : -1 })));
  fill(byId("views", HTMLElement), ...Object.entries(views).map(([view, label]) =>
    button(label, () => show({ view }), { className: "", ariaPressed: String(view === model.view) })));
});

let draws = 0;
on("panel", async () => {
  const [draw, tab] = [++draws, model.tab];
  if (panel.ariaLabel === tab && document.activeElement?.matches("#panel :is(textarea, input:not([type=search]))")) return; // An edit is under way.
  const children = await panels[tab]().catch((/** @type {unknown} */ error) => [h("p", { className: "error" }, describe(error))]);
  if (draw !== draws) return;
  fill(panel, ...children);
  panel.ariaLabel = tab;
});

tabs.onkeydown = ({ key }) => {
  const names = Object.keys(panels);
  const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[key];
  if (!step) return;
  const next = (names.indexOf(model.tab) + step) % names.length;
  show({ tab: names[next] });
  tabs.querySelectorAll("button")[next].focus();
};
app.onchange = () => open({ app: app.value });
user.onchange = () => open({ user: user.value.trim() || "user" });

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme", HTMLElement).onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
};

// Every action's failure ends here, unless its view has a better place for it.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  model.problem = describe(event.reason);
  redraw("frame");
});

async function readInfo() {
  /** @type {[Info, string[]]} */
  const [info, apps] = await Promise.all([call("GET", "/dev/info"), call("GET", "/list-apps")]);
  if (JSON.stringify([info, apps]) === JSON.stringify([model.info, model.apps])) return;
  Object.assign(model, { info, apps });
  redraw("frame", "chat");
}

async function start() {
  await readInfo();
  const place = new URLSearchParams(location.hash.slice(1));
  const wanted = [place.get("app"), "research", model.apps[0]].find((name) => name && model.apps.includes(name)) ?? "";
  await open({ app: wanted, user: place.get("user") || "user", session: (wanted === place.get("app") && place.get("session")) || "" });
}

addEventListener("hashchange", start);
setInterval(() => document.hidden || readInfo().catch(() => {}), 2000); // The next action says if the server has gone.
start();
