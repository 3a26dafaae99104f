package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestAnEraseClearsASQLiteFileThatAnotherServerHasOpen(t *testing.T) {
	cloud, file := emulator.New(t), filepath.Join(t.TempDir(), "shared.db")
	agents := writeFiles(t, map[string]string{"diary/root_agent.yaml": "name: diary\nmodel: gemini-2.5-flash\ninstruction: Help.\n"})
	start := func() *process {
		return launch(t, command(t, binary(t, "cmd/hearth-server"), cloud.Env(), "--agents", agents, "--store", "sqlite:"+file), freePort(t))
	}
	writer, eraser := start(), start()
	for user, word := range map[string]string{"wilhelmina": "marzipan", "bartholomew": "liquorice"} {
		path := "/apps/diary/users/" + user + "/sessions"
		event := `{"author": "user", "content": {"role": "user", "parts": [{"text": "I like ` + word + `"}]}}`
		writer.Do("POST", path, `{"sessionId": "s", "events": [`+event+`]}`).OK()
		writer.Do("POST", path+"/s/end", "").OK()
	}

	eraser.Do("DELETE", "/apps/diary/users/wilhelmina", "").OK()

	var contents strings.Builder
	for _, suffix := range []string{"", "-wal", "-shm"} {
		data, err := os.ReadFile(file + suffix)
		if err != nil {
			t.Fatal(err)
		}
		contents.Write(data)
	}
	for word, stays := range map[string]bool{"marzipan": false, "wilhelmina": false, "liquorice": true} {
		apitest.Equal(t, word+" is in the files", strings.Contains(contents.String(), word), stays)
	}
	apitest.Contains(t, "the other user's memories", writer.Do("GET", "/apps/diary/users/bartholomew/memory", "").OK().Body, "liquorice")
}
