package emulator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	api "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/pubsub"
)

// A Subscription says where a topic's messages are pushed.
type Subscription struct {
	PushURL string
	// Topic and Name are full resource names. By default they are made up, in the Cloud's project.
	Topic, Name string
	// AckDeadline is also how long a push may take. The default is 10 s.
	AckDeadline time.Duration
}

// Topic makes a topic with a push subscription on Google's Pub/Sub emulator, from
// PUBSUB_EMULATOR_HOST or the Cloud SDK, and returns its name. From then on Env names it. With
// no emulator the error is ErrNoEmulator. Close removes the topic.
func (c *Cloud) Topic(ctx context.Context, s Subscription) (string, error) {
	found, err := c.findPubSub(ctx)
	if err != nil {
		return "", err
	}
	if found.source == InMemory {
		return "", fmt.Errorf("%w: Pub/Sub", ErrNoEmulator)
	}
	id := "hearth-" + strings.ToLower(rand.Text()[:8])
	s.Topic = cmp.Or(s.Topic, "projects/"+c.Project+"/topics/"+id)
	s.Name = cmp.Or(s.Name, "projects/"+c.Project+"/subscriptions/"+id)
	if err := c.subscribe(ctx, found.addr, s); err != nil {
		return "", fmt.Errorf("emulator: Pub/Sub: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pubsubAddr = found.addr
	c.topic = s.Topic
	return s.Topic, nil
}

func (c *Cloud) findPubSub(ctx context.Context) (location, error) {
	return locate(ctx, c.options, pubsubService)
}

func (c *Cloud) subscribe(ctx context.Context, addr string, s Subscription) error {
	options, err := googleapi.EmulatorOptions(addr)
	if err != nil {
		return err
	}
	topics, err := api.NewTopicAdminClient(ctx, options...)
	if err != nil {
		return err
	}
	c.onClose(topics.Close) // The two clients share a connection.
	subscriptions, err := api.NewSubscriptionAdminClient(ctx, options...)
	if err != nil {
		return err
	}
	c.onClose(func() error {
		// Delete the subscription, or it would keep pushing to a port that another server may take.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = subscriptions.DeleteSubscription(ctx, &pubsubpb.DeleteSubscriptionRequest{Subscription: s.Name})
		_ = topics.DeleteTopic(ctx, &pubsubpb.DeleteTopicRequest{Topic: s.Topic})
		return nil
	})
	if _, err := topics.CreateTopic(ctx, &pubsubpb.Topic{Name: s.Topic}); err != nil {
		return err
	}
	_, err = subscriptions.CreateSubscription(ctx, &pubsubpb.Subscription{
		Name:               s.Name,
		Topic:              s.Topic,
		AckDeadlineSeconds: int32(s.AckDeadline.Seconds()),
		PushConfig:         &pubsubpb.PushConfig{PushEndpoint: s.PushURL},
	})
	return err
}

// Publisher returns a publisher to a topic on the emulator that Topic found. Close closes it.
func (c *Cloud) Publisher(ctx context.Context, topic string) (memorybank.Publisher, error) {
	c.mu.Lock()
	addr := c.pubsubAddr
	c.mu.Unlock()
	if addr == "" {
		return nil, errors.New("emulator: call Topic before Publisher")
	}
	p, err := pubsub.New(ctx, pubsub.Config{Topic: topic, EmulatorHost: addr})
	if err != nil {
		return nil, err
	}
	c.onClose(func() error {
		_ = p.Close() // fails only if its user has closed it already
		return nil
	})
	return p, nil
}
