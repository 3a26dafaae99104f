package agent

import (
	"cmp"
	"context"
	_ "embed" // for the instruction
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/appname"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// This file asks a model for the facts in some messages. That happens outside any turn, but
// like every other call it passes the plugins, keeps to the user's budget and is counted.

// FactExtractor is the Agent of a request for facts. It is not an identifier, so no real agent can have it.
const FactExtractor = "fact extractor"

// An Extractor makes a memorybank.Extractor of a model:
//
//	extractor := &agent.Extractor{Model: model, Store: store}
//	bank := builtin.New(database, builtin.Options{Extractor: extractor})
type Extractor struct {
	Model Model
	// Instruction replaces the default one. The request's last part is a memorybank.ExtractRequest
	// as JSON, and the answer is held to the shape of a memorybank.Extraction.
	Instruction string
	// Store counts the calls as the user's usage.
	Store *sessionstore.Store
	// Plugins may be nil. BeforeModel and AfterModel see each call, with a Turn that has the user's user: keys and no more.
	// OnEvent sees each fact, as an event whose Author is FactExtractor.
	Plugins *Plugins
	// UserTokensPerDay is as in Limits. The messages of a user who has spent it wait for the next day.
	UserTokensPerDay int64
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

//go:embed extractor_instruction.txt
var extractorInstruction string

// extractionSchema requires every field and allows no other, as OpenAI's strict mode demands.
var extractionSchema = json.RawMessage(`{"type": "object", "additionalProperties": false, "required": ["facts", "retracted"], "properties": {
	"facts": {"type": "array", "items": {
		"type": "object", "additionalProperties": false, "required": ["text", "sources", "replaces", "profile"], "properties": {
			"text": {"type": "string"},
			"sources": {"type": "array", "items": {"type": "string"}},
			"replaces": {"type": "array", "items": {"type": "string"}},
			"profile": {"type": "boolean"}}}},
	"retracted": {"type": "array", "items": {
		"type": "object", "additionalProperties": false, "required": ["id", "sources"], "properties": {
			"id": {"type": "string"},
			"sources": {"type": "array", "items": {"type": "string"}}}}}}}`)

const (
	// maxExtractionBytes is twice the most text that a request has of new messages.
	maxExtractionBytes = 256 << 10
	// countTimeout is how long storing a call's usage may take, even if the caller's time is up.
	countTimeout = 10 * time.Second
	// A call, and the probe that follows if it fails, fit in one sweep. So a model that runs on for ever is found out.
	extractionTimeout = 90 * time.Second
	probeTimeout      = 20 * time.Second
)

var errTooSlow = errors.New("the model did not finish its answer")

// Extract implements [memorybank.Extractor].
func (e *Extractor) Extract(ctx context.Context, request memorybank.ExtractRequest) (answer memorybank.Extraction, err error) {
	if e.Model == nil || e.Store == nil {
		return answer, errors.New("an Extractor needs a Model and a Store")
	}
	if err := inside.Of(e.Store).CheckBudget(ctx, request.Session.Owner(), e.UserTokensPerDay); err != nil {
		return answer, err
	}
	runner := &Runner{Store: e.Store, Plugins: e.Plugins, Logger: e.Logger}
	err = runner.catchPanic(ctx, "the "+FactExtractor, func() (err error) {
		answer, err = e.extract(ctx, runner, request)
		return err
	})
	return answer, err
}

func (e *Extractor) extract(ctx context.Context, runner *Runner, request memorybank.ExtractRequest) (memorybank.Extraction, error) {
	turn, err := turnForExtraction(ctx, runner, request.Session)
	if err != nil {
		return memorybank.Extraction{}, err
	}
	call := e.ask(ctx, turn, request, extractionTimeout)
	if call.err != nil {
		return memorybank.Extraction{}, e.explain(ctx, turn, call)
	}
	answer, err := readAnswer(ctx, turn, call)
	// The call has been paid for, so a plugin that fails on its answer must not have it repeated without end.
	if err != nil && !errors.Is(err, memorybank.ErrBadAnswer) {
		return memorybank.Extraction{}, fmt.Errorf("%w: %w", memorybank.ErrBadAnswer, err)
	}
	return answer, err
}

// readAnswer returns a call's answer as the plugins leave it. A fact that one refuses is left blank, so that the others keep their ids.
func readAnswer(ctx context.Context, turn *Turn, call modelCall) (memorybank.Extraction, error) {
	response := call.response
	if !call.replaced {
		replacement, err := turn.afterModel(ctx, response, nil)
		if err != nil {
			return memorybank.Extraction{}, err
		}
		response = replacement
	}
	answer, err := parseExtraction(response)
	if err != nil {
		return memorybank.Extraction{}, err
	}
	for i, fact := range answer.Facts {
		event := &sessionstore.Event{Author: FactExtractor, Content: genai.NewContentFromText(fact.Text, genai.RoleModel)}
		screened, err := turn.attempt.runner.ScreenEvent(ctx, turn.Session, event)
		if _, refused := errors.AsType[*RefusalError](err); refused {
			answer.Facts[i] = memorybank.ProposedFact{}
			continue
		}
		if err != nil {
			return memorybank.Extraction{}, err
		}
		answer.Facts[i].Text = screened.Text()
	}
	return answer, nil
}

// turnForExtraction returns the Turn that the plugins' hooks are given. Nothing stores its changes to State.
func turnForExtraction(ctx context.Context, runner *Runner, session sessionstore.Key) (*Turn, error) {
	values := sessionstore.State{}
	if len(runner.plugins().beforeModel)+len(runner.plugins().afterModel) > 0 {
		stored, err := runner.Store.UserState(ctx, session.Owner())
		if err != nil {
			return nil, err
		}
		maps.Copy(values, stored)
	}
	state := &State{
		source:  func() stateSnapshot { return stateSnapshot{values: values} },
		wasLost: func(string) bool { return false },
		onTemp:  func() {},
	}
	return &Turn{Session: session, Agent: FactExtractor, Message: Text(""), State: state, attempt: &attempt{runner: runner}}, nil
}

// ask makes one call, after the plugins' before-model hooks, and counts it.
func (e *Extractor) ask(ctx context.Context, turn *Turn, input memorybank.ExtractRequest, timeout time.Duration) modelCall {
	text, err := jsonx.Marshal(input)
	if err != nil {
		return modelCall{err: err}
	}
	request := &ModelRequest{
		Agent:       FactExtractor,
		Instruction: fmt.Sprintf("You are the agent %q.\n\n%s", FactExtractor, cmp.Or(e.Instruction, extractorInstruction)),
		Contents:    []*genai.Content{Text(string(text))},
		Config:      &genai.GenerateContentConfig{ResponseMIMEType: "application/json", ResponseJsonSchema: extractionSchema},
	}
	if call, done := turn.beforeModel(ctx, request, nil); done {
		return call
	}
	count := func(usage sessionstore.Usage) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), countTimeout)
		defer cancel()
		if err := inside.Of(e.Store).AddUsage(ctx, turn.Session, usage, e.UserTokensPerDay); err != nil {
			turn.Logger().ErrorContext(ctx, "a call for facts may not have been counted", "app", turn.Session.App, "error", err)
		}
	}
	ctx = appname.With(ctx, turn.Session.App)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := callAndCount(limited, e.Model, request, ignorePartial, count)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w in %v", errTooSlow, timeout)
	}
	return modelCall{request: request, response: response, err: err}
}

// explain returns a failed call's error, in the terms by which a bank decides whether to wait, to ask with less or to give up.
func (e *Extractor) explain(ctx context.Context, turn *Turn, call modelCall) error {
	if errors.Is(call.err, errReplyTooLarge) {
		return fmt.Errorf("%w: %w", memorybank.ErrBadAnswer, call.err)
	}
	refusal := call.diagnose(history.View{})
	if refusal.Cause == history.Overflow && !refusal.Busy {
		return fmt.Errorf("%w: %w", sessionstore.ErrTooLarge, call.err)
	}
	if refusal.Cause != history.BadContent && !errors.Is(call.err, errTooSlow) {
		return call.err
	}
	// If a request with no messages fails too, the messages are not the cause, and must not be given up.
	empty := memorybank.ExtractRequest{Known: []memorybank.KnownFact{}, Messages: []memorybank.SaidMessage{}}
	probe := e.ask(ctx, turn, empty, probeTimeout)
	if probe.err != nil {
		return call.err
	}
	return fmt.Errorf("%w: %w", memorybank.ErrBadAnswer, call.err)
}

// parseExtraction reads a model's answer. Its errors quote none of that, since they go to the log.
func parseExtraction(response *ModelResponse) (answer memorybank.Extraction, err error) {
	bad := func(why string) error { return fmt.Errorf("%w: %s", memorybank.ErrBadAnswer, why) }
	text := textOf(response.Content)
	if len(text) > maxExtractionBytes {
		return answer, bad(fmt.Sprintf("it has %d bytes, and the limit is %d", len(text), maxExtractionBytes))
	}
	data := []byte(unfenced(text))
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return answer, bad(cmp.Or(response.ErrorCode, "it is not a JSON object"))
	}
	// Neither null nor an object of other members is a way to say that there is nothing to save.
	hasAList := members["facts"] != nil || members["retracted"] != nil
	isEmptyObject := members != nil && len(members) == 0
	if !hasAList && !isEmptyObject {
		return answer, bad("it does not fit the schema")
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return memorybank.Extraction{}, bad("it does not fit the schema")
	}
	return answer, nil
}
