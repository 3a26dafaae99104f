import { button, byId, fill, h, hint, when } from "./dom.js";
import { titleOf } from "./events.js";
import { listSessions, model, on, open, remove } from "./model.js";

/** @param {Session} session */
function item({ id, state, lastUpdateTime }) {
  const title = titleOf(state) || id;
  return h("li", { className: "row" },
    h("button", { className: "grow", title, ariaCurrent: String(id === model.session), onclick: () => open({ session: id }) },
      h("span", {}, title), h("span", { className: "dim" }, when(lastUpdateTime * 1000))),
    button("×", () => confirm(`Delete “${title}”? Its memories stay.`) && remove(id), { ariaLabel: `Delete ${title}` }));
}

function showMore() {
  model.listed *= 2;
  return listSessions();
}

on("sessions", () => fill(byId("sessions", HTMLElement),
  button("New session", () => open({}).then(() => byId("message", HTMLElement).focus()), { className: "" }),
  h("ul", {}, ...model.sessions.map(item)),
  model.sessions.length === 0 && hint("This user has no session in this app yet."),
  model.sessions.length >= model.listed && button("Show more", showMore)));
