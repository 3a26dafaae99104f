package devserver

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/console"
	"github.com/hearth/hearth/server"
)

// A reloader keeps the agents, and the scripted model's rules, in step with their files.
type reloader struct {
	// dir is empty if the agents are compiled in.
	dir     string
	scripts fs.FS
	service *server.Service
	standIn *scripted.Server

	mu      sync.Mutex
	started bool
	seen    string
	info    console.Info
}

func (r *reloader) watch(ctx context.Context) {
	for r.dir != "" {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
			r.refresh()
		}
	}
}

// refresh reloads if a file has changed, and says how things stand.
func (r *reloader) refresh() console.Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, first := r.listing(), !r.started
	if now == r.seen && !first {
		return r.info
	}
	r.seen, r.started = now, true
	scripts, err := scripted.LoadFS(r.scripts)
	if err == nil && !first {
		err = r.service.Reload()
	}
	if err != nil {
		r.info.Problem = err.Error()
		fmt.Printf("The last good agents stay, because: %v\n", err)
		return r.info
	}
	r.info = console.Info{Suggestions: map[string][]string{}}
	for _, script := range scripts {
		r.info.Suggestions[script.App] = script.Suggestions
	}
	if r.standIn != nil {
		r.standIn.SetScripts(scripts...)
	}
	if !first {
		fmt.Println("Reloaded the agents.")
	}
	return r.info
}

// listing changes when a YAML file does. It follows links, as the loader does, to a bounded depth.
func (r *reloader) listing() string {
	var listing strings.Builder
	for depth := 1; depth <= 4 && r.dir != ""; depth++ {
		names, _ := fs.Glob(r.scripts, strings.Repeat("[^.]*/", depth)+"*.y*ml") // The pattern is well formed.
		for _, name := range names {
			if info, err := fs.Stat(r.scripts, name); err == nil {
				fmt.Fprintln(&listing, name, info.Size(), info.ModTime())
			}
		}
	}
	return listing.String()
}
