package openaichat

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file sends a chat, and reads the response, whole or streamed, within limits on its size.

const (
	// maxJSONBytes bounds a whole body, or one event of a stream. It leaves room for escapes.
	maxJSONBytes  = modelrules.MaxReplyBytes * 3 / 2
	maxErrorBytes = 1 << 20
)

// send posts a chat and gathers the reply. It reads the body itself,
// because the types of OpenAI's SDK would refuse or lose what other servers answer.
func (m *Model) send(ctx context.Context, chat *chat, reply *reply) error {
	response, err := m.post(ctx, chat)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	limited := &limitedReader{reader: response.Body}
	body := bufio.NewReader(limited)
	first, err := firstByte(body)
	if err != nil {
		return err
	}
	// Go by the first byte, because a server may answer a request for a stream with one whole body, above all if it is an error.
	switch first {
	case '{', '[':
		return readWhole(body, reply)
	case '<':
		return errors.New("the server answered with a web page: check OPENAI_BASE_URL, which usually ends in /v1")
	}
	return readStream(body, limited, reply)
}

// post sends a chat, and returns the response with its body unread. If the server refused the last try, the error is a *refusal.
func (m *Model) post(ctx context.Context, chat *chat) (*http.Response, error) {
	watcher := &refusalWatcher{ctx: ctx, chat: chat}
	response, err := m.postChat(ctx, chat.body, watcher.watch)
	if err != nil && watcher.last != nil {
		return nil, watcher.last
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

// A refusalWatcher reads each try's error, and tells the Post whether to try again.
type refusalWatcher struct {
	ctx  context.Context
	chat *chat
	// last is the latest try's refusal, if it got one.
	last *refusal
}

func (w *refusalWatcher) watch(request *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	w.last = nil
	response, err := send(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	// Ignore an error in reading the body: the status is still worth having.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	w.last = refusalOf(response, body)

	// Say how long to wait and whether to try again, through the headers that a Post reads.
	if response.Header == nil {
		response.Header = http.Header{}
	}
	if wait := w.last.retryAfter; wait > 0 {
		response.Header.Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds(), 10))
	}
	if !w.isWorthRepeating(w.last) {
		response.Header.Set("X-Should-Retry", "false")
	}
	return response, nil
}

// isWorthRepeating reports whether the same request may succeed in time. It cannot if the wait would outlast
// the call. Nor can it if the error, even a 500, is about the request or about the model's call.
func (w *refusalWatcher) isWorthRepeating(refused *refusal) bool {
	deadline, hasDeadline := w.ctx.Deadline()
	if hasDeadline && time.Until(deadline) <= refused.retryAfter {
		return false
	}
	lessons := w.chat.lessonsIn(refused.message)
	return len(lessons) == 0 && !malformedCallWords.MatchString(refused.message)
}

// firstByte skips the white space with which servers keep a connection open, and leaves the next byte unread.
func firstByte(body *bufio.Reader) (byte, error) {
	for {
		next, err := body.ReadByte()
		if errors.Is(err, io.EOF) {
			return 0, errors.New("the server's answer is empty")
		}
		if err != nil {
			return 0, err
		}
		if !strings.ContainsRune(" \t\r\n", rune(next)) {
			return next, body.UnreadByte()
		}
	}
}

func readWhole(body io.Reader, reply *reply) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	whole, err := decodeReply(data)
	if err != nil {
		return err
	}
	return reply.addWhole(whole)
}

func readStream(body io.Reader, limited *limitedReader, reply *reply) error {
	// Add the blank line that ends the last event, since some servers leave it out.
	ended := io.MultiReader(body, strings.NewReader("\n\n"))
	events := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(ended)})
	for events.Next() {
		limited.count = 0 // The limit is for each event.
		event := events.Event()
		data := bytes.TrimSpace(event.Data)
		if string(data) == "[DONE]" {
			break
		}
		if err := readEvent(event.Type, data, reply); err != nil {
			return err
		}
	}
	if err := events.Err(); err != nil {
		return err
	}
	if reply.finish == "" {
		return errors.New("the stream ended before the reply was finished")
	}
	reply.calls.dropEchoes()
	return nil
}

func readEvent(kind string, data []byte, reply *reply) error {
	if len(data) == 0 || kind == "ping" {
		return nil
	}
	if kind == "error" && !json.Valid(data) {
		return &refusal{message: clip(string(data), maxReadLength)}
	}
	chunk, err := decodeReply(data)
	if err != nil {
		return err
	}
	return reply.addChunk(chunk)
}

// decodeReply reads a body or a chunk. If that holds an error, it returns the error.
func decodeReply(data []byte) (object, error) {
	// Count the values first, because a decoded value takes many times the memory of its JSON.
	_, values := jsonx.Measure(data)
	if values*valueCost > modelrules.MaxReplyBytes {
		return nil, modelrules.ErrReplyTooLarge
	}
	var decoded any
	if err := jsonx.Unmarshal(data, &decoded); err != nil {
		return nil, fmt.Errorf("the server's answer is not JSON: %w", err)
	}
	if refused := refusalIn(decoded); refused != nil {
		return nil, refused
	}
	body, _ := decoded.(object)
	return body, nil
}

// A limitedReader fails once it has read maxJSONBytes since its count was last reset.
type limitedReader struct {
	reader io.Reader
	count  int
}

func (r *limitedReader) Read(buffer []byte) (int, error) {
	if r.count > maxJSONBytes {
		return 0, modelrules.ErrReplyTooLarge
	}
	n, err := r.reader.Read(buffer)
	r.count += n
	return n, err
}
