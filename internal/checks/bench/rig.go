package main

// This file has what a measure is taken in: a store, a model, and the processes that use them.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
)

// A rig serves one measure of one program. Its project is its own, because the emulator slows down as a project grows.
type rig struct {
	workshop *workshop
	program  program
	cloud    *emulator.Cloud
	// env is added to the environment of each process that starts.
	env     []string
	servers []*server

	// answered counts the model's replies to the agent.
	answered atomic.Int64
	// beforeReply, while it is set, is given each request to the model. The reply waits until it returns.
	beforeReply atomic.Pointer[func(*scripted.Request)]

	mu sync.Mutex
	// asked has the time at which the model last got each message.
	asked map[string]time.Time
}

func newRig(w *workshop, p program) (*rig, error) {
	cloud, err := emulator.Start(context.Background(), emulator.Options{})
	if err != nil {
		return nil, err
	}
	r := &rig{workshop: w, program: p, cloud: cloud, asked: map[string]time.Time{}}
	if cloud.Proxy == nil {
		r.close()
		return nil, errors.New("it needs Google's Firestore emulator")
	}
	cloud.Gemini.Respond(r.reply)
	return r, nil
}

// close stops the servers that still run, and then the services that they use.
func (r *rig) close() {
	for _, s := range r.servers {
		s.stop()
	}
	if err := r.cloud.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// serversOutput returns the start of what each server printed. Call it after close.
func (r *rig) serversOutput() string {
	var all strings.Builder
	for _, s := range r.servers {
		fmt.Fprintf(&all, "%.4000s", &s.output)
	}
	return all.String()
}

// newSQLite returns the URL of a database that nothing has used.
func (r *rig) newSQLite() string { return "sqlite:" + filepath.Join(r.workshop.dir, rand.Text()+".db") }

// reply is the model. It saves a note if the message starts with "note", and then repeats the message.
func (r *rig) reply(_ context.Context, request *scripted.Request) *scripted.Reply {
	message := messageOf(request)
	r.noteAsked(message)
	if hook := r.beforeReply.Load(); hook != nil {
		(*hook)(request)
	}
	if asksForSummary(request) {
		return nil // The stand-in writes one by itself.
	}
	r.answered.Add(1)
	if callsTool(message) && len(request.Results) == 0 {
		args := map[string]any{"title": "t", "content": message}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "save_note", Args: args}}}
	}
	return &scripted.Reply{Text: answerTo(message)}
}

func asksForSummary(request *scripted.Request) bool { return request.Function("save_note") == nil }

func callsTool(message string) bool { return strings.HasPrefix(message, "note") }

// answerTo repeats only the start of a long message, so that the answer's size is bounded.
func answerTo(message string) string { return fmt.Sprintf("Answered: %.300s", message) }

// messageOf returns what the user said, which is one line. It leaves out any memories that a server has put before that.
func messageOf(request *scripted.Request) string {
	lineBreak := strings.LastIndexByte(request.User, '\n')
	return request.User[lineBreak+1:]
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
