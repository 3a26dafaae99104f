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

// This file says what a tool is, and makes one from a typed Go function. Running a call is in call.go.

// A Tool offers functions to a model. Most tools are a single *Function.
type Tool interface {
	// Functions is called before each model call. An error fails the turn.
	Functions(ctx context.Context, turn *Turn) ([]*Function, error)
}

// A RequestPreparer is a Tool that may also change each request to the model.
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
	// resumed turn runs such a call again, and reports any other as interrupted.
	Idempotent bool
	// RequireApproval has the user approve each call first. To ask only about some, see AskApproval.
	RequireApproval bool
	// RequireStaffApproval has staff approve each call first, and the user is not asked. To ask only about some, see AskStaffApproval.
	RequireStaffApproval bool
	// LongRunning says that Run only starts the work, and that the client sends
	// the result in a later message. What Run returns, unless it is nil, is a first report.
	LongRunning bool
	// Local says that Run uses only its Call, reaches no network, and gives the same outcome for the same input.
	// The replay of an evaluation runs such a function, and so notices a change to it. It serves any other from the recording.
	Local bool
	// Endpoint may say where Run sends its calls. A replay fails if it has changed. Recordings keep it, so it must hold no secret.
	Endpoint string
	// Alias is for a toolset that does not choose its functions' names. If it is set and another
	// function has the same Name, this one is offered as Alias. Otherwise such a clash is an error.
	Alias string
	// Warnings describe likely mistakes in the function's settings. A server logs them when it starts.
	Warnings []string

	// checked runs the checks of Validate once. schema and err are what they found.
	// err may also be set beforehand, by a constructor that cannot return an error.
	checked sync.Once
	schema  *jsonschema.Resolved
	err     error

	// original is set on the copy of a function that is offered under its Alias.
	original    *Function
	clashLogged sync.Once
}

// A ToolOption sets a field of a Function.
type ToolOption func(*Function)

// Idempotent sets Function.Idempotent.
func Idempotent() ToolOption { return func(f *Function) { f.Idempotent = true } }

// Local sets Function.Local.
func Local() ToolOption { return func(f *Function) { f.Local = true } }

// RequireApproval sets Function.RequireApproval.
func RequireApproval() ToolOption { return func(f *Function) { f.RequireApproval = true } }

// RequireStaffApproval sets Function.RequireStaffApproval.
func RequireStaffApproval() ToolOption { return func(f *Function) { f.RequireStaffApproval = true } }

// LongRunning sets Function.LongRunning.
func LongRunning() ToolOption { return func(f *Function) { f.LongRunning = true } }

// SkipSummarization makes the function's result its agent's answer, so that the model is not asked again.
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
	f.Parameters, f.err = schemaOf[Args]()
	argsType := reflect.TypeFor[Args]()
	if f.err == nil && !isObject(argsType) {
		f.err = fmt.Errorf("%v is not a struct or a map", argsType)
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

// schemaOf returns the JSON Schema of a Go type.
func schemaOf[T any]() (json.RawMessage, error) {
	anyValue := &jsonschema.Schema{Types: []string{"string", "number", "boolean", "object", "array", "null"}}
	overrides := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): anyValue,
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
	}
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: overrides})
	if err != nil {
		return nil, err
	}
	if slices.Equal(schema.Types, []string{"null", "object"}) {
		// T is a pointer, but the value as a whole is never null.
		schema.Type = "object"
		schema.Types = nil
	}
	return json.Marshal(schema)
}

// isObject reports whether a type is encoded as a JSON object.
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
	// Wrap an empty object too, because the SDK would leave it out and Gemini requires a response.
	return map[string]any{"result": value}, nil
}

// Functions implements Tool.
func (f *Function) Functions(context.Context, *Turn) ([]*Function, error) { return []*Function{f}, nil }

var functionName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.:-]*$`)

// Validate checks the function's name and schema.
func (f *Function) Validate() error {
	f.checked.Do(func() {
		switch {
		case !functionName.MatchString(f.Name) || len(f.Name) > maxNameLength:
			f.err = fmt.Errorf("its name must be up to %d letters, digits and _.:- and start with a letter or _", maxNameLength)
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

// checkValue validates a value against a schema. It first decodes the value afresh, with
// float64 numbers, because the validator mistakes a json.Number for a string.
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
