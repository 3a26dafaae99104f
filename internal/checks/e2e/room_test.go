package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
)

const photoBytes = 2_000_000

// photoBody is a request to /run in which a user sends a file of so many bytes.
func photoBody(user string, size int) string {
	return fmt.Sprintf(`{"appName":"album","userId":%q,"sessionId":"s","createSession":true,"newMessage":{"parts":[
		{"text":"What is this?"},{"inlineData":{"mimeType":"image/jpeg","data":%q}}]}}`,
		user, base64.StdEncoding.EncodeToString(make([]byte, size)))
}

// serveAlbum starts a capped server on SQLite, whose model calls think before it answers.
func serveAlbum(t *testing.T, think func(context.Context)) cappedServer {
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	cloud.Gemini.Respond(func(ctx context.Context, _ *scripted.Request) *scripted.Reply {
		think(ctx)
		return &scripted.Reply{Text: "A photo."}
	})
	agents := writeFiles(t, map[string]string{"album/root_agent.yaml": "name: viewer\ninstruction: Describe photos.\n"})
	return serveCapped(t, cloud.Env(), "--agents", agents, "--store", teststores.SQLiteURL(t))
}

func TestFortyPhotosWaitForTheModelTogether(t *testing.T) {
	const users = 40
	// The model answers nobody until it has every photo, or until one request has been refused.
	everyone, answer := context.WithCancel(t.Context())
	defer answer()
	var arrived atomic.Int64
	server := serveAlbum(t, func(context.Context) {
		if arrived.Add(1) == users {
			answer()
		}
		<-everyone.Done()
	})
	var clients sync.WaitGroup
	for i := range users {
		clients.Go(func() {
			defer answer()
			server.Do("POST", "/run", photoBody(fmt.Sprint("user", i), photoBytes)).OK()
		})
	}
	clients.Wait()
	server.checkPeak(t, "40 photos of 2 MB")
}

func TestAPhotoIsAnsweredWhileUploadsStall(t *testing.T) {
	server := serveAlbum(t, func(context.Context) {})
	upload := photoBody("slow", 12_000_000)
	for range 4 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /run HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(upload), upload[:300_000])
	}
	apitest.Equal(t, "the answer", server.Do("POST", "/run", photoBody("other", photoBytes)).Answer(), "A photo.")
	server.checkPeak(t, "four stalled uploads and a photo")
}
