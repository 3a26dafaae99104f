package agent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3/option"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// A wiretap keeps the prompts of the agent bot that a stand-in has accepted.
type wiretap struct {
	t       testing.TB
	standIn http.Handler
	prompts [][]byte
}

func (w *wiretap) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	recorder := httptest.NewRecorder()
	w.standIn.ServeHTTP(recorder, request)
	fromBot := bytes.Contains(body, []byte(`You are the agent \"bot\"`))
	if fromBot && recorder.Code == http.StatusOK {
		w.prompts = append(w.prompts, w.promptOf(body))
	}
	return recorder.Result(), nil
}

// promptOf returns a body's own bytes in the order in which a model reads them: tools, instruction, history.
func (w *wiretap) promptOf(body []byte) []byte {
	var fields struct{ Tools, SystemInstruction, Contents, Messages json.RawMessage }
	if err := json.Unmarshal(body, &fields); err != nil {
		w.t.Error(err)
	}
	prompt := slices.Concat(fields.Tools, fields.SystemInstruction, fields.Contents, fields.Messages)
	return bytes.TrimSuffix(prompt, []byte("]")) // A longer history goes on where this list ends.
}

// repeatedPercent is the share of all the prompts' bytes that repeat the start of the prompt before.
func (w *wiretap) repeatedPercent() float64 {
	repeated, total := 0, 0
	var last []byte
	for _, prompt := range w.prompts {
		same := 0
		for same < min(len(last), len(prompt)) && last[same] == prompt[same] {
			same++
		}
		repeated += same
		total += len(prompt)
		last = prompt
	}
	return 100 * float64(repeated) / float64(total)
}

// onEachProvider runs a test whose bot reaches a stand-in through a wiretap.
func onEachProvider(t *testing.T, test func(*rig, *wiretap)) {
	for _, provider := range []string{"gemini", "openai"} {
		t.Run(provider, func(t *testing.T) {
			inBubble(t, func(r *rig) { test(r, r.tap(provider)) })
		})
	}
}

func (r *rig) tap(provider string) *wiretap {
	tap := &wiretap{t: r, standIn: r.model}
	client := &http.Client{Transport: tap}
	var err error
	if provider == "gemini" {
		config := gemini.Config{BaseURL: "http://127.0.0.1", APIKey: "key", HTTPClient: client}
		r.bot.Model, err = gemini.New(r.Context(), "", config)
	} else {
		tap.standIn = r.model.Chat(scripted.Dialect{})
		options := []option.RequestOption{option.WithHTTPClient(client)}
		r.bot.Model, err = openai.New("m", openai.Config{BaseURL: "http://127.0.0.1/v1", APIKey: "key", Options: options})
	}
	if err != nil {
		r.Fatal(err)
	}
	return tap
}

// prose returns from half to one and a half times so many bytes of words. The same seed gives the same words.
func prose(seed string, size int) string {
	dice := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(seed))), 1))
	size = size/2 + dice.IntN(size+1)
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(pick(dice, " parcel", " tide", " lamp", " north", " the", " of", " seven", " orchard"))
	}
	return text.String()
}

// A restlessBank finds ten memories for any query, and no two queries share one.
type restlessBank struct{ memorybank.Bank }

func (restlessBank) Search(_ context.Context, _ sessionstore.User, query string, _ int) ([]memorybank.Memory, error) {
	var found []memorybank.Memory
	for i := range 10 {
		text := "Once" + prose(fmt.Sprint(i, query), memoryBytes)
		found = append(found, memorybank.Memory{ID: fmt.Sprint(i), Text: text, Author: "user", SessionID: "old", Time: time.Now()})
	}
	return found, nil
}

// memoryBytes is the mean length of a restlessBank's memories.
const memoryBytes = 60

func (r *rig) preloadMemories() {
	r.runner.Memory = &memorybank.Keeper{Store: r.runner.Store, Bank: restlessBank{}}
	r.bot.Tools = append(r.bot.Tools, agent.PreloadMemory())
}

// A chat is a kind of long conversation. Its sizes are means, in bytes.
type chat struct {
	message, answer int
	// result is the size of the one tool result in each turn, or 0 if no tool is called.
	result int
	// photo is the size of the file that comes with each message, or 0.
	photo int
}

// converse runs turns of a chat. Each runs on a new Store, as on an instance that has never seen the session.
func (r *rig) converse(c chat, turns int) {
	r.bot.Instruction = "Help the user."
	r.tool("look", func(_ context.Context, call *agent.Call) (any, error) {
		seed := call.Message.Parts[0].Text
		return map[string]any{"found": prose(seed, c.result), "count": 3, "share": 0.5}, nil
	})
	r.model.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
		switch {
		case request.Agent == agent.Summarizer:
			return &scripted.Reply{Text: prose(request.User, 1000)}
		case c.result > 0 && len(request.Results) == 0:
			return calling("look")
		}
		return &scripted.Reply{Text: prose(request.User, c.answer)}
	})
	for i := range turns {
		name := fmt.Sprintf("turn %d.", i)
		request := ask(name)
		request.Message.Parts[0].Text += prose(name, c.message)
		if c.photo > 0 {
			request.Message.Parts = append(request.Message.Parts, photo(name, len(prose(name, c.photo))))
		}
		r.runner.Store = r.newStore()
		r.run(request)
	}
}
