package functions_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestNoRouteSendsALongListWithEveryAppend(t *testing.T) {
	t.Parallel()
	const appends, noteBytes = 30, 5000
	api := inMemory(t).start()
	api.Say(chat, "hi").OK()
	var notes []string
	for i := range appends {
		note := apitest.Quote(fmt.Sprint(i, strings.Repeat(".", noteBytes)))
		notes = append(notes, note)
		api.Do("PATCH", chatPath+"?recent=0", `{"stateOps":[{"op":"append","key":"notes","value":`+note+`}]}`).OK()
	}
	mirror := `"stateDelta":{"notes":[` + strings.Join(notes, ",") + `]}`

	replies := map[string]apitest.Response{
		"the session": api.Do("GET", chatPath, ""),
		"its export":  api.Do("GET", chatPath+"/export", ""),
		"its stream":  api.Do("GET", chatPath+"/stream?after=0", ""),
		"a fork":      api.Do("POST", chatPath+"/fork", "{}"),
	}
	for what, reply := range replies {
		body := reply.OK().Body
		apitest.Equal(t, what+" mirrors the whole list", strings.Contains(body, mirror), true)
		// A note is in the state, in its own event and in the last mirror.
		apitest.Equal(t, what+" has each note about three times", len(body) < 4*appends*noteBytes, true)
	}
}
