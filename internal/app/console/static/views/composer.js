// The box in which a message is written, and the suggestions above it.
import { act } from "../model/actions.js";
import { call, newId } from "../model/api.js";
import { attach, attachedIn, detach, sendWritten, write, writtenIn } from "../model/composer.js";
import { textOf } from "../model/events.js";
import { outgoingIn, send } from "../model/outbox.js";
import { page, withId } from "../model/page.js";
import { actionButton, button, h } from "../widgets/elements.js";
import { focusAfterDraw } from "../widgets/focus.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */

/** @param {Conversation} conversation */
export function composerView(conversation) {
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    sendWritten(conversation);
    focusAfterDraw("message");
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
  };
  return h("div", { "data-return": "message" },
    suggestionsView(conversation),
    h("form", { id: "composer", onSubmit: submit },
      attachedView(conversation),
      h("textarea", {
        id: "message",
        rows: 1,
        dir: "auto",
        "aria-label": "Message",
        placeholder: "Send a message",
        value: writtenIn(conversation),
        onInput: (event) => write(conversation, event.currentTarget.value),
        onKeyDown,
      }),
      // Stop has a place of its own. In that of Send, a second click would cancel the turn.
      conversation.running && actionButton("Stop", [conversation.scope, "stop"], () => stop(conversation), { id: "stop" }),
      h("input", { id: "files", type: "file", multiple: true, hidden: true, onChange: (event) => takeFiles(conversation, event.currentTarget) }),
      button("Attach", () => document.getElementById("files")?.click()),
      h("button", { id: "send", class: "primary" }, "Send")));
}

/** @param {Conversation} conversation */
async function stop(conversation) {
  /** @type {{cancelled: boolean}} */
  const { cancelled } = await call("POST", `${conversation.path}/cancel`);
  if (!cancelled) throw new Error("Nothing was stopped. The turn had not begun yet, or had just ended.");
}

/**
 * @param {Conversation} conversation
 * @param {HTMLInputElement} input
 */
function takeFiles(conversation, input) {
  const files = [...(input.files ?? [])];
  input.value = "";
  act(["attach", newId()], () => attach(conversation, files));
}

/** @param {Conversation} conversation */
function attachedView(conversation) {
  return h("div", { id: "attached" }, attachedIn(conversation).map(({ id, name }) =>
    button(`${name} ×`, () => detach(conversation, id), { key: id, class: "badge", "aria-label": `Remove ${name}` })));
}

/** @param {Conversation} conversation */
function suggestionsView(conversation) {
  /** @param {string} text */
  const suggest = (text) => {
    const target = withId(conversation);
    const onItsWay = outgoingIn(target).some((message) => !message.failure && textOf({ parts: message.parts }) === text);
    if (!onItsWay) send(target, [{ text }]);
  };
  const suggestions = page.info?.suggestions?.[conversation.place.app] ?? [];
  return h("div", { id: "suggestions" }, suggestions.map((text) => button(text, () => suggest(text), { dir: "auto" })));
}
