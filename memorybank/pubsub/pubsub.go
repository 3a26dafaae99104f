// Package pubsub announces finished sessions on a Cloud Pub/Sub topic.
package pubsub

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"time"

	api "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/memorybank"
)

// publishTimeout is short because a notice that is lost only leaves the save to the sweep.
const publishTimeout = 10 * time.Second

var topicPattern = regexp.MustCompile(`^projects/[^/\s]+/topics/[A-Za-z][\w.~+%-]{2,}$`)

// Config says where to publish.
type Config struct {
	// Topic is projects/PROJECT/topics/TOPIC.
	Topic string
	// EmulatorHost, if set, is the host:port of an emulator. No credentials are then looked up.
	EmulatorHost string
	// ClientOptions go to Google's client.
	ClientOptions []option.ClientOption
}

// A Publisher implements [memorybank.Publisher]. It sends each notice in a call of
// its own, since a batch in the background would stall once the instance is frozen.
type Publisher struct {
	client *api.TopicAdminClient
	topic  string
}

// Open returns the publisher for a topic. If PUBSUB_EMULATOR_HOST is set, it uses that emulator.
func Open(ctx context.Context, topic string) (memorybank.Publisher, error) {
	p, err := New(ctx, Config{Topic: topic, EmulatorHost: os.Getenv("PUBSUB_EMULATOR_HOST")})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// New returns a publisher. It connects on first use.
func New(ctx context.Context, config Config) (*Publisher, error) {
	if !topicPattern.MatchString(config.Topic) {
		return nil, fmt.Errorf("pubsub: %q is not of the form projects/PROJECT/topics/TOPIC", config.Topic)
	}
	options, err := googleapi.EmulatorOptions(config.EmulatorHost)
	if err != nil {
		return nil, fmt.Errorf("pubsub: %w", err)
	}
	client, err := api.NewTopicAdminClient(ctx, append(options, config.ClientOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("pubsub: %w", err)
	}
	return &Publisher{client: client, topic: config.Topic}, nil
}

// Publish implements [memorybank.Publisher].
func (p *Publisher) Publish(ctx context.Context, notice memorybank.Notice) error {
	data, err := json.Marshal(notice)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	request := &pubsubpb.PublishRequest{Topic: p.topic, Messages: []*pubsubpb.PubsubMessage{{Data: data}}}
	if _, err := p.client.Publish(ctx, request); err != nil {
		return fmt.Errorf("pubsub: publish to %s: %w", p.topic, err)
	}
	return nil
}

// Close releases the connection.
func (p *Publisher) Close() error { return p.client.Close() }
