package mcp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

// padResults makes the reply to each call of a tool so many bytes long.
func padResults(server http.Handler, size int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		recorder := httptest.NewRecorder()
		server.ServeHTTP(recorder, r)
		reply := recorder.Body.String()
		if strings.Contains(reply, "ran as call") {
			reply = strings.Repeat(" ", size-len(reply)) + reply
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(recorder.Code)
		_, _ = io.WriteString(w, reply)
	})
}

func TestAMessageMayFillItsLimitAndNotAByteMore(t *testing.T) {
	for size, want := range map[int]string{16 << 20: "count ran as call 1", 16<<20 + 1: "may or may not"} {
		url := serve(t, padResults(listing(tool("count")), size))
		apitest.Contains(t, "the answer", newBot(t, overHTTP(url, "")).say("count"), want)
	}
}
