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

const (
	pollInterval = 250 * time.Millisecond
	// maxWatchDepth is how many directories deep a changed file is noticed.
	maxWatchDepth = 4
)

// A reloader keeps the agents, and the scripted model's rules, in step with their files.
type reloader struct {
	// dir is empty if the agents are compiled in.
	dir     string
	scripts fs.FS
	service *server.Service
	standIn *scripted.Server

	mu sync.Mutex
	// started is set by the first refresh.
	started bool
	// seen is the fingerprint of the files at the last refresh.
	seen string
	info console.Info
}

// watch polls the files until ctx ends.
func (r *reloader) watch(ctx context.Context) {
	if r.dir == "" {
		return
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
			r.refresh()
		}
	}
}

// refresh reloads if a file has changed, and returns what the console should show.
func (r *reloader) refresh() console.Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	fingerprint := r.fingerprint()
	first := !r.started
	if fingerprint == r.seen && !first {
		return r.info
	}
	r.seen = fingerprint
	r.started = true
	scripts, err := r.load(first)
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

// load reads the scripts and reloads the agents. The first time, the service has just loaded the agents itself.
func (r *reloader) load(first bool) ([]*scripted.Script, error) {
	scripts, err := scripted.LoadFS(r.scripts)
	if err != nil {
		return nil, err
	}
	if first {
		return scripts, nil
	}
	if err := r.service.Reload(); err != nil {
		return nil, err
	}
	return scripts, nil
}

// fingerprint lists the name, size and time of each YAML file. It follows links, as the loader does.
func (r *reloader) fingerprint() string {
	if r.dir == "" {
		return ""
	}
	var listing strings.Builder
	for depth := 0; depth <= maxWatchDepth; depth++ {
		names, _ := fs.Glob(r.scripts, strings.Repeat("[^.]*/", depth)+"*.y*ml") // The pattern is well formed.
		for _, name := range names {
			if info, err := fs.Stat(r.scripts, name); err == nil {
				fmt.Fprintln(&listing, name, info.Size(), info.ModTime())
			}
		}
	}
	return listing.String()
}
