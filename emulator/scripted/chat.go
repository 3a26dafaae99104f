package scripted

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"

	"google.golang.org/genai"
)

// Chat returns the server as an OpenAI-compatible one, which takes a POST to any
// path that ends in /chat/completions. It shares the server's scripts, Respond
// function, checks, faults and record of requests.
func (s *Server) Chat(dialect Dialect) http.Handler { return &chatHandler{server: s, dialect: dialect} }

type chatHandler struct {
	server  *Server
	dialect Dialect
}

func (h *chatHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if refusal := h.admit(r); refusal != nil {
		h.refuse(w, refusal)
		return
	}
	request, refusal := h.read(http.MaxBytesReader(w, r.Body, maxBody))
	if refusal != nil {
		request.Refusal = refusal
		h.server.record(request)
		h.refuse(w, refusal)
		return
	}
	h.server.record(request)

	fault := h.server.nextFault()
	if !wait(r.Context(), fault.Delay) {
		return
	}
	if fault.Status != 0 && (!request.Stream || fault.AfterChunks == 0) {
		if fault.RetryAfter > 0 {
			w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(fault.RetryAfter.Seconds())))
		}
		h.refuse(w, injectedChatFault(fault))
		return
	}
	if fault.Endless {
		writeEndlessChat(r.Context(), w, request, fault)
		return
	}
	reply, err := h.reply(r.Context(), request, fault)
	if err != nil {
		// Answer 400, because a client would retry a 500 and the rule would fail again.
		h.refuse(w, badChat("scripted model: %v", err))
		return
	}
	answer := chatAnswer{dialect: h.dialect, request: request, reply: reply}
	if request.Stream {
		h.writeStream(r.Context(), w, answer.chunks(), fault)
	} else {
		writeWhole(w, []byte(toJSON(answer.whole())), fault)
	}
}

// admit checks everything except the body.
func (h *chatHandler) admit(r *http.Request) *Refusal {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/chat/completions") {
		return &Refusal{Status: http.StatusNotFound, Message: "scripted model: only POST to /chat/completions is served"}
	}
	if h.dialect.NeedsKey && !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ") {
		return &Refusal{Status: http.StatusUnauthorized, Message: "You didn't provide an API key."}
	}
	return nil
}

// read returns the request, as far as it could be read, and the reason to refuse it if there is one.
func (h *chatHandler) read(body io.Reader) (*Request, *Refusal) {
	data, err := io.ReadAll(body)
	if err != nil {
		return &Request{}, badChat("The body could not be read: %v", err)
	}
	chat, err := parseChat(data)
	if err != nil {
		return &Request{}, badChat("We could not parse the JSON body of your request: %v", err)
	}
	request := chat.request(h.dialect)
	request.size = len(data)
	request.tokens = countTokens(len(data))
	if refusal := h.dialect.check(chat); refusal != nil {
		return request, refusal
	}
	refusal := h.server.check(request)
	if refusal != nil && refusal.overflow != nil {
		reworded := *refusal
		reworded.Message = fmt.Sprintf(h.dialect.words().overflow, refusal.overflow.tokens, refusal.overflow.window)
		return request, &reworded
	}
	return request, refusal
}

func (h *chatHandler) reply(ctx context.Context, request *Request, fault Fault) (*Reply, error) {
	switch {
	case fault.Block:
		return &Reply{FinishReason: genai.FinishReasonSafety}, nil
	case fault.Empty:
		return &Reply{}, nil
	case fault.MalformedCall:
		return &Reply{FinishReason: genai.FinishReasonMalformedFunctionCall}, nil
	}
	return h.server.reply(ctx, request)
}

func injectedChatFault(fault Fault) *Refusal {
	if fault.DailyQuota {
		return &Refusal{Status: fault.Status, Message: "scripted model: injected fault: the limit on requests per day is reached"}
	}
	return &Refusal{Status: fault.Status, Message: "scripted model: injected fault"}
}

func (h *chatHandler) refuse(w http.ResponseWriter, refusal *Refusal) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refusal.Status)
	send(w, "%s", toJSON(h.dialect.words().body(refusal)))
}

func (h *chatHandler) writeStream(ctx context.Context, w http.ResponseWriter, stream chatStream, fault Fault) {
	chunks := stream.pieces
	if fault.breaksReply() {
		chunks = chunks[:max(0, min(fault.AfterChunks, len(chunks)))]
	} else {
		chunks = append(chunks, stream.ending...)
	}
	if fault.Status != 0 {
		chunks = append(chunks, h.dialect.words().body(injectedChatFault(fault)))
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send(w, "")
	for i, chunk := range chunks {
		if i > 0 && !wait(ctx, fault.ChunkDelay) {
			return
		}
		if fault.KeepAlives {
			send(w, ": still here\n\nid: %d\nretry: 1000\n", i)
		}
		send(w, "data: %s\n\n", toJSON(chunk))
	}
	if fault.Cut {
		panic(http.ErrAbortHandler)
	}
	send(w, "data: [DONE]\n\n")
}

// writeEndlessChat writes text until the client leaves: as chunks, or else as one string that is never closed.
func writeEndlessChat(ctx context.Context, w http.ResponseWriter, request *Request, fault Fault) {
	piece := strings.Repeat("And so on. ", 6000)
	if request.Stream {
		w.Header().Set("Content-Type", "text/event-stream")
		piece = "data: " + toJSON(chatChunk(map[string]any{"content": piece}, nil)) + "\n\n"
	} else {
		w.Header().Set("Content-Type", "application/json")
		send(w, `{"choices":[{"message":{"role":"assistant","content":"`)
	}
	for ctx.Err() == nil && wait(ctx, fault.ChunkDelay) {
		send(w, "%s", piece)
	}
}
