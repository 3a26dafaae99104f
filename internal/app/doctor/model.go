package doctor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/sessionstore"
)

// This file finds the models that a server would use, and checks each. It calls a model directly, because
// a Runner would hide a refusal by repairing the request, and would need a store.

func (e *exam) checkModels(ctx context.Context) {
	finder := &modelFinder{connect: sync.OnceValues(func() (*gemini.Client, error) {
		return gemini.NewClient(context.WithoutCancel(ctx), e.Gemini)
	})}
	find := agent.Models(finder.findGemini)
	if e.Program.MoreModels != nil {
		find = e.Program.MoreModels(find)
	}
	for _, name := range e.modelNames(ctx, find) {
		m := &modelExam{exam: e, name: name, find: find, finder: finder}
		m.check(ctx)
	}
}

// modelNames returns the names of the models that the agents and the flags ask for. The empty name is the default's.
func (e *exam) modelNames(ctx context.Context, find agent.Models) []string {
	names := e.checkAgents(ctx, find)
	if len(names) == 0 {
		names = append(names, e.Settings.Model)
	}
	if e.Settings.SummaryModel != "" {
		names = append(names, e.Settings.SummaryModel)
	}
	if e.Settings.MemoryModel != "" {
		names = append(names, e.Settings.MemoryModel)
	}
	for i, name := range names {
		if name == "" {
			names[i] = gemini.DefaultModel
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkAgents loads the agents, and returns the names of the models that they asked for, even if one did not load.
func (e *exam) checkAgents(ctx context.Context, find agent.Models) []string {
	p := e.newPart("agents", advice{otherwise: "Mend the file or the setting that is named."})
	if e.Settings.Agents == "" {
		p.note(skipped, notConfigured+" (--agents)")
		return nil
	}
	var asked sync.Map // A load that is past its deadline may still add to it.
	program := e.Program
	program.MoreModels = nil
	program.Models = func(name string) (agent.Model, error) {
		asked.Store(name, true)
		return find(name)
	}
	settings := withoutServices(e.Settings)
	settings.Role = ""
	p.run(ctx, check{name: "load", try: func(ctx context.Context) error { return startAndStop(ctx, program, settings) }})

	var names []string
	for name := range asked.Range {
		names = append(names, name.(string))
	}
	return names
}

// A modelFinder finds Gemini's models, on one client.
type modelFinder struct {
	connect func() (*gemini.Client, error)
}

func (f *modelFinder) findGemini(name string) (agent.Model, error) {
	client, err := f.connect()
	if err != nil {
		return nil, err
	}
	return client.Models()(name)
}

// kindOf says which API serves a model that has been found.
func (f *modelFinder) kindOf(name string) string {
	if strings.HasPrefix(name, openaiapi.Prefix) {
		return "an OpenAI-compatible server"
	}
	client, err := f.connect()
	if err != nil {
		return "an unknown API"
	}
	config := client.GenAI().ClientConfig()
	kind := "the Gemini API"
	if config.Backend == genai.BackendVertexAI {
		kind = "Vertex AI"
	}
	if !strings.Contains(config.HTTPOptions.BaseURL, ".googleapis.com") {
		kind += ", at an address that is not Google's"
	}
	return kind
}

// A modelExam checks one model.
type modelExam struct {
	*exam
	name   string
	find   agent.Models
	finder *modelFinder
	model  agent.Model
}

func (m *modelExam) check(ctx context.Context) {
	p := m.newPart("model "+m.report.censor.quote(m.name), modelAdvice)
	if ctx.Err() != nil {
		return
	}
	findErr := attempt(ctx, quickDeadline, m.findModel)
	isAskedFor := m.Settings.Agents != "" || m.Settings.Model != "" || m.name != gemini.DefaultModel
	if errors.Is(findErr, gemini.ErrNoCredentials) && !isAskedFor {
		m.report.note(skipped, "model: "+notConfigured+" (--model, or GOOGLE_API_KEY)")
		return
	}
	if !p.run(ctx, check{name: "its name and credentials are set", vital: true, try: func(context.Context) error { return findErr }}) {
		return
	}
	p.note(info, "on "+m.finder.kindOf(m.name))
	p.run(ctx,
		check{name: "a plain reply", try: m.plainReply, deadline: slowDeadline, vital: true},
		check{name: "a streamed reply", try: m.streamedReply, deadline: slowDeadline},
		check{name: "a tool call, and a reply to its result", try: m.toolRoundTrip, deadline: slowDeadline, advice: toolAdvice},
	)
}

const toolAdvice = "Check that the model and its server support tools. If they do, send this report to Hearth's maintainers."

func (m *modelExam) findModel(ctx context.Context) (err error) {
	m.model, err = openWithin(ctx, func(context.Context) (agent.Model, error) { return m.find(m.name) })
	return err
}

// A reply is what a model answered.
type reply struct {
	whole sessionstore.Event
	// streamed is the text of the pieces that came before.
	streamed string
}

// ask sends one request. It sets no limit on the reply's tokens, since a model may spend a small one on thinking.
func (m *modelExam) ask(ctx context.Context, request *agent.ModelRequest) (reply, error) {
	var got reply
	for response, err := range m.model.Generate(ctx, request) {
		if status := httpStatusOf(err); status != 0 {
			return reply{}, fmt.Errorf("HTTP %d: %w", status, err)
		}
		if err != nil {
			return reply{}, err
		}
		if response.ErrorCode != "" {
			return reply{}, broken("the reply is not usable: %s: %s", response.ErrorCode, response.ErrorMessage)
		}
		event := sessionstore.Event{Content: response.Content}
		if response.Partial {
			got.streamed += event.Text()
		} else {
			got.whole = event
		}
	}
	return got, nil
}

func (m *modelExam) plainReply(ctx context.Context) error {
	got, err := m.ask(ctx, &agent.ModelRequest{Instruction: "Be brief.", Contents: []*genai.Content{agent.Text("Say OK.")}})
	if err != nil {
		return err
	}
	if got.whole.Text() == "" {
		return broken("the reply has no text")
	}
	return nil
}

func (m *modelExam) streamedReply(ctx context.Context) error {
	got, err := m.ask(ctx, &agent.ModelRequest{Contents: []*genai.Content{agent.Text("Count from 1 to 20.")}, Stream: true})
	if err != nil {
		return err
	}
	streamed := strings.TrimSpace(got.streamed)
	whole := strings.TrimSpace(got.whole.Text())
	if streamed == "" {
		return broken("no text came in pieces")
	}
	if streamed != whole {
		return broken("the pieces, of %d bytes in all, do not add up to the reply, of %d bytes", len(streamed), len(whole))
	}
	return nil
}

// lockerTool has a list that may be null, as every tool with a Go slice has. Vertex AI takes that only once it is rewritten.
var lockerTool = agent.ToolSpec{
	Name:        "open_locker",
	Description: "Opens a locker, and returns the label that is inside.",
	Parameters: json.RawMessage(`{"type": "object", "required": ["locker"], "properties": {
		"locker": {"type": "string", "description": "The locker's colour."},
		"notes": {"type": ["null", "array"], "items": {"type": "string"}}}}`),
}

// toolRoundTrip has the model call a tool, and then repeat a label that only the tool's result holds.
// The second request carries the first reply, so it also shows that the model takes back its own signatures.
func (m *modelExam) toolRoundTrip(ctx context.Context) error {
	request := &agent.ModelRequest{
		Instruction: "When a tool has answered, tell the user the label that it returned, exactly.",
		Contents:    []*genai.Content{agent.Text(`Call open_locker with {"locker": "blue"}`)},
		Tools:       []agent.ToolSpec{lockerTool},
	}
	first, err := m.ask(ctx, request)
	if err != nil {
		return err
	}
	calls := first.whole.Calls()
	if len(calls) == 0 {
		return broken("the model was told to call a tool, and did not")
	}

	label := rand.Text()[:6]
	results := &genai.Content{Role: genai.RoleUser}
	for _, call := range calls {
		locker, _ := call.Args["locker"].(string)
		if call.Name != lockerTool.Name || !strings.EqualFold(locker, "blue") {
			return broken("the model's call lacks the name or the argument that it was given")
		}
		result := &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: map[string]any{"label": label}}
		results.Parts = append(results.Parts, &genai.Part{FunctionResponse: result})
	}
	request.Contents = append(request.Contents, first.whole.Content, results)
	second, err := m.ask(ctx, request)
	if err != nil {
		return fmt.Errorf("sending the tool's result: %w", err)
	}
	if !strings.Contains(strings.ToUpper(second.whole.Text()), label) {
		return broken("the model's answer does not use the tool's result")
	}
	return nil
}
