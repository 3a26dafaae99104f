package runs_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A tearingBackend cuts one commit short as a crash does on Vertex AI Sessions: its runs and its news are written, and its events are not.
type tearingBackend struct {
	backend.Backend
	untilTear atomic.Int64
	// lands says which of those writes land.
	lands func(id string) bool
}

func (b *tearingBackend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	if b.untilTear.Add(-1) != 0 {
		return b.Backend.Commit(ctx, writes)
	}
	landed := slices.DeleteFunc(slices.Clone(writes), func(w backend.Write) bool {
		return w.Op != backend.Put || w.If != backend.Any || strings.Contains(w.Key.ID, ".log.") || !b.lands(w.Key.ID)
	})
	_, err := b.Backend.Commit(ctx, landed)
	return nil, errors.Join(errors.New("crashed"), err)
}

func TestARunOutlivesACommitThatIsCutShort(t *testing.T) {
	for name, lands := range map[string]func(string) bool{
		"all":        func(string) bool { return true },
		"the agenda": func(id string) bool { return strings.HasSuffix(id, "agenda") },
		"the rest":   func(id string) bool { return !strings.HasSuffix(id, "agenda") },
	} {
		// The commits are those of the run, its message, its call, the result, the answer and the outcome.
		for commit := range int64(6) {
			t.Run(fmt.Sprint(name, commit), func(t *testing.T) {
				inBubble(t, func(r *rig) {
					tearing := &tearingBackend{Backend: r.db.Backend, lands: lands}
					r.db.Backend = tearing
					a := r.start(new(heldQueue).use)
					r.ok(r.say(a, agent.Text("hi")))
					tearing.untilTear.Store(commit + 1)
					keyed := request{Session: chat, Message: agent.Text("use order"), IdempotencyKey: "k"}
					run, err := a.Create(r.Context(), keyed)
					if err != nil {
						run = r.create(a, "", keyed)
					}
					for range 3 {
						_, err := a.Sweep(r.Context())
						r.ok(err)
						r.pass(time.Minute)
					}
					apitest.Equal(r, "it was cut short", tearing.untilTear.Load() <= 0, true)
					apitest.Equal(r, "it has ended", r.get(run).Status.Ended(), true)
					apitest.Equal(r, "messages", strings.Count(r.outline(), "use order"), 1)
					apitest.Equal(r, "the tool ran twice", r.toolRuns.Load() > 1, false)
					apitest.Equal(r, "the last id", r.news[len(r.news)-1].ID, r.news[0].ID)
				})
			})
		}
	}
}
