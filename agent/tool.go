package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A Tool offers functions to a model. Most tools are a single *Function.
type Tool interface {
	// Functions is asked before each model call. An error fails the turn.
	Functions(ctx context.Context, turn *Turn) ([]*Function, error)
}

// A RequestPreparer is a Tool that also has a say in each request to the model.
type RequestPreparer interface {
	PrepareRequest(ctx context.Context, turn *Turn, request *ModelRequest) error
}

// A Function is something that a model can call. NewTool makes one from a typed Go function.
type Function struct {
	ToolSpec
	// Run is given arguments that fit Parameters. Its error or panic goes to the
	// model as the call's result, and its changes to State are then dropped.
	Run func(ctx context.Context, call *Call) (map[string]any, error)
	// Idempotent says that a second run with the same Call.Key does no harm. A
	// resumed turn then runs the call again, and otherwise reports it as interrupted.
	Idempotent bool
	// RequireApproval has the user approve each call first. To ask only about some, see AskApproval.
	RequireApproval bool
	// LongRunning says that Run only starts the work, and that the client sends
	// the result in a later message. What Run returns, unless it is nil, is a first report.
	LongRunning bool
	// Alias is for a toolset that does not choose its functions' names. If it is set and another
	// function has the same Name, this one is offered as Alias. Otherwise such a clash is an error.
	Alias string

	once   sync.Once
	schema *jsonschema.Resolved
	err    error

	// original is the function that this one stands for, under its Alias.
	original    *Function
	clashLogged sync.Once
}

// A ToolOption sets a field of a Function.
type ToolOption func(*Function)

// Idempotent sets Function.Idempotent.
func Idempotent() ToolOption { return func(f *Function) { f.Idempotent = true } }

// RequireApproval sets Function.RequireApproval.
func RequireApproval() ToolOption { return func(f *Function) { f.RequireApproval = true } }

// LongRunning sets Function.LongRunning.
func LongRunning() ToolOption { return func(f *Function) { f.LongRunning = true } }

// SkipSummarization makes the function's result its agent's last word.
func SkipSummarization() ToolOption {
	return func(f *Function) {
		run := f.Run
		f.Run = func(ctx context.Context, call *Call) (map[string]any, error) {
			call.Actions.SkipSummarization = true
			return run(ctx, call)
		}
	}
}

// NewTool makes a tool of a Go function. The schema of its arguments comes from
// the struct Args: a field is required unless its json tag has omitempty or
// omitzero, and its jsonschema tag describes it. A Result that is not a JSON
// object is sent as {"result": value}.
func NewTool[Args, Result any](name, description string,
	run func(ctx context.Context, call *Call, args Args) (Result, error), options ...ToolOption,
) *Function {
	f := &Function{ToolSpec: ToolSpec{Name: name, Description: description}}
	if f.Parameters, f.err = schemaOf[Args](); f.err == nil && !isObject(reflect.TypeFor[Args]()) {
		f.err = fmt.Errorf("%v is not a struct or a map", reflect.TypeFor[Args]())
	}
	f.Run = func(ctx context.Context, call *Call) (map[string]any, error) {
		var args Args
		if err := jsonx.Convert(call.Args, &args); err != nil {
			return nil, fmt.Errorf("bad arguments: %w", err)
		}
		result, err := run(ctx, call, args)
		if err != nil {
			return nil, err
		}
		return asObject(result)
	}
	for _, option := range options {
		option(f)
	}
	return f
}

func schemaOf[T any]() (json.RawMessage, error) {
	anyValue := &jsonschema.Schema{Types: []string{"string", "number", "boolean", "object", "array", "null"}}
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): anyValue,
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
	}})
	if err != nil {
		return nil, err
	}
	if slices.Equal(schema.Types, []string{"null", "object"}) {
		schema.Type, schema.Types = "object", nil
	}
	return json.Marshal(schema)
}

func isObject(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Map
}

// asObject returns a copy of a result, as the JSON object that models want.
func asObject(result any) (map[string]any, error) {
	data, err := jsonx.Marshal(result)
	if err != nil {
		return nil, fmt.Errorf("the result is not JSON: %w", err)
	}
	var value any
	if err := jsonx.Unmarshal(data, &value); err != nil {
		return nil, err
	}
	if object, ok := value.(map[string]any); ok && len(object) > 0 {
		return object, nil
	}
	// An empty object is wrapped too: the SDK would leave it out, and Gemini wants a response.
	return map[string]any{"result": value}, nil
}

// Functions implements Tool.
func (f *Function) Functions(context.Context, *Turn) ([]*Function, error) { return []*Function{f}, nil }

var functionName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.:-]*$`)

// Validate checks the function's name and schema.
func (f *Function) Validate() error {
	f.once.Do(func() {
		switch {
		case !functionName.MatchString(f.Name) || len(f.Name) > 128:
			f.err = errors.New("its name must be up to 128 letters, digits and _.:- and start with a letter or _")
		case f.Name == sessionstore.ConfirmationCall:
			f.err = errors.New("its name is reserved")
		case f.Run == nil:
			f.err = errors.New("it has no Run function")
		case f.err == nil && len(f.Parameters) > 0:
			f.schema, f.err = resolveSchema(f.Parameters)
		}
	})
	if f.err != nil {
		return fmt.Errorf("tool %q: %w", f.Name, f.err)
	}
	return nil
}

func resolveSchema(raw json.RawMessage) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(raw, &schema); err != nil {
		return nil, fmt.Errorf("not a JSON Schema: %w", err)
	}
	return schema.Resolve(nil)
}

// checkValue validates with float64 numbers, because the validator takes a json.Number for a string.
func checkValue(schema *jsonschema.Resolved, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var plain any
	if err := json.Unmarshal(data, &plain); err != nil {
		return err
	}
	return schema.Validate(plain)
}

// A toolbox is the functions on offer for one model call.
type toolbox []*Function

func (a *LLM) listTools(ctx context.Context, inv *Invocation) (toolbox, error) {
	tools, err := openToolbox(ctx, &inv.Turn, a.Tools)
	targets := a.transferTargets(inv.root)
	if err != nil || len(targets) == 0 {
		return tools, err
	}
	transfer, err := transferTool(targets)
	if err == nil {
		err = tools.add(transfer)
	}
	return tools, err
}

func openToolbox(ctx context.Context, turn *Turn, tools []Tool) (toolbox, error) {
	var box toolbox
	for _, tool := range tools {
		functions, err := tool.Functions(ctx, turn)
		if err != nil {
			return nil, fmt.Errorf("listing the tools of %s: %w", turn.Agent, err)
		}
		for _, function := range functions {
			if err := box.add(function); err != nil {
				return nil, err
			}
		}
	}
	box.logClashes(turn)
	return box, nil
}

// add offers a function. When two want one name, each that has an Alias gives it up. Were the first
// to keep it, the name would pass to the second whenever the first is away, and an approved call with it.
func (t *toolbox) add(f *Function) error {
	if err := f.Validate(); err != nil {
		return err
	}
	if f.Alias != "" && t.claimed(f.Name) {
		if err := t.vacate(f.Name); err != nil {
			return err
		}
		return t.add(f.underAlias())
	}
	if err := t.vacate(f.Name); err != nil {
		return err
	}
	if t.named(f.Name) != nil {
		return nameClash(f.Name)
	}
	*t = append(*t, f)
	return nil
}

func nameClash(name string) error { return fmt.Errorf("two tools have the name %q", name) }

// wanted reports whether a function has the name, or has given it up.
func (t toolbox) claimed(name string) bool {
	return slices.ContainsFunc(t, func(f *Function) bool {
		return f.Name == name || f.original != nil && f.original.Name == name
	})
}

// vacate moves the function that has the name to its Alias, if it has one.
func (t toolbox) vacate(name string) error {
	holder := t.named(name)
	if holder == nil || holder.Alias == "" {
		return nil
	}
	if t.named(holder.Alias) != nil {
		return nameClash(name)
	}
	moved := holder.underAlias()
	t[slices.Index(t, holder)] = moved
	return moved.Validate()
}

func (f *Function) underAlias() *Function {
	spec := f.ToolSpec
	spec.Name = f.Alias
	return &Function{
		ToolSpec: spec, Run: f.Run, Idempotent: f.Idempotent, RequireApproval: f.RequireApproval, LongRunning: f.LongRunning,
		original: f,
	}
}

// logClashes speaks of each function once, and not at each model call.
func (t toolbox) logClashes(turn *Turn) {
	for _, f := range t {
		if f.original == nil {
			continue
		}
		f.original.clashLogged.Do(func() {
			turn.Logger().Warn("two tools have one name, so one is offered under another; a prefix would keep them apart",
				"agent", turn.Agent, "tool", f.original.Name, "offeredAs", f.Name)
		})
	}
}

// find returns the function that a call names, or nil. An Alias serves even when its clash
// is over, since a call may have waited for approval while the other toolset went away.
func (t toolbox) find(name string) *Function {
	if f := t.named(name); f != nil {
		return f
	}
	for _, f := range t {
		if f.Alias != "" && f.Alias == name {
			return f
		}
	}
	return nil
}

func (t toolbox) named(name string) *Function {
	if i := slices.IndexFunc(t, func(f *Function) bool { return f.Name == name }); i >= 0 {
		return t[i]
	}
	return nil
}

func (t toolbox) specs() []ToolSpec {
	var specs []ToolSpec
	for _, f := range t {
		specs = append(specs, f.ToolSpec)
	}
	return specs
}
