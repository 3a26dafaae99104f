package vertexapi

import (
	"strings"
	"testing"
)

func FuzzURLs(f *testing.F) {
	f.Add("vertex://demo/us-central1/12")
	f.Add("vertex://demo/a.example%2F/../1?x=1")
	f.Fuzz(func(t *testing.T, address string) {
		r, err := Parse(address, "vertex", "ENGINE")
		if err == nil {
			_, err = r.Options("127.0.0.1:1", nil)
		}
		// The location becomes a part of a host's name, and each part a step of a resource's.
		if err == nil && (strings.ContainsAny(r.Location, "./:@#? ") || strings.Count(r.Parent()+"/"+r.ID, "/") != 4) {
			t.Errorf("%q gave %+v", address, r)
		}
	})
}
