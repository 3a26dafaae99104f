package rag_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/banktest"
	"github.com/hearth/hearth/memorybank/rag"
	"github.com/hearth/hearth/sessionstore"
)

func init() { vertexapi.FirstPause = time.Millisecond }

func open(t *testing.T, server *vertexai.Server, config rag.Config) *rag.Bank {
	config.Project, config.Location, config.Corpus, config.EmulatorHost = "demo", "europe-west4", "7", server.Addr()
	bank, err := rag.New(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { apitest.Equal(t, "Close", bank.Close(), nil) })
	return bank
}

func said(user, session, text string) memorybank.Batch {
	return memorybank.Batch{
		Session: sessionstore.Key{App: "a", User: user, ID: session}, Incarnation: session, Entries: []memorybank.Entry{{Seq: 1, Author: "user", Text: text}},
	}
}

func TestConformance(t *testing.T) {
	banktest.Run(t, func(t *testing.T) memorybank.Bank { return open(t, vertexai.New(t), rag.Config{}) })
}

func TestALostReplyLeavesOneFile(t *testing.T) {
	server := vertexai.New(t)
	bank, batch := open(t, server, rag.Config{}), said("u1", "s", "I row")
	for i := range 120 { // The file will be on the list's second page.
		apitest.Equal(t, "Save", bank.Save(t.Context(), said("u2", fmt.Sprint(i), "noise")), nil)
	}
	server.Inject(vertexai.Fault{Method: "UploadRagFile", Code: codes.ResourceExhausted}, vertexai.Fault{Method: "UploadRagFile", Code: codes.Unavailable, AfterEffect: true})
	batch.Started = func(_ context.Context, operation string) error {
		batch.Operation = operation
		return nil
	}
	apitest.Equal(t, "may pass", errors.Is(bank.Save(t.Context(), batch), sessionstore.ErrUnavailable), true)
	apitest.Equal(t, "again", bank.Save(t.Context(), batch), nil)
	files, _, err := bank.List(t.Context(), batch.Session.Owner(), sessionstore.Page{Size: 10})
	apitest.Equal(t, "List", err, nil)
	apitest.Equal(t, "files", len(files), 1)
}

func TestTopKAndThresholdBoundASearch(t *testing.T) {
	server := vertexai.New(t)
	for _, batch := range []memorybank.Batch{said("u1", "a", "bees make honey"), said("u1", "b", "taxes are due"), said("u2", "c", "bees")} {
		apitest.Equal(t, "Save", open(t, server, rag.Config{}).Save(t.Context(), batch), nil)
	}
	for _, c := range []struct {
		config rag.Config
		want   int
	}{{rag.Config{}, 2}, {rag.Config{Threshold: 0.7}, 1}, {rag.Config{TopK: 2}, 1}, {rag.Config{TopK: 1}, 0}} {
		found, err := open(t, server, c.config).Search(t.Context(), sessionstore.User{App: "a", ID: "u1"}, "bees", 10)
		apitest.Equal(t, "Search", err, nil)
		apitest.Equal(t, fmt.Sprintf("%+v", c.config), len(found), c.want)
	}
}

func TestBadURLsAreNamed(t *testing.T) {
	t.Setenv(vertexapi.EmulatorVariable, "127.0.0.1:1")
	for query, want := range map[string]string{"topK=&threshold=": "<nil>", "topK=x": "topK", "topK=101": "1 to 100", "threshold=-1": "distance", "k=1": "topK and threshold"} {
		_, err := rag.Open(t.Context(), "rag://p/l/1?"+query)
		apitest.Contains(t, query, fmt.Sprint(err), want)
	}
}
