// Package firestore is the session store backend for Cloud Firestore.
//
// A record is a document at one of
//
//	hearth/{app}/records/{id}
//	hearth/{app}/users/{user}/records/{id}
//
// and its version is the document's update time. The database needs the index
// settings in terraform/firestore.indexes.json. They apply to every collection
// named "records", so keep other collections of that name out of the database.
package firestore

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	api "cloud.google.com/go/firestore/apiv1"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/sessionstore/backend"
)

const (
	defaultDatabase = "(default)"
	// callTimeout turns a call that hangs into ErrUnavailable. It is the deadline
	// that Google's client gives a commit.
	callTimeout = time.Minute
)

var (
	projectPattern  = regexp.MustCompile(`^([a-z0-9.-]+:)?[a-z0-9][a-z0-9-]*$`)
	databasePattern = regexp.MustCompile(`^(\(default\)|[a-z][a-z0-9-]*)$`)
)

// fixedWindows sets how much Firestore may send before Hearth has read it: a document of the largest size for each call.
// Left to size the windows itself, gRPC follows nearly every reply with a ping, to measure the link.
var fixedWindows = []grpc.DialOption{grpc.WithStaticStreamWindowSize(1 << 20), grpc.WithStaticConnWindowSize(16 << 20)}

// Config says which database to use.
type Config struct {
	// Project is the Google Cloud project id. It is required.
	Project string
	// Database defaults to "(default)".
	Database string
	// EmulatorHost, if set, is the host:port of an emulator. It is dialled in
	// plaintext, and no credentials are looked up.
	EmulatorHost string
	// ClientOptions go to Google's client, for example to give it credentials.
	ClientOptions []option.ClientOption
}

// Backend implements [backend.Backend].
type Backend struct {
	client   *api.Client
	database string   // projects/P/databases/D
	headers  []string // pairs of name and value, sent with every call
}

// Open returns the backend for firestore://PROJECT or firestore://PROJECT/DATABASE.
// If FIRESTORE_EMULATOR_HOST is set, it uses that emulator.
func Open(ctx context.Context, url string) (backend.Backend, error) {
	path, ok := strings.CutPrefix(url, "firestore://")
	project, database, hasDatabase := strings.Cut(path, "/")
	endsInSlash := hasDatabase && database == ""
	if !ok || endsInSlash {
		return nil, fmt.Errorf("firestore: %q is not of the form firestore://PROJECT[/DATABASE]", url)
	}
	b, err := New(ctx, Config{Project: project, Database: database, EmulatorHost: os.Getenv("FIRESTORE_EMULATOR_HOST")})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// New returns a backend. It connects on first use.
func New(ctx context.Context, config Config) (*Backend, error) {
	database := cmp.Or(config.Database, defaultDatabase)
	if !projectPattern.MatchString(config.Project) {
		return nil, fmt.Errorf(
			"firestore: %q is not a project id, which holds lower-case letters, digits and hyphens", config.Project)
	}
	if !databasePattern.MatchString(database) {
		return nil, fmt.Errorf(
			"firestore: %q is not a database id, which is (default) or holds lower-case letters, digits and hyphens", database)
	}
	b := &Backend{database: "projects/" + config.Project + "/databases/" + database}
	b.headers = []string{
		"google-cloud-resource-prefix", b.database,
		"x-goog-request-params", "project_id=" + config.Project + "&database_id=" + database,
	}
	options, err := googleapi.EmulatorOptions(config.EmulatorHost, fixedWindows...)
	if err != nil {
		return nil, fmt.Errorf("firestore: %w", err)
	}
	for _, window := range fixedWindows {
		options = append(options, option.WithGRPCDialOption(window))
	}
	if config.EmulatorHost != "" {
		// The emulator takes this token as an administrator's.
		b.headers = append(b.headers, "authorization", "Bearer owner")
	}
	client, err := api.NewClient(ctx, append(options, config.ClientOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("firestore: %w", err)
	}
	// Turn off the client's own retries, which would apply an increment twice after a lost reply.
	*client.CallOptions = api.CallOptions{}
	b.client = client
	return b, nil
}

// Close implements [backend.Backend].
func (b *Backend) Close() error { return b.client.Close() }

// callContext adds the headers and the deadline that every call needs.
func (b *Backend) callContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(metadata.AppendToOutgoingContext(ctx, b.headers...), callTimeout)
}
