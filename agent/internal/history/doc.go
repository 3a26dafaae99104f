// Package history decides what a model is shown of a session's log. It does no I/O,
// and never changes the log. Package agent loads the events, calls the model and stores what comes of it.
//
// # From a log to a request
//
//  1. SessionView (view.go) makes a [View] for one agent, from the summary, the window of earlier
//     events and the running turn. It leaves out parallel branches, what happened inside agents that
//     ran as tools, and messages that a model refused outright. An agent that omits history
//     uses ViewFromSeq (view.go) instead, and one that runs as a tool uses NestedView (view.go).
//     If turns have left the window with no summary to come, View.InSteps (steps.go) chooses where it starts.
//  2. StoredRepair (repair.go) reads from the log what this model has refused before. The result is
//     a [Repair]: events to reduce, a summary to hide, and a limit on size. Usually it is empty.
//  3. View.LayOut (view.go) takes the Repair, and has View.render (view.go) go through the
//     summary, the earlier events, the message and the events after it.
//  4. Each event that the Repair does not hide goes to transcript.addEvent (transcript.go). That first
//     has eventFormat.reduceParts (transcript.go) leave out the parts that the Repair names.
//     A file that is not shown becomes a line from File.placeholder (files.go).
//     A message from a system gets a first line from senderNotice (transcript.go).
//  5. Then it puts the parts where providers accept them, with each
//     result right after its call. Another agent's words, and any call or result that has no valid
//     place, become text in the user's voice through narrate (transcript.go).
//  6. If the Repair has a limit and the history is over it, View.fit (fit.go) chooses what else
//     to give up, and View.render (view.go) runs again after each choice.
//
// # When the provider refuses the request
//
//  1. View.Diagnose (repair.go) reads the error, and says whether the history may be the cause.
//     View.DiagnoseReply (repair.go) does the same for a reply that is empty, blocked or cut short.
//  2. If it may, Search.Next (search.go) proposes another Repair, and package agent sends the history
//     that it gives. That repeats until the provider takes one, or the steps run out. Some steps first
//     ask for a probe with View.MessageAlone (view.go), since no repair helps if that is refused too.
//  3. Search.Accepted (search.go) returns the Repair to remember. Note (repair.go) encodes it for the
//     metadata of the model's reply, where later turns find it. That is skipped if
//     Search.Lasting (search.go) says that the Repair is for this turn only.
//
// # When the history grows long
//
//  1. SummaryCut (summary.go) says whether a summary is due, and how many events it replaces.
//  2. SummaryInput.Add (summary.go) turns those events into lines of text, and SummaryInput.Sections (summary.go)
//     divides them into one section that all agents share and one for each parallel branch.
//  3. Package agent has a model summarise each section, from the texts of Section.Records (summary.go).
//  4. SummaryInput.Summary (summary.go) joins the sections. In later turns, summaryFor (summary.go)
//     picks those that an agent may read.
//
// # The files
//
//   - view.go picks the events that an agent may read, puts them in order, and estimates their size.
//   - transcript.go reduces one event, and keeps the rules that providers have for a history.
//   - files.go finds and names the conversation's files, and writes the text that stands for one.
//   - fit.go cuts a history down to a budget of bytes.
//   - steps.go has a history that meets a limit lose several turns or files at once, so that its start seldom changes.
//   - repair.go diagnoses a refusal, defines Repair, and writes and reads the note that stores one.
//   - search.go chooses the Repairs to try after a refusal.
//   - summary.go says when to summarise, and prepares what the summarising model reads.
package history
