// Package vertexapi holds what the clients of Vertex AI share: resource URLs,
// regional endpoints, the gRPC client, retries and long-running operations.
package vertexapi

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/api/option"
	htransport "google.golang.org/api/transport/http"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/sessionstore/backend"
)

// EmulatorVariable names the host:port of a stand-in. Google's clients have no such variable.
const EmulatorVariable = "HEARTH_VERTEX_EMULATOR_HOST"

const cloudScope = "https://www.googleapis.com/auth/cloud-platform"

// A Resource is an engine or a corpus.
type Resource struct {
	Project, Location, ID string
}

var (
	projectPattern = regexp.MustCompile(`^([a-z0-9.-]+:)?[a-z0-9][a-z0-9-]*$`)
	idPattern      = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)
)

// Parse reads SCHEME://PROJECT/LOCATION/ID, with no query.
func Parse(text, scheme, idName string) (Resource, error) {
	path, ok := strings.CutPrefix(text, scheme+"://")
	parts := strings.Split(path, "/")
	if !ok || len(parts) != 3 {
		return Resource{}, fmt.Errorf("%q is not of the form %s://PROJECT/LOCATION/%s", text, scheme, idName)
	}
	return Resource{Project: parts[0], Location: parts[1], ID: parts[2]}, nil
}

// IsID reports whether text can be the last part of a resource's name.
func IsID(text string) bool { return idPattern.MatchString(text) }

// Parent is projects/P/locations/L.
func (r Resource) Parent() string { return "projects/" + r.Project + "/locations/" + r.Location }

// Host returns the host that serves the resource's location.
func (r Resource) Host() string {
	switch r.Location {
	case "global":
		return "aiplatform.googleapis.com"
	case "us", "eu":
		return "aiplatform." + r.Location + ".rep.googleapis.com"
	}
	return r.Location + "-aiplatform.googleapis.com"
}

// Options checks the resource, and returns the options of a gRPC client that reaches it.
func (r Resource) Options(emulatorHost string, extra []option.ClientOption) ([]option.ClientOption, error) {
	if err := r.validate(); err != nil {
		return nil, err
	}
	if emulatorHost == "" {
		options := []option.ClientOption{option.WithEndpoint(r.Host() + ":443")}
		return append(options, extra...), nil
	}
	options, err := googleapi.EmulatorOptions(emulatorHost)
	if err != nil {
		return nil, err
	}
	return append(options, extra...), nil
}

// HTTPClient returns a client with credentials, for the calls that only REST has, and the endpoint that the options name.
func HTTPClient(ctx context.Context, options []option.ClientOption) (client *http.Client, endpoint string, err error) {
	scope := []option.ClientOption{option.WithScopes(cloudScope)}
	// The client keeps this context, and fetches each later token with it.
	ctx = context.WithoutCancel(ctx)
	return htransport.NewClient(ctx, append(scope, options...)...)
}

func (r Resource) validate() error {
	const format = "%q is not %s, which holds lower-case letters, digits and hyphens"
	switch {
	case !projectPattern.MatchString(r.Project):
		return fmt.Errorf(format, r.Project, "a project id")
	case !IsID(r.Location):
		return fmt.Errorf(format, r.Location, "a location")
	case !IsID(r.ID):
		return fmt.Errorf(format, r.ID, "a resource's id")
	}
	return nil
}

const (
	callTimeout = 30 * time.Second
	maxAttempts = 5
)

// FirstPause is the first of the growing pauses between attempts, and between polls. Tests shorten it.
var FirstPause = 400 * time.Millisecond

// A Method is one try at a call, such as a method of a [Client].
type Method[In, Out any] func(context.Context, In) (Out, error)

// Call calls a method with a deadline and retries.
func Call[In, Out any](ctx context.Context, method Method[In, Out], request In) (Out, error) {
	return call(ctx, method, request, googleapi.Passing)
}

// CallOnce is Call for a method that must not take effect twice. It retries only when a quota refused the call.
func CallOnce[In, Out any](ctx context.Context, method Method[In, Out], request In) (Out, error) {
	return call(ctx, method, request, func(code codes.Code) bool { return code == codes.ResourceExhausted })
}

func call[In, Out any](ctx context.Context, method Method[In, Out], request In, canRetry func(codes.Code) bool) (Out, error) {
	pacer := retry.NewPacer(FirstPause, 20*FirstPause)
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		out, err := method(limited, request)
		cancel()
		if err == nil {
			return out, nil
		}
		if attempt == maxAttempts || !canRetry(status.Code(err)) {
			return out, Explain(err)
		}
		if pauseErr := pacer.Pause(ctx); pauseErr != nil {
			return out, Explain(err)
		}
	}
}

// Explain marks a failure that may be temporary as ErrUnavailable, and says how to fix others. It keeps the status code.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	code := status.Code(err)
	if googleapi.Passing(code) {
		return fmt.Errorf("%w: Vertex AI: %w", backend.ErrUnavailable, err)
	}
	if code == codes.PermissionDenied {
		return fmt.Errorf("no access to Vertex AI; it takes aiplatform.googleapis.com and roles/aiplatform.user: %w", err)
	}
	return fmt.Errorf("refused by Vertex AI: %w", err)
}

// Await polls an operation until it is done. failure is the operation's own failure, and err a failure to poll.
func (c *Client) Await(ctx context.Context, name string) (failure *status.Status, err error) {
	pacer := retry.NewPacer(FirstPause, 10*FirstPause)
	for {
		operation, err := Call(ctx, c.GetOperation, &longrunningpb.GetOperationRequest{Name: name})
		if err != nil {
			return nil, err
		}
		if operation.GetError() != nil {
			return status.FromProto(operation.GetError()), nil
		}
		if operation.GetDone() {
			return nil, nil
		}
		if err := pacer.Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// Finish begins an operation and waits for it.
func Finish[In any](ctx context.Context, c *Client, begin Method[In, *longrunningpb.Operation], request In) error {
	operation, err := Call(ctx, begin, request)
	if err != nil {
		return err
	}
	failure, err := c.Await(ctx, operation.GetName())
	if err != nil {
		return err
	}
	return Explain(failure.Err())
}
