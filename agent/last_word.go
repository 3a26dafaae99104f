package agent

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hearth/hearth/sessionstore"
)

// answerKey is where an event's metadata says which of its results is the agent's answer.
// The event's actions cannot, since all of its results share them. A later event's note replaces it.
const answerKey = "hearth/answer"

// A callPlace orders calls as the model made them. The zero value comes before any call.
type callPlace struct {
	// Seq is that of the model's reply.
	Seq   int64 `json:"seq"`
	Index int   `json:"index"`
}

func (c *Call) place() callPlace { return callPlace{Seq: c.seq, Index: c.index} }

func (p callPlace) before(other callPlace) bool {
	if p.Seq != other.Seq {
		return p.Seq < other.Seq
	}
	return p.Index < other.Index
}

// An answerNote is what is kept under answerKey.
type answerNote struct {
	CallID string `json:"callId"`
	callPlace
}

// A lastWord is what a group of calls has come to, if a result ends the agent's work.
// Results are stored in any order, and by several attempts, yet the last call that gives an answer decides.
type lastWord struct {
	// given says that a result ends the agent's work.
	given bool
	// answer is that result, unless it only ends a loop. place is its call's.
	answer map[string]any
	place  callPlace
	// keyIsSet says that a tool's own change to the output key is stored already.
	keyIsSet bool
}

// add takes in a call's result, which is about to be stored in the event.
func (w *lastWord) add(call *Call, event *sessionstore.Event) {
	if !call.Actions.SkipSummarization || call.place().before(w.place) {
		return
	}
	w.given = true
	event.Actions.SkipSummarization = true
	if call.Actions.Escalate {
		return
	}
	w.answer = call.result
	w.place = call.place()
	noteAnswer(event, answerNote{call.ID, w.place})
}

// recallLastWord returns what the results that an earlier attempt stored have come to.
func (a *LLM) recallLastWord(stored []*sessionstore.Event) lastWord {
	var w lastWord
	isOutput := func(op sessionstore.Op) bool { return op.Key == a.OutputKey }
	for _, event := range stored {
		w.given = w.given || event.Actions.SkipSummarization
		w.keyIsSet = w.keyIsSet || slices.ContainsFunc(event.Delta, isOutput)
		answer, place := notedAnswer(event)
		if answer != nil {
			w.answer = answer
			w.place = place
		}
	}
	return w
}

// withAnswerNoted returns a custom agent's event, or a copy that notes its last result if that is the agent's answer.
func withAnswerNoted(event *sessionstore.Event) *sessionstore.Event {
	results := event.Results()
	if len(results) == 0 || !event.Actions.SkipSummarization || event.Actions.Escalate {
		return event
	}
	noted := *event
	noteAnswer(&noted, answerNote{CallID: results[len(results)-1].ID})
	return &noted
}

func noteAnswer(event *sessionstore.Event, note answerNote) {
	metadata := map[string]json.RawMessage{}
	maps.Copy(metadata, event.Metadata)
	metadata[answerKey], _ = json.Marshal(note) // It has only a string and integers.
	event.Metadata = metadata
}

// notedAnswer returns the result that an event notes as an agent's answer, or nil.
func notedAnswer(event *sessionstore.Event) (map[string]any, callPlace) {
	data := event.Metadata[answerKey]
	if data == nil {
		return nil, callPlace{}
	}
	var note answerNote
	err := json.Unmarshal(data, &note)
	if err != nil {
		return nil, callPlace{}
	}
	for _, result := range slices.Backward(event.Results()) {
		if result.ID == note.CallID {
			return result.Response, note.callPlace
		}
	}
	return nil, callPlace{}
}
