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
//   - Usage is counted in the commit of the event that it paid for, and so exactly once.
//
// The rest of this comment is for those who read or change the package. Its words, such as
// head, incarnation and claim, are in the glossary of docs/concepts.md. The methods of storeInside and turnInside
// are for Hearth's other packages, and no part of the API: see package internal/base/inside.
//
// # One turn, from start to end
//
// A session is a head, which is one record, and a log of events, which is stored in pages.
// Every commit to a session rewrites its head, on condition that nobody has changed the head
// since it was read. That one condition orders the log and enforces the lease. A commit that changes
// user or app state is conditional on that record too, except for an add to a shard of an app: counter.
//
//  1. Store.Begin (begin.go) checks the request, and newDraft (entry.go) encodes its message.
//     In admission.awaitLocalTurns (lease.go) it waits for this process's earlier turns on the session.
//     A request with an idempotency key does that only after step 3, since it may repeat one of them.
//  2. Store.update (update.go) calls Store.load (head.go), which reads a snapshot in one round trip:
//     the head, user and app state, the idempotency key's receipt and the log's last pages.
//  3. admission.tryToOpen (begin.go) decides on that snapshot. If the key has a receipt, the request is
//     a repeat, and goes to admission.serveRepeat (begin_repeat.go). If another turn holds the session, the
//     request waits in the head's queue: see admission.joinQueue (lease.go).
//  4. Otherwise admission.openTurn (begin.go) edits a change, which is a commit in the making.
//     With change.closeCalls (calls.go) it closes the calls that an earlier turn left open, except those
//     that wait for the client. With change.append (log.go) it adds the message and applies its
//     delta. Then it takes the lease.
//  5. update.commit (update.go) sends the head, the log's page and the receipt in one commit.
//  6. admission.newTurn (turn.go) starts Turn.renewLease (lease.go) in the background, and
//     Store.loadHistory (history.go) picks the earlier events that the turn is given.
//  7. The agent runs. It stores each tool call and each result with Turn.Commit (turn.go), which starts
//     from the snapshot that the last commit left, and so needs no read.
//  8. Turn.End (turn.go) commits the answer and frees the lease, again in one commit. With change.followingWrites (update.go)
//     that also adds to the user's usage, and moves the session up in its app's list.
//
// A short turn with no tools and no large events therefore costs one read and two commits. If this process was the
// last to change the session, admission.updateOnGuess (guess.go) sends the read and the first commit together.
//
// # Where the lease is checked
//
// Each commit of a running turn goes through Turn.update (turn.go). That calls Turn.checkLease (lease.go)
// on the very head that the commit is conditional on. If another request has taken the session since,
// the head has changed, and the database refuses the commit. The update then reads the new head, the
// check fails, and the turn ends with [ErrLeaseLost]. Between commits, Turn.renewLease (lease.go)
// makes the same check, so that a turn that has lost its session stops working soon.
//
// A clock decides only when another request may take the session: see claimWatcher.isLive (lease.go).
//
// # After a conflict or a lost reply
//
// A commit that times out may or may not have been applied. update.run (update.go) treats that like
// a conflict, and calls update.reload (update.go). That reads the session again, and looks in the log
// for the event that it sent. If the event is there, the commit succeeded. If not, the step runs
// again on the new snapshot. A step that adds no event, such as a renewal of the lease, cannot be
// recognised, so it runs again either way and must be harmless to repeat.
//
// A call to the database times out after ten seconds. If calls still fail five seconds
// after the first failure, the caller gets [ErrUnavailable].
//
// A reply can also be lost between Hearth and its client, who then sends the request again with
// the same idempotency key. admission.serveRepeat (begin_repeat.go) replays the events of the first
// request's turn, and takes that turn over if it stopped midway.
//
// # One run, from start to end
//
// A run is a turn that nobody waits for. It is one record, and has an entry in its session's agenda until it ends.
// The agenda is in the due index, at the time of the run that comes first.
//
//  1. Store.AddRun (run_add.go) commits the run, the agenda and the head, and returns a [Job]. Package runs has that woken.
//  2. storeInside.Work (run_work.go) takes the job. In look.attend (run_work.go) it finds the run due, and has package runs run its turn.
//  3. That is an ordinary turn, but for admission.noteTurnInRuns (run_turn.go). It marks the run as running in the
//     commit of the message, and only if the run is still as the look found it. So of any number of wakes, one starts it.
//  4. After the turn, Store.settle (run_work.go) reads the outcome from the log. One commit stores it, with a delivery.
//  5. The delivery is a job of its own: see Store.deliver (delivery.go).
//
// If the process dies, the agenda stays due. The next look finds the lease lapsed, and has admission.resumeRun (run_turn.go)
// take the turn over. Or it finds the turn over, and goes on at step 4.
//
// # The files, and what each may touch
//
// These files say what is stored. Of the database, they only read.
//
//   - store.go has the Store, the keys, the limits and the errors. It reads nothing.
//   - records.go names each record but the pieces of a blob, and has the places in the due index and the scanner.
//   - run.go has Run, Job and Delivery, as callers see them. It reads nothing.
//   - run_outcome.go reads a run's outcome from its turn's events. It reads nothing else.
//   - ledger.go says which events memory has, and divides the rest into stretches. It reads nothing.
//   - event.go has Event, and its JSON. It reads nothing.
//   - session.go has Session, and its JSON. It reads nothing.
//   - state.go has State and Delta, and adds to a change what a delta does to app: state.
//   - head.go has the head, and loads a snapshot.
//   - apart.go keeps a large state out of the head, and adds the write of its record to a change.
//   - log.go reads and encodes the log's pages, and adds events to a change. No other file adds to a log.
//   - entry.go turns an event into a line of a page, and back.
//   - bounds.go works out what another runtime's rewinds and summaries do to the history. It reads nothing.
//   - read.go gets one session, or follows it.
//   - poll.go looks at a head again and again, for whoever waits for it to change.
//   - list.go lists a user's sessions.
//   - list_apart.go merges the sessions whose state is kept apart into a list, and reads their states.
//   - usage.go has Usage, and reads it.
//   - index.go reads a page of a list that spans an app's users.
//   - listing.go lists an app's sessions.
//   - run_read.go gets and lists runs, and finds the jobs that are due.
//
// These files commit a change to a session:
//
//   - update.go has the change, and the update that commits it.
//   - blob.go reads the blobs of large events, and writes their pieces, ahead of the commit if need be.
//   - guess.go opens a turn on what this process remembers of the session, and has the reads that go with a turn's first commit.
//
// These files decide what to change. Each passes a step to an update, and never commits by itself.
//
//   - begin.go admits a request. Only this file, begin_repeat.go and run_turn.go grant a lease.
//   - begin_repeat.go replays, follows or takes over the turn of a repeated idempotency key.
//   - lease.go checks and renews the lease, keeps the queue, and cancels a turn.
//   - interrupt.go tells a turn that a newer message asks it to give way.
//   - turn.go commits a turn's steps, and ends it.
//   - append.go commits one event from outside a turn.
//   - calls.go tracks open calls, approvals and paused work in the head.
//   - approval.go says who may answer a question, and records who did.
//   - protect.go has the keys that end users cannot change, and their rewind and fork.
//   - feedback.go stores and lists what users think of their turns.
//   - history.go chooses a turn's window, and stores summaries and rewinds.
//   - create.go creates sessions, and calls delete.go to clear away an import that was cut short.
//   - import.go imports them, which takes several updates.
//   - run_book.go has the stored runs and their agenda, which a step reads and changes through a runBook.
//   - run_add.go checks and stores a run.
//   - run_cancel.go cancels a run.
//   - run_turn.go starts and resumes a run's turn, and commits the runs that a tool schedules.
//   - run_work.go decides what a session's next run needs, and records its outcome. It also clears away the runs of a session that is gone.
//
// These files have jobs that take several commits, or that outlast a session. They may also commit with
// record.DB.Update, which simply runs again after a lost reply, so each commit must be harmless to repeat.
//
//   - fork.go forks a session, and keeps the records of its family.
//   - artifact.go saves artifacts within a change, and reads and deletes them.
//   - delete.go deletes a session, and erases a user.
//   - save.go gives events to a Memory, and moves the head's saved mark.
//   - delivery.go stores news within a change, and keeps it until it is delivered.
//   - usage_meter.go adds a turn's usage to its commits, and checks its budget.
//   - usage_late.go stores the usage that no commit of its turn has, and keeps an erased user's count of the day.
//   - approval_queue.go keeps an app's queue of approvals in step with each change, and reads it.
//   - listing_catchup.go adds to the lists what an earlier release has written.
//   - sweep.go finds what is due, and calls the files above to deal with it.
//
// These files are for a backend whose service keeps events, and not records, as Vertex AI Sessions does.
// It reaches them through package internal/core/journal. A Store never runs them, and they touch no database.
//
//   - journal.go says which records are made from a session's events, and what is stored beside each event.
//   - journal_plan.go turns a commit into events.
//   - journal_replay.go turns events into records, and takes in those that ADK has added.
//
// # Adding a kind of record
//
// Put new data in a new record. The last release shares the database during a deploy, and
// drops any field that it does not know when it rewrites a head, or user or app state.
//
//  1. Name the record in records.go. Its name decides when it is deleted. One from Key.record (records.go)
//     goes with its session. One from User.record (records.go) goes when the user is erased; start its
//     id with a lower-case letter. One in the app's partition stays. Do not start its id with "state.",
//     which appScan (records.go) reads on every turn.
//  2. Write it. For a session's record, call change.putRecord (update.go) in a step: the head guards it.
//     A record that sessions share needs a condition of its own. In a step, do as change.putArtifact (artifact.go)
//     does. Outside one, use record.DB.Update with putWrite (records.go). A write to a user's record must
//     also fail during an erase: see userChecked in change.writes (update.go).
//  3. If it can be the only record of its partition, write it with anchoredWrite (records.go) or
//     give it a Due. A copy of the store finds partitions only through the due index.
//  4. If it needs attention later, declare a new dueClass (records.go), set the write's Due with
//     dueClass.dueValue (records.go), and add a row to sweeper.choresAt (sweep.go). change.putRecord (update.go)
//     sets no Due, so build that write yourself. To act at a set time, give dueValue that time, and give the
//     chore the cutoff now. The chore must delete the record or change its Due, or every sweep does it again.
//     If the chore needs a package above this one, pass a function in a field of [Sweep], as Announce is.
//     To list it across an app's users, give it a Due from appIndex.dueValue (records.go), as a Feedback has.
//  5. If it holds what a user said or did, add it to the user's export, in functions/users.go.
//  6. On Vertex AI Sessions a record takes a session of its own, and a write from a small quota. If it is a session's,
//     and is only ever written with an event, add it to loggedNames (journal.go): it then travels with that event.
//  7. Add it to the table in docs/architecture.md, and test it in package storetest, which runs on every backend.
package sessionstore
