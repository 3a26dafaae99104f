// Package vertexapi holds what the clients of Vertex AI share: resource URLs,
// regional endpoints, retries and long-running operations.
package vertexapi

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/sessionstore/backend"
)

// EmulatorVariable names the host:port of a stand-in. Google's clients have no such variable.
const EmulatorVariable = "HEARTH_VERTEX_EMULATOR_HOST"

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
	return Resource{parts[0], parts[1], parts[2]}, nil
}

// IsID reports whether text can be the last part of a resource's name.
func IsID(text string) bool { return idPattern.MatchString(text) }

// Parent is projects/P/locations/L.
func (r Resource) Parent() string { return "projects/" + r.Project + "/locations/" + r.Location }

// Host serves the resource's location.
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
	for i, valid := range []bool{projectPattern.MatchString(r.Project), IsID(r.Location), IsID(r.ID)} {
		if !valid {
			return nil, fmt.Errorf("%q is not %s, which holds lower-case letters, digits and hyphens",
				[]string{r.Project, r.Location, r.ID}[i], []string{"a project id", "a location", "a resource's id"}[i])
		}
	}
	options, err := googleapi.EmulatorOptions(emulatorHost)
	if emulatorHost == "" {
		options = []option.ClientOption{option.WithEndpoint(r.Host() + ":443")}
	}
	return append(options, extra...), err
}

const (
	callTimeout = 30 * time.Second
	attempts    = 5
)

// FirstPause begins the pauses between attempts, and between polls. Tests shorten it.
var FirstPause = 400 * time.Millisecond

// A Method is a call of a generated client.
type Method[In, Out any] func(context.Context, In, ...gax.CallOption) (Out, error)

// Call gives a call the deadline and the retries that the generated clients lack.
func Call[In, Out any](ctx context.Context, method Method[In, Out], request In) (Out, error) {
	return call(ctx, method, request, googleapi.Passing)
}

// CallOnce is for a call that must not take effect twice. It is repeated only if a quota refused it.
func CallOnce[In, Out any](ctx context.Context, method Method[In, Out], request In) (Out, error) {
	return call(ctx, method, request, func(code codes.Code) bool { return code == codes.ResourceExhausted })
}

func call[In, Out any](ctx context.Context, method Method[In, Out], request In, again func(codes.Code) bool) (Out, error) {
	pacer := retry.NewPacer(FirstPause, 20*FirstPause)
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		out, err := method(limited, request)
		cancel()
		if err == nil || attempt == attempts || !again(status.Code(err)) || pacer.Pause(ctx) != nil {
			return out, Explain(err)
		}
	}
}

// Page fetches one page of a generated client's list, with Call's retries.
func Page[Item, In any, List iterator.Pageable](ctx context.Context, list func(context.Context, In, ...gax.CallOption) List, request In, size int, token string) (items []Item, next string, err error) {
	next, err = Call(ctx, func(ctx context.Context, request In, _ ...gax.CallOption) (string, error) {
		items = nil
		return iterator.NewPager(list(ctx, request), size, token).NextPage(&items)
	}, request)
	return items, next, err
}

// Explain marks a failure that may pass as ErrUnavailable, and says how to mend others. It keeps the status code.
func Explain(err error) error {
	switch code := status.Code(err); {
	case err == nil:
		return nil
	case googleapi.Passing(code):
		return fmt.Errorf("%w: Vertex AI: %w", backend.ErrUnavailable, err)
	case code == codes.PermissionDenied:
		return fmt.Errorf("no access to Vertex AI; it takes aiplatform.googleapis.com and roles/aiplatform.user: %w", err)
	}
	return fmt.Errorf("refused by Vertex AI: %w", err)
}

// Await polls an operation until it is done, and returns the failure inside it, if any.
// The clients' own Wait reports an operation that has no result as an error.
func Await(ctx context.Context, get Method[*longrunningpb.GetOperationRequest, *longrunningpb.Operation], name string) (failure *status.Status, err error) {
	for pacer := retry.NewPacer(FirstPause, 10*FirstPause); ; {
		operation, err := Call(ctx, get, &longrunningpb.GetOperationRequest{Name: name})
		switch {
		case err != nil:
			return nil, err
		case operation.GetError() != nil:
			return status.FromProto(operation.GetError()), nil
		case operation.GetDone():
			return nil, nil
		}
		if err := pacer.Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// An Operation is a generated client's handle on long-running work.
type Operation interface {
	Name() string
}

// Finish begins an operation and waits for it.
func Finish[In any, Out Operation](ctx context.Context, begin Method[In, Out], request In, get Method[*longrunningpb.GetOperationRequest, *longrunningpb.Operation]) error {
	operation, err := Call(ctx, begin, request)
	if err != nil {
		return err
	}
	failure, err := Await(ctx, get, operation.Name())
	return cmp.Or(err, Explain(failure.Err()))
}
