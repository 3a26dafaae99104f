package vertexapi

// This file connects to Vertex AI over gRPC, and sends one call. It does both as Google's generated clients do,
// which Hearth does not link because of their size. client_test.go compares the two.

import (
	"context"
	"log/slog"
	"math"
	"net/url"

	"github.com/googleapis/gax-go/v2"
	"github.com/googleapis/gax-go/v2/internallog/grpclog"
	"google.golang.org/api/option"
	"google.golang.org/api/option/internaloption"
	gtransport "google.golang.org/api/transport/grpc"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A Client calls any of the services of Vertex AI that Hearth uses. It does not retry: see [Call].
type Client struct {
	pool gtransport.ConnPool
	// logger is silent unless an option or GOOGLE_SDK_GO_LOGGING_LEVEL says otherwise.
	logger *slog.Logger
}

// NewClient returns a client, which connects on first use. The options come from [Resource.Options].
func NewClient(ctx context.Context, options []option.ClientOption) (*Client, error) {
	// Use the generated clients' defaults, so that each kind of credential and each option works as it does with them.
	defaults := []option.ClientOption{
		internaloption.WithDefaultEndpointTemplate("aiplatform.UNIVERSE_DOMAIN:443"),
		internaloption.WithDefaultMTLSEndpoint("aiplatform.mtls.googleapis.com:443"),
		internaloption.WithDefaultUniverseDomain("googleapis.com"),
		internaloption.WithDefaultAudience("https://aiplatform.googleapis.com/"),
		internaloption.WithDefaultScopes(cloudScope, cloudScope+".read-only"),
		internaloption.EnableJwtWithScope(),
		internaloption.EnableNewAuthLibrary(),
		option.WithGRPCDialOption(grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32))),
	}
	pool, err := gtransport.DialPool(ctx, append(defaults, options...)...)
	if err != nil {
		return nil, err
	}
	return &Client{pool: pool, logger: internaloption.GetLogger(options)}, nil
}

// Close releases the connection.
func (c *Client) Close() error { return c.pool.Close() }

var clientVersions = gax.XGoogHeader("gl-go", gax.GoVersion, "gax", gax.Version, "grpc", grpc.Version)

// A route is the field of a request that names its resource. Google's front end reads it from a header.
type route struct{ field, value string }

// invoke sends a request to a method, which is given as SERVICE/METHOD, and fills in the response.
func invoke[Out proto.Message](ctx context.Context, c *Client, method string, by route, request proto.Message, response Out) (Out, error) {
	ctx = gax.InsertMetadataIntoOutgoingContext(ctx,
		"x-goog-api-client", clientVersions,
		"x-goog-request-params", by.field+"="+url.QueryEscape(by.value))
	c.logger.DebugContext(ctx, "api request", "rpcName", method, "request", grpclog.ProtoMessageRequest(ctx, request))

	// Send through gax, which adds the details of Google's errors to their text.
	send := func(ctx context.Context, _ gax.CallSettings) error {
		return c.pool.Invoke(ctx, "/"+method, request, response, grpc.StaticMethod())
	}
	if err := gax.Invoke(ctx, send); err != nil {
		var none Out
		return none, err
	}
	c.logger.DebugContext(ctx, "api response", "rpcName", method, "response", grpclog.ProtoMessageResponse(response))
	return response, nil
}
