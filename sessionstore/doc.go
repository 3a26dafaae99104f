// Package sessionstore keeps conversations: sessions, their events, and the
// state that those events change.
//
// Every rule lives in [Store]. A [backend.Backend] only loads and commits
// records, so what holds on one database holds on the others:
//
//   - An event and its changes to session, user and app state commit together.
//   - Events are ordered by commit, never by clock.
//   - Counters and lists lose no update.
//   - One [Turn] at a time holds a session, and a holder that was replaced cannot write.
//   - A commit whose reply was lost is recognised and not applied again.
package sessionstore
