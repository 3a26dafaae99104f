// The Usage tab: tokens by day, for the user or for the whole app.
import { appPath, call, userPath } from "../model/api.js";
import { choice } from "../model/page.js";
import { appScope, userScope } from "../model/place.js";
import { remote } from "../model/remote.js";
import { button, count, h, heading, hint, loaded, row } from "../widgets/elements.js";

const DAYS = 30;
const DAY_MS = 24 * 60 * 60 * 1000;

/** @param {import("../model/conversation.js").Conversation} conversation */
export function usageView({ place }) {
  const whose = choice(appScope(place), "usage of");
  const ofApp = whose.value === "app";
  const dates = Array.from({ length: DAYS }, (_, i) => new Date(Date.now() - (DAYS - 1 - i) * DAY_MS).toISOString().slice(0, 10));
  const read = () => call("GET", `${ofApp ? appPath(place) : userPath(place)}/usage?from=${dates[0]}&to=${dates.at(-1)}`);
  /** @type {import("../model/remote.js").Remote<UsageReport>} */
  const usage = remote([ofApp ? appScope(place) : userScope(place), "usage"], read);
  return [
    heading("Usage", `the last ${DAYS} days, in UTC`),
    row(button("This user", () => whose.set("user"), { "aria-pressed": !ofApp }), button("All users", () => whose.set("app"), { "aria-pressed": ofApp })),
    loaded(usage, (report) => (report.days.length > 0 ? [totalView(report.total), chartView(dates, report), tableView(report)] : hint("Nothing has been used yet."))),
  ];
}

/** @param {Usage} usage */
const tokensOf = (usage) => usage.inputTokens + usage.outputTokens + (usage.estimatedTokens ?? 0);

/** @param {Usage} total */
function totalView(total) {
  return h("div", null,
    h("p", { class: "tokens" }, `${count(tokensOf(total), "token")} · ${count(total.turns, "turn")} · ${count(total.modelCalls, "model call")}`),
    total.cachedTokens > 0 && hint(`${count(total.cachedTokens, "token")} of the input came from the provider's cache.`),
    Boolean(total.estimatedTokens) && hint(`${count(total.estimatedTokens ?? 0, "token")} of the total is an estimate, for calls that reported none.`));
}

/**
 * @param {string[]} dates
 * @param {UsageReport} report
 */
function chartView(dates, { days }) {
  const most = Math.max(1, ...days.map(tokensOf));
  /**
   * @param {string} kind
   * @param {number} tokens
   */
  const piece = (kind, tokens = 0) => tokens > 0 && h("div", { class: kind, style: { height: `${(100 * tokens) / most}%` } });
  const columns = dates.map((date) => {
    const day = days.find((used) => used.date === date);
    return h("div", { key: date, class: "day", title: `${date}: ${count(day ? tokensOf(day) : 0, "token")}` },
      piece("estimated", day?.estimatedTokens), piece("output", day?.outputTokens), piece("input", day?.inputTokens));
  });
  return h("figure", { class: "card" },
    h("div", { class: "row dim" }, h("span", { class: "grow" }, most.toLocaleString()), h("span", { class: "key input" }, "in"), h("span", { class: "key output" }, "out")),
    h("div", { class: "chart", role: "img", "aria-label": "Tokens by day. The table below has the figures." }, columns),
    h("div", { class: "row dim" }, h("span", { class: "grow" }, dates[0]), dates.at(-1)));
}

/** @param {UsageReport} report */
function tableView({ days }) {
  return h("table", { class: "figures" },
    h("thead", null, h("tr", null, ["Day", "Turns", "Calls", "In", "Out"].map((title) => h("th", null, title)))),
    h("tbody", null, days.toReversed().map(({ date, turns, modelCalls, inputTokens, outputTokens }) =>
      h("tr", { key: date }, h("th", { scope: "row" }, date), [turns, modelCalls, inputTokens, outputTokens].map((figure) => h("td", null, figure.toLocaleString()))))));
}
