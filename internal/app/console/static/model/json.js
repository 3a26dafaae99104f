// JSON that keeps every digit, so that editing a value changes only what was edited.

/** A JavaScript number holds at most this many digits. */
const MAX_DIGITS = 17;

/**
 * @param {number} value
 * @param {string} source The number as it was written.
 */
function losesDigits(value, source) {
  const digits = source.replace(/e.*/i, "").replace(/\D/g, "").replace(/^0+/, "");
  const hugeInteger = Number.isInteger(value) && !Number.isSafeInteger(value);
  const wholeFloat = source.endsWith(".0");
  return hugeInteger || wholeFloat || !Number.isFinite(value) || digits.length > MAX_DIGITS;
}

/**
 * @param {string} text
 * @returns {unknown}
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const exact = (_, value, context) => {
    const keepSource = typeof value === "number" && context && losesDigits(value, context.source);
    return keepSource && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  };
  return JSON.parse(text, exact);
}

/**
 * Reads a value that somebody has typed. The error gives the advice that fits what they typed.
 * @param {string} text
 */
export function parseTyped(text) {
  try {
    return parse(text);
  } catch (error) {
    const cause = error instanceof Error ? error.message : "";
    throw new Error(`That is not JSON. ${adviceFor(text.trim(), cause)}`, { cause: error });
  }
}

/**
 * @param {string} text
 * @param {string} cause The parser's own words, which say where.
 */
function adviceFor(text, cause) {
  if (text === "") return 'It is empty. For empty text, write "".';
  if (/(^|[[{,:]\s*)['‘’“”„]/.test(text) && !text.includes('"')) return 'Use straight double quotes, as in "text".';
  if (/^(true|false|null|none)$/i.test(text)) return "Write true, false or null, in small letters.";
  if (/^[-+.]?\d[\d\s.,_]*$/.test(text)) return "Write a number as in 1234.5, or put it in double quotes to keep it as text.";
  if (/^["[{]/.test(text)) return cause;
  return `If it is text, put it in double quotes: ${JSON.stringify(text.slice(0, 80))}`;
}

/** @param {unknown} value */
export function pretty(value) {
  const compact = JSON.stringify(value);
  return compact.length > 48 ? JSON.stringify(value, null, 2) : compact;
}
