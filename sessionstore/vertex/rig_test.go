package vertex_test

import (
	"context"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	aiplatform "cloud.google.com/go/aiplatform/apiv1beta1"
	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/genai"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/internal/testkit/apitest"
	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/vertex"
)

// This file has what the tests share: a Store on the stand-in, and Google's own client to play another program.

func init() { vertexapi.FirstPause = time.Millisecond }

const engine = "projects/demo/locations/us-central1/reasoningEngines/1"

var chat = ss.Key{App: "shop", User: "ada", ID: "chat"}

type rig struct {
	*testing.T
	standIn *vertexai.Server
	backend *vertex.Backend
	store   *ss.Store
	client  *aiplatform.SessionClient
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, standIn: vertexai.New(t)}
	r.standIn.SetQuota(vertexai.Quota{})
	var err error
	r.backend, err = vertex.New(t.Context(), vertex.Config{Project: "demo", Location: "us-central1", Engine: "1", EmulatorHost: r.standIn.Addr()})
	r.ok(err)
	options, err := googleapi.EmulatorOptions(r.standIn.Addr())
	r.ok(err)
	r.client, err = aiplatform.NewSessionClient(t.Context(), options...)
	r.ok(err)
	t.Cleanup(func() { r.ok(errors.Join(r.backend.Close(), r.client.Close())) })
	r.store = ss.New(r.backend, ss.Options{})
	return r
}

// editSessions connects the store anew, so that each session that it gets passes through edit.
func (r *rig) editSessions(edit func(*vertexpb.Session)) {
	r.onReply(func(reply any) {
		if session, ok := reply.(*vertexpb.Session); ok {
			edit(session)
		}
	})
}

// onReply connects the store anew, so that see is called with each reply before the store has it.
func (r *rig) onReply(see func(reply any)) {
	intercept := func(ctx context.Context, method string, in, out any, on *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := call(ctx, method, in, out, on, options...)
		see(out)
		return err
	}
	connection, err := grpc.NewClient("passthrough:///"+r.standIn.Addr(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(intercept))
	r.ok(err)
	r.ok(r.backend.Close())
	options := []option.ClientOption{option.WithGRPCConn(connection)}
	r.backend, err = vertex.New(r.Context(), vertex.Config{Project: "demo", Location: "us-central1", Engine: "1", ClientOptions: options})
	r.ok(err)
	r.store = ss.New(r.backend, ss.Options{})
}

// cold returns the Store of a process that has just started.
func (r *rig) cold() *ss.Store { return ss.New(r.backend.Cold(), ss.Options{}) }

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) fails(err, kind error, mention string) {
	r.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		r.Fatalf("the error is %v, want %v and %q", err, kind, mention)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (r *rig) state(text string) (state ss.State) {
	r.Helper()
	r.ok(json.Unmarshal([]byte(text), &state))
	return state
}

func (r *rig) create(key ss.Key, state string) {
	r.Helper()
	r.ok(errOf(r.store.Create(r.Context(), key, ss.Seed{State: r.state(state)})))
}

func says(author, text string) *ss.Event {
	return &ss.Event{Author: author, Content: genai.NewContentFromText(text, genai.RoleModel)}
}

func request(key ss.Key, text string) ss.TurnRequest {
	return ss.TurnRequest{Session: key, Message: genai.NewContentFromText(text, genai.RoleUser), Create: true}
}

func (r *rig) begin(store *ss.Store, request ss.TurnRequest) *ss.Turn {
	r.Helper()
	turn, err := store.Begin(r.Context(), request)
	r.ok(err)
	r.Cleanup(func() { _, _ = turn.End(ss.Suspended, ss.Step{}) })
	return turn
}

func (r *rig) end(turn *ss.Turn, events ...*ss.Event) {
	r.Helper()
	r.ok(errOf(turn.End(ss.Completed, ss.Step{Events: events})))
}

// turn runs a plain turn, which answers a text with "re " and that text.
func (r *rig) turn(store *ss.Store, key ss.Key, text string) {
	r.Helper()
	r.end(r.begin(store, request(key, text)), says("bot", "re "+text))
}

func (r *rig) change(key ss.Key, delta ss.Delta) {
	r.Helper()
	r.ok(errOf(r.store.Append(r.Context(), key, &ss.Event{Author: ss.UserAuthor, Delta: delta})))
}

func (r *rig) set(key ss.Key, state string) {
	r.Helper()
	r.change(key, r.state(state).Delta())
}

// each checks a session as this process has it, and as a new one does.
func (r *rig) each(key ss.Key, check func(who string, session *ss.Session)) {
	r.Helper()
	for who, store := range map[string]*ss.Store{"warm": r.store, "cold": r.cold()} {
		session, err := store.Get(r.Context(), key)
		r.ok(err)
		check(who, session)
	}
}

func texts(events []*ss.Event) string {
	var all []string
	for _, event := range events {
		all = append(all, event.Text()+event.ErrorCode)
	}
	return strings.Join(all, "|")
}

func (r *rig) hasLog(key ss.Key, want string) {
	r.Helper()
	r.each(key, func(who string, session *ss.Session) {
		r.Helper()
		apitest.Equal(r, who+" log", texts(session.Events), want)
	})
}

func (r *rig) hasState(key ss.Key, want string) {
	r.Helper()
	r.each(key, func(who string, session *ss.Session) {
		r.Helper()
		apitest.Equal(r, who+" state", r.json(session.State), want)
	})
}

func (r *rig) json(value any) string {
	r.Helper()
	data, err := json.Marshal(value)
	r.ok(err)
	return string(data)
}

// writesOf counts the writes that the service gets while do runs.
func (r *rig) writesOf(do func()) int {
	count := func() int {
		calls := r.standIn.Calls()
		return calls["CreateSession"] + calls["UpdateSession"] + calls["DeleteSession"] + calls["AppendEvent"]
	}
	before := count()
	do()
	return count() - before
}

// The service, as another program sees it.

func all[T any](r *rig, next func() (T, error)) (items []T) {
	r.Helper()
	for {
		item, err := next()
		if errors.Is(err, iterator.Done) {
			return items
		}
		r.ok(err)
		items = append(items, item)
	}
}

func (r *rig) sessions(filter string) []*aiplatformpb.Session {
	return all(r, r.client.ListSessions(r.Context(), &aiplatformpb.ListSessionsRequest{Parent: engine, Filter: filter}).Next)
}

func (r *rig) events(id string) []*aiplatformpb.SessionEvent {
	return all(r, r.client.ListEvents(r.Context(), &aiplatformpb.ListEventsRequest{Parent: engine + "/sessions/" + id}).Next)
}

func (r *rig) serviceState(id string) string {
	r.Helper()
	session, err := r.client.GetSession(r.Context(), &aiplatformpb.GetSessionRequest{Name: engine + "/sessions/" + id})
	r.ok(err)
	return r.json(session.GetSessionState().AsMap())
}

// createForeign creates a session of ada's, with an id of the service's.
func (r *rig) createForeign(state string) ss.Key {
	r.Helper()
	session := new(aiplatformpb.Session)
	r.ok(protojson.Unmarshal([]byte(`{"userId":"ada","sessionState":`+state+`}`), session))
	operation, err := r.client.CreateSession(r.Context(), &aiplatformpb.CreateSessionRequest{Parent: engine, Session: session})
	r.ok(err)
	created, err := operation.Wait(r.Context())
	r.ok(err)
	return ss.Key{App: chat.App, User: "ada", ID: path.Base(created.GetName())}
}

func (r *rig) send(id string, event *aiplatformpb.SessionEvent) {
	r.Helper()
	r.ok(errOf(r.client.AppendEvent(r.Context(), &aiplatformpb.AppendEventRequest{Name: engine + "/sessions/" + id, Event: event})))
}

// appendForeign adds an event that is given in the service's JSON.
func (r *rig) appendForeign(id string, at time.Time, text string) {
	r.Helper()
	event := new(aiplatformpb.SessionEvent)
	r.ok(protojson.Unmarshal([]byte(text), event))
	event.Timestamp = timestamppb.New(at.Truncate(time.Microsecond))
	r.send(id, event)
}

// foreignText is an event that has only typed fields.
func foreignText(author, invocation, text, delta string) string {
	return `{"author":"` + author + `","invocationId":"` + invocation + `","content":{"role":"user","parts":[{"text":"` + text + `"}]},` +
		`"actions":{"stateDelta":` + delta + `}}`
}

// headerText decodes the labels in which Hearth keeps what no event says.
func headerText(r *rig, id string) string {
	r.Helper()
	labels := r.sessions(`display_name="` + id + `"`)[0].GetLabels()
	var text strings.Builder
	for number := range len(labels) {
		text.WriteString(strings.ToUpper(labels[fmt.Sprint("hearth-header-", number)]))
	}
	data, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(text.String())
	r.ok(err)
	return string(data)
}
