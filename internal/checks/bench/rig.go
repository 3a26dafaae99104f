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
	"sync"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
)

//go:embed agents peer/*.py
var agentFiles embed.FS

// A rig is what both servers share.
type rig struct {
	cloud       *emulator.Cloud
	dir         string
	hearth, adk program
	// answered counts the model's replies to the agent. While gate is set, it is called before each.
	answered atomic.Int64
	gate     atomic.Pointer[func()]
	// env is added to the environment of each process that starts.
	env []string

	mu sync.Mutex
	// asked has the time at which the model last got each message.
	asked map[string]time.Time
}

// A program is the command of a server.
type program []string

func newRig(ctx context.Context, o options) (*rig, error) {
	dir, err := os.MkdirTemp("", "hearth-bench")
	if err != nil {
		return nil, err
	}
	cloud, err := emulator.Start(ctx, emulator.Options{})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	r := &rig{
		cloud:  cloud,
		dir:    dir,
		asked:  map[string]time.Time{},
		hearth: program{cmp.Or(o.Server, filepath.Join(dir, "server")), "--agents", filepath.Join(dir, "agents")},
		adk:    program{o.Python, filepath.Join(dir, "peer/serve.py")},
	}
	cloud.Gemini.Respond(r.reply)
	if err := r.prepare(ctx, o); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// prepare writes the agent for both servers, and builds Hearth's server unless the options name one.
func (r *rig) prepare(ctx context.Context, o options) error {
	if r.cloud.Proxy == nil {
		return errors.New("it needs Google's Firestore emulator")
	}
	if err := os.CopyFS(r.dir, agentFiles); err != nil {
		return err
	}
	if o.Server != "" {
		return nil
	}
	const serverPackage = "github.com/hearth/hearth/cmd/hearth-server"
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", r.hearth[0], serverPackage)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	return build.Run()
}

func (r *rig) close() {
	closeErr := r.cloud.Close()
	removeErr := os.RemoveAll(r.dir)
	if err := errors.Join(closeErr, removeErr); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

func (r *rig) reply(_ context.Context, request *scripted.Request) *scripted.Reply {
	if request.Function("save_note") == nil {
		return nil // The request is for a summary.
	}
	r.noteAsked(request.User)
	if gate := r.gate.Load(); gate != nil {
		(*gate)()
	}
	r.answered.Add(1)
	if strings.HasPrefix(request.User, "note") && len(request.Results) == 0 {
		args := map[string]any{"title": "t", "content": request.User}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "save_note", Args: args}}}
	}
	return &scripted.Reply{Text: "Answered: " + request.User}
}

func (r *rig) noteAsked(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked[message] = time.Now()
}

func (r *rig) askedAt(message string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked[message]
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
	cmd.Env = append(cmd.Env, r.env...)
	cmd.Stdout, cmd.Stderr = &output, &output
	s := &server{rig: r, url: "http://" + addr, started: time.Now()}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	s.pid = cmd.Process.Pid
	figure, err := s.whenListening(addr, work)
	_ = cmd.Process.Signal(os.Interrupt)
	_ = cmd.Wait()
	if err != nil {
		return 0, fmt.Errorf("%w\n%.4000s", err, &output)
	}
	return figure, nil
}
