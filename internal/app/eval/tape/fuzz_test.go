package tape

import (
	"encoding/json"
	"testing"
)

// A recording that is read loses nothing when its repeats are left out and put back.
func FuzzRecordings(f *testing.F) {
	f.Add(`{"hearth_recording":1,"runs":[{"exchanges":[
		{"at":"turn 1","step":"1","request":{"agent":"a","instruction":["x"],"messages":[{"user":"hi"}]},"response":{"modelVersion":"scripted"}},
		{"at":"turn 1","step":"2","request":{"tool":"t"},"response":1},
		{"at":"turn 1","step":"3","request":{"agent":"a","earlier_messages":1,"messages":[{}]}}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var recording Recording
		if json.Unmarshal([]byte(text), &recording) != nil || recording.expand() != nil {
			return
		}
		again := Recording{Format: recording.Format}
		for _, run := range recording.Runs {
			again.Runs = append(again.Runs, run.shortened())
		}
		if err := again.expand(); err != nil {
			t.Fatal(err)
		}
		for i, run := range recording.Runs {
			for j, want := range run.Exchanges {
				if got := again.Runs[i].Exchanges[j]; string(encoded(got)) != string(encoded(want)) {
					t.Fatalf("%s came back as %s", encoded(want), encoded(got))
				}
			}
		}
	})
}
