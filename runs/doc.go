// Package runs starts the turns that nobody waits for, and sends the news of them.
//
//	dispatcher := runs.New(runs.Config{Store: store, Runner: func(string) *agent.Runner { return runner }})
//	runner.Waker = dispatcher
//	dispatcher.Start()
//	defer dispatcher.Shutdown(ctx)
//
//	run, err := dispatcher.Create(ctx, sessionstore.RunRequest{Session: key, Message: agent.Text("Any news?"), Delay: time.Hour})
//
// A functions.Handler has a [Dispatcher] of its own. Read runs with the Store's GetRun and ListRuns.
//
// The stored run is the truth, and package sessionstore has every rule about it. A Dispatcher only sees
// that someone looks at the right time, and gives the store a Runner. A wake that is repeated or early does
// no harm, and one that is lost makes a run late: the next [Dispatcher.Sweep] finds it.
//
// # The files
//
//   - dispatcher.go accepts and cancels runs, and passes their jobs on to be woken.
//   - work.go does a job, for a queue, a timer or a sweep.
//   - queue.go says what a queue must do. Package runs/cloudtasks has one.
//   - timers.go takes a queue's place within one process.
//   - sweep.go does the jobs that are overdue.
package runs
