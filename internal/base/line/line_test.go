package line_test

import (
	"context"
	"errors"
	"testing"

	"github.com/hearth/hearth/internal/base/line"
)

func TestPlacesComeUpInOrder(t *testing.T) {
	var lines line.Lines[string]
	first, quitter, last := lines.Join("a"), lines.Join("a"), lines.Join("a")
	if !first.AtFront() || quitter.AtFront() || !lines.Join("b").AtFront() {
		t.Fatal("the first of each line, and nobody else, must be at its front")
	}
	quitter.Leave()
	quitter.Leave()
	if last.AtFront() {
		t.Fatal("leaving the middle let the last pass the first")
	}
	first.Leave()
	if err := last.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	last.Leave()
	if !lines.Join("a").AtFront() {
		t.Fatal("an empty line made a newcomer wait")
	}
}

func TestWaitEndsWithTheContextsCause(t *testing.T) {
	var lines line.Lines[int]
	lines.Join(1)
	cause := errors.New("gave up")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if err := lines.Join(1).Wait(ctx); !errors.Is(err, cause) {
		t.Errorf("the error is %v, want %v", err, cause)
	}
}
