// A place is an app, a user and a session. The URL's fragment holds the page's, so that Back, Forward and links work.

/**
 * Names a session, for whatever the page keeps about it.
 * @param {Place} place
 */
export const sessionScope = ({ app, user, session }) => JSON.stringify([app, user, session]);

/** @param {Place} place */
export const userScope = ({ app, user }) => JSON.stringify([app, user]);

/** @param {Place} place */
export const appScope = ({ app }) => JSON.stringify([app]);

/** @param {Place} place */
export const scopesOf = (place) => [sessionScope(place), userScope(place), appScope(place)];

/**
 * Returns the session that a scope names, if that is one of the user's.
 * @param {string} scope
 * @param {Place} place
 * @returns {string}
 */
export function sessionIn(scope, place) {
  const [app, user, session] = JSON.parse(scope);
  return app === place.app && user === place.user ? (session ?? "") : "";
}

/**
 * @param {Place} place
 * @param {string} event The id of an event to show there.
 */
export function linkTo({ app, user, session }, event = "") {
  const fields = new URLSearchParams({ app, user, session });
  if (event) fields.set("event", event);
  return `#${fields}`;
}

export function readURL() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const place = { app: fields.get("app") ?? "", user: fields.get("user") || "user", session: fields.get("session") ?? "" };
  return { place, event: fields.get("event") ?? "" };
}
