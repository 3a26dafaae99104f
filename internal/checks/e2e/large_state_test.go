package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestAStateOfManyKeysFitsAnInstanceOf512MiB(t *testing.T) {
	t.Run("session", func(t *testing.T) { readManyKeys(t, "k", 65_000) })
	t.Run("app", func(t *testing.T) { readManyKeys(t, "app:", 55_000) })
}

func readManyKeys(t *testing.T, prefix string, keys int) {
	var fields []string
	for i := range keys {
		fields = append(fields, fmt.Sprintf(`"%s%x":1`, prefix, i))
	}
	const path = "/apps/album/users/u/sessions/s"
	server := serveAlbum(t, func(context.Context) {})
	server.Do("POST", path, "{"+strings.Join(fields, ",")+"}").OK()

	var clients sync.WaitGroup
	for range 80 {
		clients.Go(func() {
			response, err := server.Open(t.Context(), "GET", path, "")
			if err != nil {
				t.Error(err)
				return
			}
			defer response.Body.Close()
			_, err = io.Copy(io.Discard, response.Body)
			// On a slow machine the last of them run out of patience.
			answered := response.StatusCode == http.StatusOK || response.StatusCode == http.StatusServiceUnavailable
			if err != nil || !answered {
				t.Errorf("status %d and the error %v", response.StatusCode, err)
			}
		})
	}
	clients.Wait()
	server.Do("GET", path, "").OK()
	server.checkPeak(t, "80 reads at once")
}
