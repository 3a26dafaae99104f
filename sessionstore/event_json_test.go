package sessionstore_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func decodeEvent(t *testing.T, text string) *sessionstore.Event {
	t.Helper()
	var event sessionstore.Event
	if err := json.Unmarshal([]byte(text), &event); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return &event
}

// expectJSON compares the JSON of v with want, whatever the order of keys.
func expectJSON(t *testing.T, v any, want string) {
	t.Helper()
	var trees [2]any
	if err := errors.Join(jsonx.Convert(v, &trees[0]), jsonx.Unmarshal([]byte(want), &trees[1])); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(trees[0], trees[1]) {
		t.Errorf("got  %v\nwant %v", trees[0], trees[1])
	}
}

// imported stores the events and reads them back.
func imported(t *testing.T, events ...*sessionstore.Event) *sessionstore.Session {
	t.Helper()
	store, key := sessionstore.New(memstore.New(), sessionstore.Options{}), sessionstore.Key{App: "a", User: "u", ID: "s"}
	if _, err := store.Create(t.Context(), key, sessionstore.Seed{Events: events}); err != nil {
		t.Fatal(err)
	}
	session, err := store.Get(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

const emptyActions = `"artifactDelta":{},"requestedAuthConfigs":{},"requestedToolConfirmations":{}`

func TestSnakeCaseIsReadAndUsersKeysAreLeftAlone(t *testing.T) {
	event := decodeEvent(t, `{"id":"1","invocation_id":"i","author":"bot","long_running_tool_ids":["c"],
		"content":{"role":"model","parts":[{"function_call":{"id":"c","name":"f","args":{"order_no":9007199254740993}}}]},
		"actions":{"state_delta":{"my_key":{"inner_key":null}},"transfer_to_agent":"billing"},
		"usage_metadata":{"total_token_count":7},"custom_metadata":{"my_tag":1.50}}`)
	expectJSON(t, event, `{"id":"1","invocationId":"i","author":"bot","longRunningToolIds":["c"],
		"content":{"role":"model","parts":[{"functionCall":{"id":"c","name":"f","args":{"order_no":9007199254740993}}}]},
		"actions":{"stateDelta":{"my_key":{"inner_key":null}},"transferToAgent":"billing",`+emptyActions+`},
		"usageMetadata":{"totalTokenCount":7},"customMetadata":{"my_tag":1.50}}`)
}

func TestBytesAreReadInFourBase64Forms(t *testing.T) {
	want := []byte{0xfb, 0xff, 0xfe, 0xfb}
	for _, form := range []string{"+//++w==", "+//++w", "-__--w==", "-__--w"} {
		part := decodeEvent(t, `{"content":{"parts":[{"inlineData":{"data":"`+form+`"},"thoughtSignature":"`+form+`"}]}}`).Content.Parts[0]
		if !bytes.Equal(part.InlineData.Data, want) || !bytes.Equal(part.ThoughtSignature, want) {
			t.Errorf("%s gave %x and %x, want %x", form, part.InlineData.Data, part.ThoughtSignature, want)
		}
	}
}

func TestTimestampUnits(t *testing.T) {
	for text, want := range map[string]time.Time{
		"1750000000":                    time.Unix(1750000000, 0),
		"1750000000.123456":             time.UnixMicro(1750000000123456),
		"1750000000123":                 time.UnixMilli(1750000000123),
		`"2025-06-15T18:06:40.5+03:00"`: time.UnixMilli(1750000000500),
		"null":                          {},
	} {
		if got := decodeEvent(t, `{"timestamp":`+text+`}`).Time; !got.Equal(want) {
			t.Errorf("%s gave %v, want %v", text, got, want)
		}
	}
}

func TestTimestampsKeepEveryMicrosecond(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		want := time.UnixMicro(random.Int64N(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()))
		var got sessionstore.Event
		if err := jsonx.Convert(sessionstore.Event{Time: want}, &got); err != nil || !got.Time.Equal(want) {
			t.Fatalf("%v came back as %v, %v", want, got.Time, err)
		}
	}
}

func TestUnknownMembersSurviveTheStore(t *testing.T) {
	const members = `"id":"1","invocationId":"i","author":"bot","timestamp":1750000000.000001,"future_field":{"n":1.0},
		"content":{"parts":[{"text":"a"},{"text":"b","novelPart":[1]}]},
		"actions":{"stateDelta":{},"artifactDelta":{"a.txt":2},"requestedAuthConfigs":{},"requestedToolConfirmations":{},"endOfAgent":true}`
	session := imported(t, decodeEvent(t, `{`+members+`,"unset":null}`))
	expectJSON(t, session.Events[0], `{`+members+`,"customMetadata":{"seq":1}}`)
}

func TestMirrorsAreWrittenAndNeverApplied(t *testing.T) {
	const ops = `"stateOps":[{"op":"add","key":"n","value":2},{"op":"append","key":"list","value":"a"},
		{"op":"delete","key":"gone"},{"op":"add","key":"user:n","value":1}]`
	const common = `"id":"1","invocationId":"i","author":"bot","timestamp":1.000000`
	session := imported(t, decodeEvent(t, `{`+common+`,"customMetadata":{"seq":9,`+ops+`},
		"actions":{"stateDelta":{"plain":1,"n":99,"list":["stale","a"],"gone":null}}}`))
	expectJSON(t, session.State, `{"plain":1,"n":2,"list":["a"]}`)
	expectJSON(t, session.Events[0], `{`+common+`,"customMetadata":{"seq":1,`+ops+`},
		"actions":{"stateDelta":{"plain":1,"n":2,"list":["a"],"gone":null},`+emptyActions+`}}`)
}

func TestABadEventNamesItsField(t *testing.T) {
	for text, want := range map[string]string{
		`{"author":1}`:       "author: want a string",
		`{"timestamp":-1}`:   "timestamp: -1 is not a time",
		`{"timestamp":1e20}`: "timestamp: 1e20 is not a time",
		`{"content":{"parts":[{},{"inline_data":{"data":"!"}}]}}`: "content.parts[1].inlineData.data",
		`{"actions":{"stateDelta":[]}}`:                           "actions.stateDelta: want an object",
		`{"customMetadata":{"stateOps":{}}}`:                      "customMetadata.stateOps: want an array",
	} {
		if err := json.Unmarshal([]byte(text), new(sessionstore.Event)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave the error %v, want %q", text, err, want)
		}
	}
}

func TestSessionJSON(t *testing.T) {
	var session sessionstore.Session
	const text = `{"id":"s","app_name":"a","user_id":"u","last_update_time":1750000000500,"events":[{"invocation_id":"i"}],"state":{"my_key":1.0}}`
	if err := json.Unmarshal([]byte(text), &session); err != nil {
		t.Fatal(err)
	}
	expectJSON(t, session, `{"id":"s","appName":"a","userId":"u","lastUpdateTime":1750000000.500000,"state":{"my_key":1.0},
		"events":[{"id":"","invocationId":"i","author":"","actions":{"stateDelta":{},`+emptyActions+`}}]}`)
	session.State, session.Events = nil, nil
	expectJSON(t, session, `{"id":"s","appName":"a","userId":"u","lastUpdateTime":1750000000.500000,"state":{},"events":[]}`)
}
