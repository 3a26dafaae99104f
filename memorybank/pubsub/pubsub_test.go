package pubsub_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/pubsub"
)

func TestANoticeIsPushed(t *testing.T) {
	cloud := emulator.New(t)
	cloud.NeedPubSub(t)
	pushed := make(chan string, 10)
	worker := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var push struct{ Message struct{ Data []byte } }
		_ = json.NewDecoder(r.Body).Decode(&push)
		pushed <- string(push.Message.Data)
	}))
	defer worker.Close()
	topic, err := cloud.Topic(t.Context(), emulator.Subscription{PushURL: worker.URL})
	apitest.Equal(t, "Topic", err, nil)
	notice := memorybank.Notice{Version: 1, App: "a", User: "u", Session: "s", Incarnation: "i"}

	publisher, err := cloud.Publisher(t.Context(), topic)
	apitest.Equal(t, "Publisher", err, nil)
	apitest.Equal(t, "Publish", publisher.Publish(t.Context(), notice), nil)
	apitest.Equal(t, "message", <-pushed, `{"v":1,"app":"a","user":"u","session":"s","incarnation":"i"}`)

	publisher, err = cloud.Publisher(t.Context(), topic+"-missing")
	apitest.Equal(t, "Publisher", err, nil)
	apitest.Contains(t, "a missing topic", fmt.Sprint(publisher.Publish(t.Context(), notice)), topic+"-missing", "NotFound")
}

func TestABadTopicIsNamed(t *testing.T) {
	_, err := pubsub.New(t.Context(), pubsub.Config{Topic: "saves", EmulatorHost: "127.0.0.1:1"})
	apitest.Contains(t, "the error", fmt.Sprint(err), "projects/PROJECT/topics/TOPIC")
}
