// Package agent runs agents, one turn at a time, against a session store.
//
// An [LLM] is a model with an instruction and tools. [NewTool] makes a tool of a Go function, and
// [Sequence], [Parallel], [Loop] and [AsTool] combine agents. A [Runner] gives an agent a user's
// message and yields the events that follow, each after it is committed. Nothing is kept between
// turns but what is in the store, so any process can run any turn, or finish one that another began.
//
// The rest of this comment is for those who read or change the package.
//
// # Four words
//
//   - A turn is one message and all that the agents do about it.
//   - An attempt is one process's try at a turn. A turn that is resumed has several.
//   - An invocation is one run of one agent within a turn.
//   - The checkpoint says how far each invocation has come. It is committed with the events that it accounts for.
//
// # One turn, from start to end
//
// A user sends a line of text to an LLM with no tools, and the model answers with a line of text.
//
//  1. Runner.Run (runner.go) starts a span. Runner.runTurn (runner.go) then calls [sessionstore.Store.Begin],
//     which commits the message and takes the session. If the request repeats one whose turn has
//     finished, the store replays that turn's events, and no agent runs.
//  2. attempt.run (runner.go) calls attempt.drive (runner.go), which sets the turn's time limit. Then
//     attempt.forwardEvents (runner.go) starts a goroutine for the agents, and stays on the caller's goroutine to yield their events.
//  3. On the new goroutine, attempt.runRoot (runner.go) has attempt.restore (attempt.go) load any
//     checkpoint. attempt.runAgent (invocation.go) makes an Invocation and calls the agent's Run method.
//  4. LLM.Run (llm.go) has Invocation.withCallbacks (invocation.go) run the agent's callbacks around
//     LLM.converse (llm.go). That calls LLM.round (llm.go) until the agent has answered.
//  5. LLM.askModel (llm.go) begins with LLM.newPrompt (prompt.go), which fills the instruction
//     from state. LLM.view (prompt.go) chooses the part of the log that the agent may read.
//  6. prompt.reply (model.go) counts a model call, and would ask again after an empty or malformed reply.
//     Below it, prompt.sendRepairing (repair.go) has package agent/internal/history turn the view into
//     contents, and would try a plainer history if the provider refused this one.
//  7. prompt.call (model.go) builds the request and runs the before-model callbacks. It lets
//     summaryJob.startIfDue (summary.go) start a summary beside the call. Then attempt.callModel (model.go) checks the
//     user's budget, calls the model, and gives the store its usage, which goes in the next commit.
//  8. eventOf (llm.go) makes an event of the reply, and LLM.holdAnswer (llm.go) passes it to
//     Invocation.hold (invocation.go). The answer is now held, with any changes to State, but not yet stored.
//  9. The agent returns, and attempt.end (attempt.go) calls [sessionstore.Turn.End]. That one commit
//     stores the answer and frees the session. attempt.drive (runner.go) then yields the answer.
//  10. attempt.run (runner.go) waits for a summary that is still being written, or hands that wait to the caller.
//
// If a step fails, attempt.endWithError (attempt.go) ends the turn as cancelled, suspended or failed.
//
// # A tool call
//
// Each round begins with LLM.listTools (prompt.go). If the model's reply has calls, step 8 makes its event and goes on like this.
//
//  1. Invocation.commitCalls (llm.go) stores the reply before any tool runs. attempt.commit (attempt.go) writes it
//     with the checkpoint, and attempt.deliver (runner.go) waits until the caller's loop has taken it.
//  2. Invocation.openCalls (call.go) makes a Call of each stored call that has no result.
//  3. LLM.runCalls (calls.go) runs them concurrently. For each, LLM.runCall (call.go) runs the tool
//     callbacks and the function. An error from either becomes the call's result, unless it
//     asks for approval, the turn is stopping, or a nested agent has failed.
//  4. callGroup.finish (calls.go) commits the results with their changes to State. If one call is slow,
//     callGroup.storeEarlyResults (calls.go) has committed the others' results already.
//  5. The next round asks the model again, unless a result has ended the agent's work or made a transfer.
//
// # A pause, and the approval that ends it
//
//  1. Call.checkRunnable (call.go), or the tool itself, returns the error of [AskApproval].
//     Invocation.holdQuestions (pause.go) holds a question for the user or for staff, and notes a wait in the agent's progress.
//  2. LLM.converse (llm.go) returns [ErrPaused], and each agent above passes it on. attempt.end (attempt.go)
//     stores the question and the checkpoint, and frees the session, all in one commit.
//  3. The answer arrives as the message of a new turn, which starts from that checkpoint as a resume does.
//     Invocation.takeDueCalls (pause.go) matches the answer with the wait.
//  4. LLM.runDue (pause.go) has the store mark the approved call as started, and then runs it like any other.
//
// A long-running call asks no question. Its wait starts in callGroup.takeResults (calls.go), and the model may
// comment before the turn pauses: see agentProgress.mustPause (attempt.go). The client's message is the
// call's result, so the call does not run again.
//
// # A resume after a crash
//
// The client repeats its request with the same idempotency key. The store returns the same turn with its
// events and checkpoint, and the root agent runs again from the top. These functions skip what is done:
//
//   - attempt.runAgent (invocation.go) skips an agent that has finished.
//   - Invocation.withCallbacks (invocation.go) skips the callbacks, or the body, that have run.
//   - Invocation.commitOnce (invocation.go) skips an event that a custom agent has emitted already.
//   - LLM.round (llm.go) takes up a stored reply's open calls, and does not ask the model for that reply again.
//   - callGroup.runOne (calls.go) runs an open call again only if that is safe, and otherwise reports it as interrupted.
//
// A reply that was not stored is asked for again. The temp: keys that were set during the turn are lost,
// and State.lookup (state.go) returns an error for them. Those of the request come back with it.
//
// # The files, and what each may touch
//
// These files run any kind of agent. None of them calls a model or a tool.
//
//   - agent.go has the Agent interface, Turn, the callback types and Validate. It does no I/O.
//   - runner.go begins a turn, runs the root agent, and yields the events. It is the only file that takes a session.
//   - attempt.go has the checkpoint and what a turn's agents share. It is the only file that commits an agent's events or ends a turn.
//     After a cancel it reads the turn's last events back from the store.
//   - invocation.go runs one agent. It holds that agent's events and progress, and passes them to the attempt to commit.
//   - failure.go logs a turn that failed, and marks the errors that an end user may not read. It stores nothing.
//   - state.go is the State that agents and tools read and change. It collects changes, and stores nothing.
//   - flow.go has Sequence, Parallel, Loop and transfers. It has the attempt commit each parallel agent's last events.
//
// These files are the LLM agent.
//
//   - llm.go is the loop of rounds. It holds or commits the model's replies, through the Invocation.
//   - prompt.go builds requests: it fills templates, and lists the functions on offer. It reads state, artifacts and the log, and commits nothing.
//   - model.go has the Model interface, the retries and the model callbacks. It is the only file that calls Model.Generate.
//   - estimate.go estimates the tokens of a call that has no report of them. It does no I/O.
//   - repair.go tries plainer histories after a refusal. It calls the model through model.go, and notes what worked on the reply.
//   - output.go enforces OutputSchema, for which it may ask the model once more, and sets OutputKey in State. It commits nothing.
//   - summary.go writes summaries on a goroutine of its own. It calls a model through model.go, reads
//     the backlog from the store, and stores summaries there. It commits no event.
//
// This file runs outside any turn.
//
//   - extractor.go asks a model for facts, through model.go and the plugins. It has the store check the user's budget and count the call.
//
// These files run tools.
//
//   - tool.go has Tool and Function. It starts no call.
//   - call.go runs one call between its callbacks. It is the only file that starts a call's function, and it commits nothing.
//   - tap.go lets an evaluation record a call of a tool or a model, or answer in its place.
//   - tap_parallel.go runs parallel agents in a fixed order for an evaluation.
//   - calls.go runs a reply's calls together. It holds or commits their results, through the Invocation.
//   - pause.go has the calls that wait for the client. It holds their questions, reads the model's replies
//     that made them back from the store, and has the store mark approved calls as started.
//
// These files run plugins. Their hooks around a model call and a tool are called in model.go and call.go, ahead of the agent's own.
//
//   - plugin.go says what a plugin is. It does no I/O.
//   - plugin_run.go runs the hooks around a turn and an agent, and those for failures. It commits their changes to State, through the Invocation.
//   - plugin_screen.go passes messages and events through the hooks that may edit them. It commits nothing.
//
// These files hold the built-in tools.
//
//   - agent_tool.go runs an agent within a call, and has the attempt commit that agent's last events.
//   - nested_steps.go notes such an agent's steps in the checkpoint. After a pause it reads them back from the store.
//   - artifact.go reads artifacts and the conversation's files from the store, and saves artifacts into State.
//   - memory.go searches, saves and forgets long-term memory. It is the only file that calls the [memorybank.Keeper].
//   - runs.go plans a tool's changes to the session's runs, and saves them into State. It also has the Waker.
//   - search.go has the tools that Gemini runs itself. It calls the model through model.go.
//
// So this package writes to a session in four places: runner.go begins the turn, attempt.go commits and
// ends it, pause.go marks approved calls, and summary.go stores summaries. SaveToMemory (memory.go)
// leaves its writes to the Keeper.
//
// # Where an addition goes
//
//   - A tool that needs only the exported API goes in package agent/tools. Make it with [NewTool], and
//     implement [RequestPreparer] if it must change the request.
//   - A model provider is a package beside agent/gemini and agent/openai that implements [Model].
//   - A kind of agent goes in flow.go. Wrap its body in Invocation.withCallbacks (invocation.go), and run other agents
//     with Invocation.Run (invocation.go). Invocation.delegate (invocation.go) saves a commit, but is safe only if
//     nothing reads their state or events afterwards. The agent must make the same calls in the same order on a resume.
//   - A setting of an LLM is a field of LLM (llm.go). Check it in LLM.Validate (llm.go), and apply
//     it in prompt.request (prompt.go) if it changes the request.
//   - A rule about what a model is shown of the log goes in package agent/internal/history.
//   - Anything that a resume must know goes in agentProgress (attempt.go). Its JSON is stored, and an older
//     binary drops the fields that it does not know, so a missing field must be safe.
package agent
