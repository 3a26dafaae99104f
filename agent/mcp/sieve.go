package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The SDK decodes a page of tools whole, so one member of the wrong type would lose
// them all. This file takes such members out of the page before the SDK sees it.

// sievePage returns a result of tools/list with each entry in a form that the SDK decodes.
func sievePage(result json.RawMessage) json.RawMessage {
	var page map[string]json.RawMessage
	if err := json.Unmarshal(result, &page); err != nil {
		return result // Leave it to the SDK to report a malformed page.
	}
	var entries []json.RawMessage
	if err := json.Unmarshal(page["tools"], &entries); err != nil {
		return result
	}
	for i, entry := range entries {
		entries[i] = sieveEntry(entry)
	}
	page["tools"] = encode(entries)
	return encode(page)
}

// sieveEntry drops the members of an entry that the SDK cannot decode.
// An entry that is not an object becomes a tool with no name, which link.offer logs and leaves out.
func sieveEntry(entry json.RawMessage) json.RawMessage {
	if decodesAsTool(entry) {
		return entry
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(entry, &members) != nil {
		return json.RawMessage("{}")
	}
	for name, value := range members {
		if decodesAsTool(encode(map[string]json.RawMessage{name: value})) {
			continue
		}
		delete(members, name)
		if name == "inputSchema" {
			members[name] = json.RawMessage("false") // With none, the tool would seem to take no arguments.
		}
	}
	return encode(members)
}

func decodesAsTool(entry json.RawMessage) bool { return json.Unmarshal(entry, new(sdk.Tool)) == nil }

func encode[T []json.RawMessage | map[string]json.RawMessage](parts T) json.RawMessage {
	data, _ := json.Marshal(parts) // The parts were just decoded, so they are valid.
	return data
}

// A sievedTransport sieves the listings of a transport with one standing connection.
type sievedTransport struct{ sdk.Transport }

func (t sievedTransport) Connect(ctx context.Context) (sdk.Connection, error) {
	connection, err := t.Transport.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &sievedConnection{Connection: connection}, nil
}

type sievedConnection struct {
	sdk.Connection
	// listings has the ids of the requests for tools that await an answer.
	listings sync.Map
}

func (c *sievedConnection) Write(ctx context.Context, message jsonrpc.Message) error {
	request, ok := message.(*jsonrpc.Request)
	if ok && request.Method == "tools/list" {
		c.listings.Store(request.ID, true)
	}
	return c.Connection.Write(ctx, message)
}

func (c *sievedConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	response, ok := message.(*jsonrpc.Response)
	if !ok {
		return message, err
	}
	_, answersListing := c.listings.LoadAndDelete(response.ID)
	if answersListing {
		response.Result = sievePage(response.Result)
	}
	return response, err
}

// The connection of streamable HTTP cannot be wrapped, because the SDK tells it the protocol's
// version through an unexported method. There, the HTTP reply to a marked request is sieved.

type listingKey struct{}

func markListing(ctx context.Context) context.Context {
	return context.WithValue(ctx, listingKey{}, true)
}

func isListing(ctx context.Context) bool { return ctx.Value(listingKey{}) != nil }

func sieveBody(response *http.Response) {
	body := &sievedBody{Closer: response.Body, source: bufio.NewReader(response.Body), next: nextJSON}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		body.next = nextEvent
	}
	response.Body = body
}

// A sievedBody is read a message at a time, since a server may keep a stream open after its answer.
type sievedBody struct {
	io.Closer
	source *bufio.Reader
	next   func(*bufio.Reader) ([]byte, error)
	ready  []byte
	err    error
}

func (b *sievedBody) Read(p []byte) (int, error) {
	if len(b.ready) == 0 && b.err == nil {
		b.ready, b.err = b.next(b.source)
	}
	if len(b.ready) == 0 {
		return 0, b.err
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

func nextJSON(source *bufio.Reader) ([]byte, error) {
	data, err := io.ReadAll(source)
	if err != nil {
		return nil, err
	}
	sieved, ok := sieveMessage(data)
	if !ok {
		return data, io.EOF
	}
	return sieved, io.EOF
}

// nextEvent reads one server-sent event.
func nextEvent(source *bufio.Reader) ([]byte, error) {
	var whole, data, otherFields []byte
	for {
		line, err := source.ReadBytes('\n')
		whole = append(whole, line...)
		blank := len(bytes.TrimSpace(line)) == 0
		value, isData := bytes.CutPrefix(line, []byte("data:"))
		if isData {
			data = append(data, value...)
		} else if !blank {
			otherFields = append(otherFields, line...)
		}
		if err == nil && !blank {
			continue
		}
		sieved, ok := sieveMessage(data)
		if !ok {
			return whole, err
		}
		return bytes.Join([][]byte{otherFields, []byte("data: "), sieved, []byte("\n\n")}, nil), err
	}
}

// sieveMessage sieves a JSON-RPC message that holds a result. It reports false for any other data.
func sieveMessage(data []byte) (json.RawMessage, bool) {
	var message map[string]json.RawMessage
	if err := json.Unmarshal(data, &message); err != nil {
		return nil, false
	}
	if message["result"] == nil {
		return nil, false
	}
	message["result"] = sievePage(message["result"])
	return encode(message), true
}
