// A model's reply, as Markdown. No character of it may vanish, and none may become markup.
import { Marked } from "../vendor/marked.js";
import DOMPurify from "../vendor/purify.js";
import { h, memo } from "./elements.js";

/** @param {string} text */
function escaped(text) {
  const holder = document.createElement("span");
  holder.textContent = text;
  return holder.innerHTML;
}

// A tokenizer returns undefined to leave its text as it is, and false for marked's own rule.
const parser = new Marked({
  breaks: true,
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    // A line such as "[1]: https://…" is a source to be read.
    def: () => undefined,
    // A star straight after a number or a name multiplies.
    emStrong(source, all) {
      const before = all.slice(0, all.length - source.length).replace(/\*$/, "").slice(-1);
      return source.startsWith("*") && /[0-9A-Za-z)\]]/.test(before) ? undefined : false;
    },
    // A single tilde means "about", or joins a range.
    del: (source) => (source.startsWith("~~") ? false : undefined),
  },
  renderer: {
    image: ({ raw }) => escaped(raw),
    // marked would leave "&lt;" for the browser to decode.
    text: (token) => ("tokens" in token && token.tokens ? false : escaped(token.text)),
  },
});

DOMPurify.addHook("afterSanitizeAttributes", (element) => {
  if (element.matches("a")) {
    element.setAttribute("target", "_blank");
    element.setAttribute("rel", "noreferrer");
  }
  if (element.matches("body > :not(pre)")) element.setAttribute("dir", "auto");
});

/** @param {string} text */
export function markdown(text) {
  return memo([text], () => {
    const safe = DOMPurify.sanitize(parser.parse(text, { async: false }), { USE_PROFILES: { html: true } });
    return h("div", { class: "markdown", dangerouslySetInnerHTML: { __html: safe } });
  });
}
