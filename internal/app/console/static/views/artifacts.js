// The Artifacts tab: each file of the session, with its versions and a preview.
import { csvParseRows, tsvParseRows } from "../vendor/dsv.js";
import { call, segment } from "../model/api.js";
import { readBlob } from "../model/attachments.js";
import { choice } from "../model/page.js";
import { remote } from "../model/remote.js";
import { button, code, count, h, heading, hint, loaded, memo, row, when } from "../widgets/elements.js";
import { download, outsideLink, picture, sizeOf } from "../widgets/files.js";

/** @typedef {import("../model/conversation.js").Conversation} Conversation */
/** @template T @typedef {import("../model/remote.js").Remote<T>} Remote */
/** @typedef {{part: Part, type: string, text?: string}} Version text is set if the file is text. */

const MAX_CHARACTERS = 20_000;
const MAX_ROWS = 50;
const MAX_COLUMNS = 30;

/** @param {Conversation} conversation */
export function artifactsView(conversation) {
  const none = hint("None yet. A tool saves one with SaveArtifact.");
  const title = heading("Artifacts", "files that the agent has saved");
  if (conversation.status !== "found") return [title, none];
  /** @type {Remote<string[]>} */
  const names = remote([conversation.scope, "artifacts"], () => call("GET", `${conversation.path}/artifacts`));
  return [title, loaded(names, (all) => (all.length > 0 ? all.map((name) => artifactView(conversation, name)) : none))];
}

/**
 * @param {Conversation} conversation
 * @param {string} name
 */
function artifactView(conversation, name) {
  const path = () => `${conversation.path}/artifacts/${segment(name)}/versions`;
  /** @type {Remote<ArtifactVersion[]>} */
  const versions = remote([conversation.scope, "versions", name], () => call("GET", `${path()}/metadata`));
  return h("div", { key: name, class: "card" }, h("code", null, name), loaded(versions, (all) => {
    const picked = choice(conversation.scope, `version of ${name}`);
    const shown = all.find(({ version }) => String(version) === picked.value) ?? all.at(-1);
    if (!shown) return null;
    const content = remote([conversation.scope, "artifact", name, String(shown.version)], () => readVersion(`${path()}/${shown.version}`), String(shown.createTime));
    const part = content.value?.part;
    return [
      loaded(content, (version) => memo([version], () => preview(name, version))),
      row(h("select", { class: "grow", "aria-label": `Version of ${name}`, value: shown.version, onChange: (event) => picked.set(event.currentTarget.value) },
        all.toReversed().map(({ version, createTime }) => h("option", { key: version, value: version }, `Version ${version} · ${when(createTime * 1000)}`))),
      part && !part.fileData && button("Download", () => download(name, contentOf(part)), { class: "quiet", "aria-label": `Download ${name}` })),
    ];
  }));
}

/** @param {Part} part */
const contentOf = ({ inlineData, text }) => (inlineData ? Uint8Array.from(atob(inlineData.data), (char) => char.charCodeAt(0)) : (text ?? ""));

/**
 * @param {string} path
 * @returns {Promise<Version>}
 */
async function readVersion(path) {
  /** @type {Part} */
  const part = await call("GET", path);
  if (!part.inlineData) return { part, type: "text/plain", text: part.text };
  const fullType = part.inlineData.mimeType ?? "";
  const type = fullType.split(";")[0].trim().toLowerCase();
  // Match whole words: the type of an Excel or Word file has "xml" in its middle.
  const isText = /^text\/|[/+](json|xml|yaml|x-ndjson)$/.test(type);
  if (!isText) return { part, type };
  // A FileReader heeds a byte order mark and the type's charset, where Blob.text does not.
  const text = await readBlob(new Blob([contentOf(part)], { type: fullType }), "readAsText");
  return { part, type, text };
}

/**
 * @param {string} name
 * @param {Version} version
 */
function preview(name, { part, type, text }) {
  if (part.fileData) {
    const { fileUri, mimeType } = part.fileData;
    return [h("p", null, outsideLink(fileUri, fileUri)), hint(`Hearth has only the address of this ${mimeType ?? ""} file, and not its content.`)];
  }
  if (text === undefined) return picture(part) ?? hint(`${kindOf(type)}, ${sizeOf(part.inlineData?.data ?? "")}. Download it to open it.`);
  if (type === "text/csv" || /\.csv$/i.test(name)) return tablePreview(name, csvParseRows(text));
  if (type === "text/tab-separated-values" || /\.tsv$/i.test(name)) return tablePreview(name, tsvParseRows(text));
  return [
    code(text.slice(0, MAX_CHARACTERS).toWellFormed()),
    text.length > MAX_CHARACTERS && hint(`These are the first ${MAX_CHARACTERS.toLocaleString()} of ${count(text.length, "character")}. Download it for the rest.`),
  ];
}

/** @param {string} type */
function kindOf(type) {
  if (/spreadsheet|ms-excel/.test(type)) return "A spreadsheet";
  if (/wordprocessing|msword|opendocument\.text|\/pdf$/.test(type)) return "A document";
  return `A file of the type ${type}`;
}

/**
 * @param {string} name
 * @param {string[][]} rows
 */
function tablePreview(name, rows) {
  const [head = [], ...body] = rows;
  const width = rows.reduce((widest, cells) => Math.max(widest, cells.length), 0);
  const isCut = body.length > MAX_ROWS || width > MAX_COLUMNS;
  const shown = `${Math.min(body.length, MAX_ROWS)} of ${count(body.length, "row")} and ${Math.min(width, MAX_COLUMNS)} of ${count(width, "column")}`;
  return [
    h("div", { class: "sheet", role: "region", "aria-label": name, tabIndex: 0 }, h("table", null,
      h("thead", null, h("tr", null, head.slice(0, MAX_COLUMNS).map((cell) => h("th", { dir: "auto" }, cell)))),
      h("tbody", null, body.slice(0, MAX_ROWS).map((cells) => h("tr", null, cells.slice(0, MAX_COLUMNS).map((cell) => h("td", { dir: "auto" }, cell))))))),
    isCut && hint(`These are the first ${shown}. Download it for the rest.`),
  ];
}
