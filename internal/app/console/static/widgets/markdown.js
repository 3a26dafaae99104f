// A model's reply, as Markdown. Where a mark is more likely code or arithmetic than Markdown, it stays. Nothing becomes markup.
import { Marked, Tokenizer } from "../vendor/marked.js";
import DOMPurify from "../vendor/purify.js";
import { h, memo } from "./elements.js";

/** @param {string} text */
function escaped(text) {
  const holder = document.createElement("span");
  holder.textContent = text;
  return holder.innerHTML;
}

// Other scripts are left out, since they join an emphasised word to the one before it.
const OPERAND = String.raw`\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{N}\p{Sc}`;
const ENDS_OPERAND = new RegExp(String.raw`[${OPERAND}%)\]]\*?$`, "u");
const STARS_AND_OPERAND = new RegExp(String.raw`^\*+-?[${OPERAND}(]`, "u");

/** A backslash that hides a mark of Markdown's. Any other is that of a path, a pattern or a formula. */
const ESCAPE = /^\\([_`~|#<>!]|\$\d|\*(?!\.\w)|[-+]\s)/;

/**
 * Reports whether the stars or underscores at the start of some text are part of it.
 * @param {string} before
 * @param {string} text
 */
function isLiteral(before, text) {
  const multiplies = ENDS_OPERAND.test(before) && STARS_AND_OPERAND.test(text);
  const isWildcard = /^\*([),/]|\.\w|\*\/\*|\*\/[^\s*]+\/\*\*)/.test(text) || (before.endsWith("/") && text.startsWith("**/"));
  const isSpecialName = /^__\w+__/.test(text) || (before.endsWith("_") && /^_\w+__/.test(text));
  return multiplies || isWildcard || isSpecialName;
}

/** @param {string} line A row of a table. */
const cellsIn = (line) => line.trim().replace(/^\||[\s|]+$/g, "").split(/(?<!\\)\|/).length;

// A tokenizer returns undefined to leave its text as it is, and false for marked's own rule.
const parser = new Marked({
  breaks: true,
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    // A line such as "[1]: https://…" is a source to be read.
    def: () => undefined,
    emStrong: (source, all) => (isLiteral(all.slice(0, all.length - source.length).slice(-3), source) ? undefined : false),
    escape: (source) => (ESCAPE.test(source) ? false : undefined),
    // "<xs:element>" is no link.
    autolink: (source) => (/^<(https?:|[^\s:>]+@)/i.test(source) ? false : undefined),
    // marked would drop the cells that the header has no column for.
    table(source) {
      const table = Tokenizer.prototype.table.call(this, source);
      const losesCells = table?.raw.split("\n").some((line) => cellsIn(line) > table.header.length);
      return losesCells ? undefined : table;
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
