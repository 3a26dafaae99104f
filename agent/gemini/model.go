package gemini

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/jsonx"
)

var (
	errUnfinished = errors.New("the stream ended before the reply was finished")
	errStopped    = errors.New("the caller stopped reading")
)

var passingStatuses = []int{
	http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// A Model is one Gemini model.
type Model struct {
	client *Client
	name   string
}

var _ agent.Model = (*Model)(nil)

// Name returns the model's id.
func (m *Model) Name() string { return m.name }

// Client returns the client that the model is on.
func (m *Model) Client() *Client { return m.client }

// Generate implements [agent.Model]. A failure is retried only while nothing has
// been yielded, since a second attempt would not continue the first one's text.
func (m *Model) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		retry := m.client.retry
		pauses := backoff.NewExponentialBackOff()
		pauses.InitialInterval, pauses.MaxInterval, pauses.Multiplier = retry.InitialDelay, retry.MaxDelay, 2
		for number := 1; ; number++ {
			try := attempt{model: m, yield: yield}
			response, err := try.run(ctx, request)
			switch {
			case errors.Is(err, errStopped):
			case err == nil:
				yield(response, nil)
			case ctx.Err() != nil:
				yield(nil, ctx.Err())
			case number == retry.Attempts || !try.mayRepeat(err):
				yield(nil, &agent.ModelError{Model: m.name, Status: statusOf(err), Err: m.client.redact(err)})
			default:
				select {
				case <-time.After(pauses.NextBackOff()):
					continue
				case <-ctx.Done():
					yield(nil, ctx.Err())
				}
			}
			return
		}
	}
}

// An attempt is one call to Gemini.
type attempt struct {
	model *Model
	yield func(*agent.ModelResponse, error) bool
	// built is set once the SDK has accepted the request, shown once a partial is out.
	built, shown bool
}

func (a *attempt) run(ctx context.Context, request *agent.ModelRequest) (*agent.ModelResponse, error) {
	config := prepareConfig(request)
	history, err := jsonx.Marshal(prepareContents(request.Contents, a.model.client.vertex))
	// The SDK ignores the second error, and goes on with an empty request.
	if _, configErr := json.Marshal(config); err != nil || configErr != nil {
		return nil, fmt.Errorf("the request is not JSON: %w", cmp.Or(err, configErr))
	}

	// The SDK would take the history through JSON three times, which is most of a long turn's
	// CPU and rounds large integers. So it gets a placeholder, which this hook replaces.
	// Its errors have no types that tell its own refusals from a broken connection, and it calls the hook between the two.
	contents, extras := genai.Text("-"), config.HTTPOptions.ExtrasRequestProvider
	config.HTTPOptions.ExtrasRequestProvider = func(body map[string]any) map[string]any {
		if a.built, body["contents"] = true, json.RawMessage(history); extras != nil {
			return extras(body)
		}
		return body
	}

	models := a.model.client.sdk.Models
	if request.Stream {
		return a.readStream(models.GenerateContentStream(ctx, a.model.name, contents, config))
	}
	whole, err := models.GenerateContent(ctx, a.model.name, contents, config)
	if err != nil {
		return nil, err
	}
	var reply reply
	reply.add(whole)
	return reply.response(), nil
}

func (a *attempt) readStream(chunks iter.Seq2[*genai.GenerateContentResponse, error]) (*agent.ModelResponse, error) {
	var reply reply
	for chunk, err := range chunks {
		if err != nil {
			return nil, err
		}
		if partial := reply.add(chunk); partial != nil {
			a.shown = true
			if !a.yield(partial, nil) {
				return nil, errStopped
			}
		}
	}
	if !reply.finished() {
		return nil, errUnfinished
	}
	return reply.response(), nil
}

func (a *attempt) mayRepeat(err error) bool {
	status := statusOf(err)
	return a.built && !a.shown && (status == 0 || slices.Contains(passingStatuses, status))
}

func statusOf(err error) int {
	apiError, _ := errors.AsType[genai.APIError](err)
	return apiError.Code
}
