package abridge

import "testing"

func TestTextKeepsBothEnds(t *testing.T) {
	// A limit that is what remains of another can be negative.
	for maxBytes, want := range map[int]string{8: "abcdefgh", 4: "ab […] gh", 0: " […] ", -6: " […] "} {
		if got := Text("abcdefgh", maxBytes); got != want {
			t.Errorf("at %d bytes: got %q, want %q", maxBytes, got, want)
		}
	}
}
