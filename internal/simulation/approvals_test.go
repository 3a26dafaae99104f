package simulation

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A question is a request for approval that a client was shown.
type question struct {
	session sessionstore.Key
	id      string
}

var errAnswered = errors.New("the question is no longer open")

// approve answers some of the session's questions, one to a message, and each perhaps twice at once.
func (w *world) approve(dice *rand.Rand, key sessionstore.Key, name string) {
	for n := range 3 {
		var open question
		w.locked(func() {
			if i := slices.IndexFunc(w.questions, func(q question) bool { return q.session == key }); i >= 0 {
				open, w.questions = w.questions[i], slices.Delete(w.questions, i, i+1)
			}
		})
		if open.id == "" {
			return
		}
		var senders sync.WaitGroup
		for sender := range 1 + dice.IntN(2) {
			label := fmt.Sprintf("%s.answer%d.%d", name, n, sender)
			request, delay := turnRequest(key, messagePrefix+label), upTo(dice, time.Second)
			request.IdempotencyKey = label
			request.Message.Parts = append(request.Message.Parts, agent.Approve(open.id, dice.IntN(5) > 0).Parts...)
			senders.Go(func() {
				time.Sleep(delay)
				w.converse(label, request)
			})
		}
		senders.Wait()
	}
}

// A flow is a turn, with those that carried it on after a pause.
type flow struct {
	speakers []string
	// waiting holds the call that each open question is about.
	waiting map[string]*genai.FunctionCall
}

// noteQuestions records what an event asks, and returns its other calls.
func (w *world) noteQuestions(t *turn, event *sessionstore.Event, flows map[string]*flow) (others []*genai.FunctionCall) {
	for _, call := range event.Calls() {
		if call.Name != sessionstore.ConfirmationCall {
			others = append(others, call)
			continue
		}
		original := new(genai.FunctionCall)
		if err := jsonx.Convert(call.Args["originalFunctionCall"], original); err != nil {
			w.t.Fatal(err)
		}
		t.flow.waiting[call.ID], flows[call.ID] = original, t.flow
	}
	return others
}

// takeAnswer joins a turn to the flow that its message answers, and returns the call that is then open.
func (w *world) takeAnswer(t *turn, flows map[string]*flow) (open []*genai.FunctionCall) {
	t.flow = &flow{waiting: map[string]*genai.FunctionCall{}}
	for _, result := range t.message.Results() {
		t.flow = flows[result.ID]
		call := t.flow.waiting[result.ID]
		if delete(t.flow.waiting, result.ID); call == nil {
			w.t.Errorf("%s: %s answers a question a second time", repeatsNothing, t.message.Text())
			continue
		}
		w.approved[labelOf(call.Args)], open = result.Response["confirmed"] == true, append(open, call)
	}
	return open
}
