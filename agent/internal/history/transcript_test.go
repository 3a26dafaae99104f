package history

import (
	"math/rand/v2"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

func oneOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// randomLog makes a log with no regard for sense, as imports and outside appends may.
func randomLog(dice *rand.Rand) []*sessionstore.Event {
	signature := []byte("signed")
	events := make([]*sessionstore.Event, dice.IntN(12))
	for i := range events {
		events[i] = &sessionstore.Event{
			Seq: int64(i + 1), Author: oneOf(dice, "bot", "bot", "bot", "user", "user", "other", "system"), InvocationID: oneOf(dice, "1", "2"),
			Branch: oneOf(dice, "", "", "", "a", "b"), ErrorCode: oneOf(dice, "", "", CodeRejected),
		}
		if dice.IntN(6) == 0 {
			continue
		}
		events[i].Content = &genai.Content{Role: oneOf(dice, "", genai.RoleUser, genai.RoleModel)}
		for range dice.IntN(4) {
			id, name := oneOf(dice, "", "x", "y"), oneOf(dice, "pay", "pay", "look", "")
			call := &genai.Part{FunctionCall: &genai.FunctionCall{ID: id, Name: name}, ThoughtSignature: signature}
			result := &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: id, Name: name}}
			events[i].Content.Parts = append(events[i].Content.Parts, oneOf(dice, call, call, result, result,
				&genai.Part{Text: "hello"}, &genai.Part{Text: "hmm", Thought: true}, &genai.Part{},
				&genai.Part{ThoughtSignature: signature}, &genai.Part{VideoMetadata: &genai.VideoMetadata{}},
				genai.NewPartFromBytes([]byte{1}, "image/png")))
		}
	}
	return events
}

func TestAnyLogGivesAHistoryThatGeminiTakes(t *testing.T) {
	for seed := range uint64(2000) {
		dice := rand.New(rand.NewPCG(seed, 0))
		events := randomLog(dice)
		before, err := jsonx.Marshal(events)
		if err != nil {
			t.Fatal(err)
		}
		// Any event may be the one that a turn starts with, and any reduction or capacity may be in force.
		start := dice.IntN(len(events) + 1)
		turn := events[start:]
		if len(turn) == 0 || turn[0].Content == nil {
			turn = []*sessionstore.Event{{Author: "user", Content: &genai.Content{}}}
		}
		view := SessionView(Reader{Agent: "bot", Branch: oneOf(dice, "", "a", "a.c"), Siblings: []string{"b"}}, nil, events[:start], turn)
		view.Preface = oneOf(dice, nil, []*genai.Part{{Text: "be brief"}})
		repair := Repair{Limit: limitOf(oneOf(dice, 0, 1, 300, 5000), 0), Spans: []span{{dice.Int64N(12), dice.Int64N(12), reduction(dice.IntN(6))}}}
		for _, contents := range [][]*genai.Content{view.Contents(Repair{}), view.Contents(repair), view.MessageAlone().Contents} {
			if err := scripted.CheckHistory(contents); err != nil {
				t.Fatalf("seed %d: %v\n%s", seed, err, before)
			}
		}
		if after, _ := jsonx.Marshal(events); string(after) != string(before) {
			t.Fatalf("seed %d: the log changed from\n%s\nto\n%s", seed, before, after)
		}
	}
}
