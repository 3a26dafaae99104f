package functions_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// A request for a run is refused as input and stores nothing, or gives a run that can be read back, with a time in range.
func FuzzRunRequests(f *testing.F) {
	f.Add(`"runAt":"2032-12-31T23:59:59.9999999+23:59"`)
	f.Add(`"delay_seconds":1e-9,"trigger":"shipping"`)
	f.Add(`"cron":"0 9 29 2 */7","timeZone":"Pacific/Kiritimati"`)
	f.Fuzz(func(t *testing.T, members string) {
		api := inMemory(t).start(withQueue, onNewYearsDay).API
		response := api.Do("POST", runsPath, runBody("hi", members))
		if response.Status != http.StatusAccepted {
			apitest.Equal(t, "the class of "+response.Body, response.Status/100, 4)
			apitest.Equal(t, "the runs", api.Do("GET", userPath+"/runs", "").Body, `{"runs":[]}`)
			return
		}
		run := accepted(response)
		apitest.Equal(t, "the run, read back", api.Do("GET", runsPath+"/"+run.ID, "").Body, response.Body)
		isTooLate := run.Cron == "" && run.RunAt.After(time.Date(2033, 1, 1, 0, 0, 0, 0, time.UTC))
		apitest.Equal(t, "the time of "+response.Body+" is out of range", isTooLate || run.RunAt.Unix() < 0, false)
	})
}

// A page token is refused as input, or leads to nothing of another user's or another app's.
func FuzzTokensOfLists(f *testing.F) {
	f.Add("MDAwMDAwMDAwMDAwMDAwMC4wMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMA") // the first place in an app's list
	f.Add("MA")
	f.Add("Li4vAP8")
	f.Fuzz(func(t *testing.T, token string) {
		w := inMemory(t)
		api := w.start(withQueue, w.withRefunds, func(s *setup) { s.Apps["other"] = w.shop() })
		api.Do("PUT", chatPath+"/feedback/"+api.Say(chat, "use refund").Events()[0].InvocationID, `{"score":1}`).OK()
		api.Do("POST", userPath+"/memory", `{"text":"Is called u1."}`).OK()
		createRun(api.API, "u1")
		for _, list := range []string{"other/sessions", "other/approvals", "other/feedback", "shop/users/u2/runs", "shop/users/u2/memory"} {
			response := api.Do("GET", "/apps/"+list+"?pageSize=5&pageToken="+url.QueryEscape(token), "")
			if response.Status != http.StatusOK {
				response.Fails(400, "invalid_input", "token")
				continue
			}
			apitest.Equal(t, "a leak in "+response.Body, strings.Contains(response.Body, "u1"), false)
		}
	})
}

// Whatever the model answers when it is asked for facts, the message is kept, and each fact cites the user's own words.
func FuzzAnswersForFacts(f *testing.F) {
	f.Add(`{"facts":[{"text":"A","sources":["m1"],"replaces":["n1","n2","f1"]},{"text":"B","sources":["m2","m1"],"replaces":["n1"],"profile":true}]}`)
	f.Add("```json\n" + `{"facts":[{"text":"C","sources":["m2"]},null],"retracted":[{"id":"f1","sources":["m1"]},{"id":"n1","sources":["m0"]}]}` + "\n```")
	f.Fuzz(func(t *testing.T, answer string) {
		w := inMemory(t)
		api := w.start(w.withFacts)
		api.Do("POST", userPath+"/memory", `{"text":"By hand.","profile":true}`).OK()
		api.Say(chat, "I live in Oulu.").OK()
		w.replyWith(&scripted.Reply{Text: answer})
		api.Do("POST", chatPath+"/end", "").OK()

		apitest.Contains(t, "the memories", textsAt(api, "?history=true"), "I live in Oulu.", "By hand.")
		var found struct {
			Memories []struct {
				Content json.RawMessage
				Sources []struct{ EventID string }
			}
		}
		api.Do("GET", userPath+"/memory?kind=fact&history=true", "").Decode(&found)
		message := api.Session(chat).Events[0]
		for _, fact := range found.Memories {
			citesTheUser := len(fact.Sources) == 1 && fact.Sources[0].EventID == message.ID
			if !citesTheUser && !strings.Contains(string(fact.Content), `"By hand."`) {
				t.Errorf("%s cites %v", fact.Content, fact.Sources)
			}
		}
	})
}
