package main

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
)

//go:embed peer/serve.py peer/notes/agent.py peer/notes/root_agent.yaml
var peerFiles embed.FS

// A rig is what both servers share.
type rig struct {
	cloud       *emulator.Cloud
	dir         string
	hearth, adk program
	// answered counts the model's replies to the agent. While gate is set, it is called before each.
	answered atomic.Int64
	gate     atomic.Pointer[func()]
}

// A program is the command of a server.
type program []string

func newRig(ctx context.Context, o options) (r *rig, err error) {
	r = &rig{}
	if r.dir, err = os.MkdirTemp("", "hearth-bench"); err != nil {
		return nil, err
	}
	if r.cloud, err = emulator.Start(ctx, emulator.Options{}); err != nil {
		return nil, errors.Join(err, os.RemoveAll(r.dir))
	}
	r.cloud.Gemini.Respond(r.reply)
	agents := filepath.Join(r.dir, "peer")
	r.hearth = program{cmp.Or(o.Server, filepath.Join(r.dir, "server")), "--agents", filepath.Join(r.dir, "yaml")}
	r.adk = program{o.Python, filepath.Join(agents, "serve.py")}
	err = errors.Join(os.CopyFS(r.dir, peerFiles), os.MkdirAll(filepath.Join(r.dir, "yaml/notes"), 0o700),
		os.Rename(filepath.Join(agents, "notes/root_agent.yaml"), filepath.Join(r.dir, "yaml/notes/root_agent.yaml")))
	if r.cloud.Proxy == nil {
		err = errors.New("it needs Google's Firestore emulator")
	}
	if err == nil && o.Server == "" {
		build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", r.hearth[0], "github.com/hearth/hearth/cmd/hearth-server")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		err = build.Run()
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rig) close() {
	if err := errors.Join(r.cloud.Close(), os.RemoveAll(r.dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

func (r *rig) reply(_ context.Context, request *scripted.Request) *scripted.Reply {
	if request.Function("save_note") == nil {
		return nil // It asks for a summary.
	}
	if gate := r.gate.Load(); gate != nil {
		(*gate)()
	}
	if r.answered.Add(1); strings.HasPrefix(request.User, "note") && len(request.Results) == 0 {
		return &scripted.Reply{Calls: []scripted.Call{{Name: "save_note", Args: map[string]any{"title": "t", "content": request.User}}}}
	}
	return &scripted.Reply{Text: "Answered: " + request.User}
}

// with runs work against a new process. The clock for its start is read just before.
func (r *rig) with(p program, work func(*server) (float64, error)) (float64, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	addr := listener.Addr().String()
	if err := listener.Close(); err != nil {
		return 0, err
	}
	var output bytes.Buffer
	cmd := exec.Command(p[0], p[1:]...)
	cmd.Env = append(r.cloud.Env(), "HEARTH_ADDR="+addr, "HOME="+r.dir, "GOOGLE_CLOUD_PROJECT="+r.cloud.Project)
	cmd.Stdout, cmd.Stderr = &output, &output
	s := &server{rig: r, url: "http://" + addr, started: time.Now()}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	s.pid = cmd.Process.Pid
	var figure float64
	if err = s.await(addr); err == nil {
		figure, err = work(s)
	}
	_ = cmd.Process.Signal(os.Interrupt)
	if _ = cmd.Wait(); err != nil {
		err = fmt.Errorf("%w\n%.4000s", err, &output)
	}
	return figure, err
}
