package vertex_test

// This file tests what is particular to adding and correcting facts on Memory Bank. The rest is in banktest.

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/vertex"
	"github.com/hearth/hearth/sessionstore"
)

// Without this, the conformance suite would skip its tests of an Editor and pass.
var _ memorybank.Editor = (*vertex.Bank)(nil)

var rower = sessionstore.User{App: "a", ID: "u"}

func add(t *testing.T, bank *vertex.Bank, text string) memorybank.Memory {
	t.Helper()
	added, err := bank.AddFact(t.Context(), rower, memorybank.NewFact{Text: text, Profile: true})
	if err != nil {
		t.Fatalf("AddFact: %v", err)
	}
	return added
}

func textsOf(t *testing.T, bank *vertex.Bank) (texts string) {
	t.Helper()
	memories, _, err := bank.List(t.Context(), rower, sessionstore.Page{Size: 10})
	apitest.Equal(t, "List", err, nil)
	for _, memory := range memories {
		texts += memory.Text
	}
	return texts
}

func failsWith(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

func TestAnAddedFactIsInNoProfile(t *testing.T) {
	added := add(t, open(t, vertexai.New(t)), "Rows.")
	apitest.Equal(t, "profile", added.Profile, false)
}

func TestAFactFromASaveCanBeCorrected(t *testing.T) {
	bank := open(t, vertexai.New(t))
	batch := memorybank.Batch{Session: sessionstore.Key{App: "a", User: "u", ID: "s"}, Entries: []memorybank.Entry{{Author: "user", Text: fact}}}
	apitest.Equal(t, "Save", bank.Save(t.Context(), batch), nil)
	_, err := bank.CorrectFact(t.Context(), rower, add(t, bank, fact).ID, "Sails.")
	apitest.Equal(t, "CorrectFact", err, nil)
	apitest.Equal(t, "the facts", textsOf(t, bank), "Sails.")
}

func TestEditsKeepRevisionsOnlyIfAsked(t *testing.T) {
	for keep, want := range map[bool]string{false: "", true: "Sails.Rows."} {
		server := vertexai.New(t)
		config := vertex.Config{Project: "demo", Location: "us-central1", Engine: "1", EmulatorHost: server.Addr(), KeepRevisions: keep}
		bank, err := vertex.New(t.Context(), config)
		apitest.Equal(t, "New", err, nil)
		defer bank.Close()

		id := add(t, bank, "Rows.").ID
		_, err = bank.CorrectFact(t.Context(), rower, id, "Sails.")
		apitest.Equal(t, "CorrectFact", err, nil)
		apitest.Equal(t, "ForgetUser", bank.ForgetUser(t.Context(), rower), nil)
		apitest.Equal(t, "what can be read", textInRevisions(t, server, id), want)
	}
}

func TestATextThatTheServiceRefusesIsInvalid(t *testing.T) {
	bank := open(t, vertexai.New(t))
	id := add(t, bank, "Rows.").ID
	long := strings.Repeat("a", 2048)
	_, err := bank.AddFact(t.Context(), rower, memorybank.NewFact{Text: long})
	failsWith(t, err, sessionstore.ErrInvalid)
	_, err = bank.CorrectFact(t.Context(), rower, id, long)
	failsWith(t, err, sessionstore.ErrInvalid)
	apitest.Equal(t, "the facts", textsOf(t, bank), "Rows.")
}

func TestAddsThroughFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault   vertexai.Fault
		err     error
		creates int
	}{
		"a spent quota":      {vertexai.Fault{Method: "CreateMemory", Code: codes.ResourceExhausted}, nil, 2},
		"a poll that fails":  {vertexai.Fault{Method: "GetOperation", Code: codes.Unavailable}, nil, 1},
		"a lost reply":       {vertexai.Fault{Method: "CreateMemory", Code: codes.Unavailable, AfterEffect: true}, sessionstore.ErrUnavailable, 1},
		"a failed operation": {vertexai.Fault{Method: "CreateMemory", Code: codes.Unavailable, InOperation: true}, sessionstore.ErrUnavailable, 1},
		"a late refusal":     {vertexai.Fault{Method: "CreateMemory", Code: codes.InvalidArgument, InOperation: true}, sessionstore.ErrInvalid, 1},
	} {
		t.Run(name, func(t *testing.T) {
			server := vertexai.New(t)
			bank := open(t, server)
			server.Inject(c.fault)
			_, err := bank.AddFact(t.Context(), rower, memorybank.NewFact{Text: "Rows."})
			failsWith(t, err, c.err)
			apitest.Equal(t, "calls of CreateMemory", server.Calls()["CreateMemory"], c.creates)

			server.Advance(time.Minute)
			add(t, bank, "Rows.")
			apitest.Equal(t, "the facts after a second try", textsOf(t, bank), "Rows.")
		})
	}
}

func TestCorrectsThroughFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault vertexai.Fault
		err   error
		text  string
	}{
		"a lost reply":        {vertexai.Fault{Code: codes.Unavailable, AfterEffect: true}, nil, "Sails."},
		"a failed operation":  {vertexai.Fault{Code: codes.Unavailable, InOperation: true}, sessionstore.ErrUnavailable, "Rows."},
		"forgotten meanwhile": {vertexai.Fault{Code: codes.NotFound, InOperation: true}, memorybank.ErrNotFound, "Rows."},
	} {
		t.Run(name, func(t *testing.T) {
			server := vertexai.New(t)
			bank := open(t, server)
			id := add(t, bank, "Rows.").ID
			c.fault.Method = "UpdateMemory"
			server.Inject(c.fault)
			_, err := bank.CorrectFact(t.Context(), rower, id, "Sails.")
			failsWith(t, err, c.err)
			apitest.Equal(t, "the facts", textsOf(t, bank), c.text)
		})
	}
}
