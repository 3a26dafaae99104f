import { call, segment } from "./api.js";
import { button, fill, h, heading, hint, picture, when } from "./dom.js";
import { model, sessionPath } from "./model.js";

const MAX_PREVIEW = 20000;

/** @param {Part} part */
function blobOf({ inlineData: blob, text, fileData }) {
  // With this type, a browser saves the file and never runs it.
  const bytes = blob ? Uint8Array.from(atob(blob.data), (char) => char.charCodeAt(0)) : (text ?? fileData?.fileUri ?? "");
  return new Blob([bytes], { type: "application/octet-stream" });
}

/**
 * @param {string} name
 * @param {Part} part
 */
function download(name, part) {
  const href = URL.createObjectURL(blobOf(part));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** @param {Part} part */
async function preview(part) {
  const type = part.inlineData?.mimeType ?? "text/plain";
  return picture(part) ?? (/^text\/|json|xml/.test(type) ? h("pre", {}, await blobOf(part).slice(0, MAX_PREVIEW).text()) : hint(`There is no preview for ${type}.`));
}

/** @param {string} name */
async function artifactView(name) {
  const path = `${sessionPath()}/artifacts/${segment(name)}/versions`;
  /** @type {ArtifactVersion[]} */
  const versions = await call("GET", `${path}/metadata`);
  const choice = h("select", { ariaLabel: `Version of ${name}`, className: "grow" },
    ...versions.toReversed().map(({ version, createTime }) => h("option", { value: String(version) }, `Version ${version} · ${when(createTime * 1000)}`)));
  /** @returns {Promise<Part>} */
  const chosen = () => call("GET", `${path}/${choice.value}`);
  const body = h("div", {}, await preview(await chosen()));
  choice.onchange = async () => fill(body, await preview(await chosen()));
  return h("div", { className: "card" }, h("code", {}, name), body,
    h("div", { className: "row" }, choice, button("Download", async () => download(name, await chosen()))));
}

export async function artifactsPanel() {
  /** @type {string[]} */
  const names = model.session ? await call("GET", `${sessionPath()}/artifacts`) : [];
  return [heading("Artifacts", "files that the agent has saved"), names.length === 0 && hint("None yet. A tool saves one with SaveArtifact."),
    ...(await Promise.all(names.map(artifactView)))];
}
