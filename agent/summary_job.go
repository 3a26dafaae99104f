package agent

import (
	"context"
	"sync"

	"github.com/hearth/hearth/sessionstore"
)

// A summaryJob writes one turn's summaries, one after another, on a goroutine of its own.
type summaryJob struct {
	run    *run
	ctx    context.Context
	cancel context.CancelFunc

	mu sync.Mutex
	// busy is open while the goroutine runs, and nil otherwise.
	busy chan struct{}
	// turnEnded says that the turn will have no more events.
	turnEnded bool
	// written is the last summary that the job stored.
	written *sessionstore.Summary
	// spent says that a summary failed or left a backlog. The rest is for later turns.
	spent bool
}
