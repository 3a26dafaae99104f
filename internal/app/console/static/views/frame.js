// The whole page: its header, its three columns, and the bar that chooses one of them in a narrow window.
import { go, page, show } from "../model/page.js";
import { changed } from "../model/signals.js";
import { storageIsFull } from "../model/storage.js";
import { button, errorBox, h } from "../widgets/elements.js";
import { chatView } from "./chat.js";
import { inspectorView } from "./inspector.js";
import { sessionsView } from "./sessions.js";

const COLUMNS = { sessions: "Sessions", chat: "Chat", inspector: "Inspect" };

export function frameView() {
  const { conversation, info } = page;
  const ready = info !== undefined && conversation.place.app !== "";
  return h("div", { id: "frame", class: `showing-${page.view}`, tabIndex: -1 },
    headerView(conversation.place),
    problemsView(conversation.place),
    ready && sessionsView(conversation),
    ready && chatView(conversation),
    ready && inspectorView(conversation),
    h("nav", { id: "columns", "aria-label": "Views" }, Object.entries(COLUMNS).map(([view, label]) =>
      button(label, () => show({ view }), { "aria-pressed": view === page.view }))));
}

/** @param {Place} place */
function headerView(place) {
  const setup = page.info?.setup ?? [];
  return h("header", null,
    h("h1", null, h("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 }), "Hearth"),
    appPicker(place),
    userField(place),
    h("span", { id: "model", class: "badge", title: setup.join("\n") }, page.info?.scripted ? "Scripted model" : setup[0]),
    button("Theme", switchTheme, { class: "quiet" }));
}

/** @param {Place} place */
const isUnserved = (place) => page.info !== undefined && place.app !== "" && !page.apps.includes(place.app);

/** @param {Place} place */
function appPicker(place) {
  return h("label", null, "App",
    h("select", { id: "app", "aria-label": "App", value: place.app, onChange: (event) => go({ ...place, app: event.currentTarget.value, session: "" }) },
      isUnserved(place) && h("option", { value: place.app }, `${place.app} (not served)`),
      page.apps.map((app) => h("option", { key: app, value: app }, app))));
}

/** @type {string | null} What is in the field while it is being typed in. */
let typedUser = null;

/** @param {Place} place */
function userField(place) {
  const commit = () => {
    const user = (typedUser ?? place.user).trim() || "user";
    typedUser = null;
    changed();
    if (user !== place.user) go({ ...place, user, session: "" });
  };
  return h("label", null, "User", h("input", {
    id: "user",
    size: 9,
    dir: "auto",
    autocomplete: "off",
    spellcheck: false,
    value: typedUser ?? place.user,
    onInput: (event) => (typedUser = event.currentTarget.value),
    onChange: commit,
    onBlur: commit,
  }));
}

/** @param {Place} place */
function problemsView(place) {
  return h("div", { id: "problems" },
    page.offline && errorBox(page.offline),
    page.info?.problem && errorBox(`The last good agents are still running. Mend this and save:\n${page.info.problem}`),
    isUnserved(place) && errorBox(`The server has no app named “${place.app}”. Choose another, or put its files back.`),
    storageIsFull() && errorBox("The browser's storage is full, so a reload would lose what you have not sent."),
    page.problem && errorBox(page.problem, button("Dismiss", () => show({ problem: "" }))));
}

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

function switchTheme() {
  const chosen = document.documentElement.dataset.theme;
  const dark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", dark ? "light" : "dark");
  applyTheme();
}
