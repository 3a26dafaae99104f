package vertexapi_test

// This file checks the client against Google's generated clients: given one request, both must send the same.

import (
	"context"
	"errors"
	"net"
	"testing"

	aiplatform "cloud.google.com/go/aiplatform/apiv1beta1"
	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"github.com/google/go-cmp/cmp"
	"github.com/googleapis/gax-go/v2"
	"github.com/googleapis/gax-go/v2/apierror"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexapi"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A received is what a server saw of one call.
type received struct {
	Method string
	Route  []string
	Body   []byte
}

// startRecorder starts a server that refuses every call, and passes on what it saw of it.
func startRecorder(t *testing.T) ([]option.ClientOption, <-chan received) {
	calls := make(chan received, 1)
	record := func(_ any, stream grpc.ServerStream) error {
		var request emptypb.Empty // It keeps every field, as unknown bytes.
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		method, _ := grpc.MethodFromServerStream(stream)
		route := metadata.ValueFromIncomingContext(stream.Context(), "x-goog-request-params")
		calls <- received{Method: method, Route: route, Body: request.ProtoReflect().GetUnknown()}
		return status.Error(codes.FailedPrecondition, "recorded")
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.UnknownServiceHandler(record))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return must(googleapi.EmulatorOptions(listener.Addr().String())), calls
}

// A sender makes a call, whose request is given as JSON.
type sender func(ctx context.Context, request string) error

func ours[In, Out any](method func(context.Context, *In) (Out, error)) sender {
	return func(ctx context.Context, text string) error {
		request := new(In)
		if err := protojson.Unmarshal([]byte(text), any(request).(proto.Message)); err != nil {
			return err
		}
		_, err := method(ctx, request)
		return err
	}
}

func googles[In, Out any](method func(context.Context, *In, ...gax.CallOption) (Out, error)) sender {
	return ours(func(ctx context.Context, request *In) (Out, error) { return method(ctx, request) })
}

// ourList and googlesList ask for seven items, from the page token "next".
func ourList[Item any](list vertexapi.List[Item]) sender {
	return func(ctx context.Context, _ string) error {
		_, _, err := list.Page(ctx, 7, "next")
		return err
	}
}

func googlesList[Item, In any, List iterator.Pageable](list func(context.Context, *In, ...gax.CallOption) List) sender {
	return ours(func(ctx context.Context, request *In) (string, error) {
		return iterator.NewPager(list(ctx, request), 7, "next").NextPage(new([]*Item))
	})
}

func TestEachCallIsSentAsGooglesClientSendsIt(t *testing.T) {
	options, calls := startRecorder(t)
	client := must(vertexapi.NewClient(t.Context(), options))
	defer client.Close() // Google's clients share its connection.
	sessions := must(aiplatform.NewSessionClient(t.Context(), options...))
	memories := must(aiplatform.NewMemoryBankClient(t.Context(), options...))
	files := must(aiplatform.NewVertexRagDataClient(t.Context(), options...))
	retrieval := must(aiplatform.NewVertexRagClient(t.Context(), options...))

	const named = `{"name":"a/b c"}`
	for _, test := range []struct {
		ours, googles sender
		request       string
	}{
		{ours(client.CreateSession), googles(sessions.CreateSession), `{"parent":"a/b","sessionId":"s","session":{"userId":"u","ttl":"9s"}}`},
		{ours(client.GetSession), googles(sessions.GetSession), named},
		{ours(client.UpdateSession), googles(sessions.UpdateSession), `{"session":{"name":"a/b","labels":{"k":"v"}},"updateMask":"labels"}`},
		{ours(client.DeleteSession), googles(sessions.DeleteSession), named},
		{ours(client.AppendEvent), googles(sessions.AppendEvent), `{"name":"a/b","event":{"content":{"parts":[{"functionCall":{"args":{"k":1}}}]}}}`},
		{ours(client.CreateMemory), googles(memories.CreateMemory), `{"parent":"a/b","memory":{"fact":"f","disableMemoryRevisions":true}}`},
		{ours(client.GetMemory), googles(memories.GetMemory), named},
		{ours(client.UpdateMemory), googles(memories.UpdateMemory), `{"memory":{"name":"a/b","fact":"f"},"updateMask":"fact"}`},
		{ours(client.DeleteMemory), googles(memories.DeleteMemory), named},
		{ours(client.GenerateMemories), googles(memories.GenerateMemories), `{"parent":"a/b","directContentsSource":{"events":[{"content":{"role":"user"}}]}}`},
		{ours(client.RetrieveMemories), googles(memories.RetrieveMemories), `{"parent":"a/b","similaritySearchParams":{"topK":3}}`},
		{ours(client.GetRagFile), googles(files.GetRagFile), named},
		{ours(client.DeleteRagFile), googles(files.DeleteRagFile), named},
		{ours(client.RetrieveContexts), googles(retrieval.RetrieveContexts), `{"parent":"a/b","query":{"text":"q"}}`},
		{ours(client.GetOperation), googles(sessions.GetOperation), named},
		{ourList(client.Sessions("a/b", "f", "o")), googlesList[aiplatformpb.Session](sessions.ListSessions), `{"parent":"a/b","filter":"f","orderBy":"o"}`},
		{ourList(client.Events("a/b", "f")), googlesList[aiplatformpb.SessionEvent](sessions.ListEvents), `{"parent":"a/b","filter":"f"}`},
		{ourList(client.RagFiles("a/b")), googlesList[aiplatformpb.RagFile](files.ListRagFiles), `{"parent":"a/b"}`},
	} {
		observe := func(send sender) received {
			err := send(t.Context(), test.request)
			refusal, isRefusal := errors.AsType[*apierror.APIError](err)
			if !isRefusal || refusal.GRPCStatus().Message() != "recorded" {
				t.Fatalf("%s: got %v, want the server's refusal as an APIError", test.request, err)
			}
			return <-calls
		}
		want := observe(test.googles)
		got := observe(test.ours)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-Google's +ours):\n%s", want.Method, diff)
		}
	}
}

func TestAPageIsFilledFromShortAndEmptyAnswers(t *testing.T) {
	answers := map[string][]int{"": {1}, "+": {}, "++": {2, 3}}
	var sizes []int32
	list := vertexapi.List[int](func(_ context.Context, size int32, token string) ([]int, string, error) {
		sizes = append(sizes, size)
		return answers[token], token + "+", nil
	})
	items, next, err := list.Page(t.Context(), 3, "")
	if err != nil || next != "+++" || !cmp.Equal(items, []int{1, 2, 3}) || !cmp.Equal(sizes, []int32{3, 2, 2}) {
		t.Errorf("got %v, the token %q and %v, after asking for %v", items, next, err, sizes)
	}
}
