package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
)

const inDoubt = "the call may or may not have taken effect"

// run calls a tool. name is the server's name for the tool.
func (l *link) run(ctx context.Context, name string, call *agent.Call) (map[string]any, error) {
	timeout := l.set.config.callTimeout()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	params := &sdk.CallToolParams{Name: name, Arguments: call.Args, Meta: sdk.Meta{"idempotencyKey": call.Key}}
	result, err := l.call(ctx, params, call.Logger())
	if err != nil {
		return nil, l.callError(err, timeout)
	}
	return l.result(result)
}

// callError words a failed call for the model, and says if the call may have taken effect.
func (l *link) callError(err error, timeout time.Duration) error {
	answer := serverError(err)
	if answer == nil {
		return fmt.Errorf("%w; %s", l.explain(err, timeout), inDoubt)
	}
	words := strings.TrimSpace(answer.Message + " " + string(answer.Data))
	failure := fmt.Errorf("the MCP server answered with error %d: %.2000s", answer.Code, l.hide(words))
	switch answer.Code {
	case jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams:
		return failure
	}
	return fmt.Errorf("%w; %s", failure, inDoubt)
}

// serverError returns the JSON-RPC error that the server sent, or nil. The SDK gives its own
// failures the same type, with codes that servers also use, so only their messages tell them apart.
func serverError(err error) *jsonrpc.Error {
	answer, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || answer.Message == "rejected by transport" || answer.Message == "connection is closing" {
		return nil
	}
	return answer
}

func (l *link) result(result *sdk.CallToolResult) (map[string]any, error) {
	text := textOf(result.Content)
	structured := result.StructuredContent != nil && !result.IsError
	if structured {
		data, err := jsonx.Marshal(result.StructuredContent)
		if err != nil {
			return nil, err
		}
		text = string(data)
	}
	text = l.headers.Hide(text)
	limit := l.set.config.MaxResultBytes
	cut := strings.ToValidUTF8(text[:min(len(text), limit)], "")
	switch {
	case result.IsError:
		return nil, errors.New(cut)
	case len(text) > limit:
		return map[string]any{"result": cut, "truncated": true}, nil
	case structured && json.Valid([]byte(text)):
		return map[string]any{"result": json.RawMessage(text)}, nil
	}
	return map[string]any{"result": text}, nil
}

func textOf(contents []sdk.Content) string {
	var texts []string
	for _, content := range contents {
		switch content := content.(type) {
		case *sdk.TextContent:
			texts = append(texts, content.Text)
		case *sdk.ResourceLink:
			texts = append(texts, content.URI)
		case *sdk.EmbeddedResource:
			resource := cmp.Or(content.Resource, &sdk.ResourceContents{})
			texts = append(texts, cmp.Or(resource.Text, "[a file, left out]"))
		default:
			texts = append(texts, "[an image or a sound, left out]")
		}
	}
	return strings.Join(texts, "\n")
}
