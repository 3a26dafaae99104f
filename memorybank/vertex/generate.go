package vertex

// This file starts a save over REST, because only REST can ask the service to keep no revisions.
// A revision holds a memory's text, outlives the memory by 48 hours, and cannot be deleted.

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"

	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// A generator calls GenerateMemories with revisions turned off.
type generator struct {
	client *http.Client
	// origin is the scheme and the host.
	origin string
}

func newGenerator(ctx context.Context, config Config, host string) (*generator, error) {
	if config.EmulatorHost != "" {
		return &generator{client: &http.Client{Transport: &http.Transport{}}, origin: "http://" + config.EmulatorHost}, nil
	}
	options := append([]option.ClientOption{option.WithEndpoint(host)}, config.ClientOptions...)
	client, endpoint, err := vertexapi.HTTPClient(ctx, options)
	if err != nil {
		return nil, err
	}
	return &generator{client: client, origin: "https://" + endpoint}, nil
}

// hasOwnConnection reports whether the options bring a gRPC connection, or say how to dial one.
// Its address and credentials cannot be read from them, so REST has no way to follow it.
func hasOwnConnection(options []option.ClientOption) bool {
	connection := reflect.TypeOf(option.WithGRPCConn(nil))
	dialing := reflect.TypeOf(option.WithGRPCDialOption(nil))
	return slices.ContainsFunc(options, func(o option.ClientOption) bool {
		kind := reflect.TypeOf(o)
		return kind == connection || kind == dialing
	})
}

// generate returns the name of the operation that it began. It reports a failure with a gRPC code, as the gRPC client does.
func (g *generator) generate(ctx context.Context, r *vertexpb.GenerateMemoriesRequest) (string, error) {
	body, err := bodyOf(r)
	if err != nil {
		return "", err
	}
	url := g.origin + "/v1/" + r.GetParent() + "/memories:generate"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := g.client.Do(request)
	if err != nil {
		return "", status.Error(codes.Unavailable, err.Error())
	}
	defer response.Body.Close()
	return operationOf(response)
}

func bodyOf(r *vertexpb.GenerateMemoriesRequest) ([]byte, error) {
	source, err := protojson.Marshal(r.GetDirectContentsSource())
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Scope            map[string]string `json:"scope"`
		Source           json.RawMessage   `json:"directContentsSource"`
		DisableRevisions bool              `json:"disableMemoryRevisions"`
	}{r.GetScope(), source, true})
}

func operationOf(response *http.Response) (string, error) {
	var reply struct {
		Name  string
		Error struct {
			Message string
			Status  codes.Code
		}
	}
	const maxReplyBytes = 1 << 20
	// Ignore a body that cannot be read, such as a proxy's page. The status then says what happened.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&reply)
	if response.StatusCode == http.StatusOK && reply.Name != "" {
		return reply.Name, nil
	}
	code := reply.Error.Status
	if code == codes.OK {
		code = googleapi.CodeOf(response.StatusCode)
	}
	return "", status.Errorf(code, "no operation began: %s: %s", response.Status, reply.Error.Message)
}
