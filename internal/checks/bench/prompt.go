package main

// This file measures how much of each prompt a provider could take from its cache.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

const (
	promptTurns = 160
	// memoriesPerTopic is as many as preload_memory adds to a prompt.
	memoriesPerTopic = 10
	// shortMemoryBytes is about one sentence. The size matters, because what is recalled never repeats the last prompt.
	shortMemoryBytes = 60
)

// Each turn's message names the next topic, and has no other word in common with any memory.
var topics = strings.Fields("bees chess cycling gardens jazz kayaks lisbon pottery")

// memoryLabel starts each memory, and is in no message.
var memoryLabel = regexp.MustCompile(`memo\d+ \w+`)

// repeatedPrefix holds a long conversation with an agent that has preload_memory, and compares the prompts that the model gets.
func repeatedPrefix(memoryBytes int, flags ...string) take {
	return func(r *rig) ([]figure, error) {
		// Keep the sessions in memory, which is quicker and changes no prompt.
		s, err := r.start(slices.Concat(flags, []string{"--store=memory:"})...)
		if err != nil {
			return nil, err
		}
		key := newUsersSession(recallApp)
		if _, err := s.giveMemories(key.Owner(), memoryBytes); err != nil {
			return nil, err
		}
		if err := s.createEmpty(key); err != nil {
			return nil, err
		}
		var received prompts
		r.beforeReply.Store(new(received.add))
		for i := range promptTurns {
			if err := s.say(key, messageOnTopic("hello", i)); err != nil {
				return nil, err
			}
		}
		s.stop() // No summary can arrive after this.

		if err := checkRecall(received.ofTurns); err != nil {
			return nil, err
		}
		wantsSummaries := !slices.Contains(flags, noSummaries)
		hasSummaries := len(received.ofSummaries) > 0
		if len(received.ofTurns) != promptTurns || hasSummaries != wantsSummaries {
			return nil, fmt.Errorf("the model got %d turns and %d summaries", len(received.ofTurns), len(received.ofSummaries))
		}
		return received.figures(), nil
	}
}

func topicOf(turn int) string { return topics[turn%len(topics)] }

func messageOnTopic(verb string, turn int) string {
	return padded(fmt.Sprintf("%s turn%d %s", verb, turn, topicOf(turn)), "word", messageBytes)
}

// giveMemories saves a session that has messages on every topic to a user's memory, and returns that session.
func (s *server) giveMemories(user sessionstore.User, memoryBytes int) (sessionstore.Key, error) {
	var memories []string
	for _, topic := range topics {
		for range memoriesPerTopic {
			label := fmt.Sprintf("memo%d %s", len(memories), topic)
			memories = append(memories, padded(label, "past", memoryBytes))
		}
	}
	earlier := sessionstore.Key{App: user.App, User: user.ID, ID: "earlier"}
	if err := s.createAs(earlier, memories, nil); err != nil {
		return earlier, err
	}
	err := s.call(http.MethodPatch, client.UserPath(user)+"/memory", map[string]any{"sessionId": earlier.ID}, nil)
	return earlier, err
}

// prompts are the requests that the model has got, each as promptOf writes it.
type prompts struct {
	mu                   sync.Mutex
	ofTurns, ofSummaries [][]byte
}

func (p *prompts) add(request *scripted.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if asksForSummary(request) {
		p.ofSummaries = append(p.ofSummaries, promptOf(request))
	} else {
		p.ofTurns = append(p.ofTurns, promptOf(request))
	}
}

// promptOf writes a request as lines of JSON, in the order in which a provider caches it: tools, instruction, contents.
func promptOf(request *scripted.Request) []byte {
	pieces := []any{request.Tools, request.Instruction}
	for _, content := range request.Contents {
		pieces = append(pieces, content)
	}
	var prompt bytes.Buffer
	encoder := json.NewEncoder(&prompt)
	encoder.SetEscapeHTML(false)
	for _, piece := range pieces {
		_ = encoder.Encode(piece) // It was decoded from JSON, so it cannot fail.
	}
	return prompt.Bytes()
}

// figures leaves the calls for summaries out of the first share. The second counts all of their bytes as new.
func (p *prompts) figures() []figure {
	repeated := float64(repeatedBytes(p.ofTurns))
	inTurns := float64(len(slices.Concat(p.ofTurns...)))
	inSummaries := float64(len(slices.Concat(p.ofSummaries...)))
	recalled := len(memoryLabel.FindAll(slices.Concat(p.ofTurns...), -1))
	turns := float64(len(p.ofTurns))
	return []figure{
		{"% of bytes that repeat", 100 * repeated / inTurns},
		{"the same, counting the calls for summaries", 100 * repeated / (inTurns + inSummaries)},
		{"calls for summaries", float64(len(p.ofSummaries))},
		{"memories in a prompt, mean", float64(recalled) / turns},
		{"kB in a prompt, mean", inTurns / turns / 1000},
		{"kB of those that are new", (inTurns - repeated) / turns / 1000},
	}
}

// repeatedBytes sums, over all the prompts, the length of the start that each shares with the one before it.
func repeatedBytes(prompts [][]byte) int {
	repeated := 0
	var last []byte
	for _, prompt := range prompts {
		shared := 0
		for shared < min(len(last), len(prompt)) && last[shared] == prompt[shared] {
			shared++
		}
		repeated += shared
		last = prompt
	}
	return repeated
}

// checkRecall fails unless each turn's prompt has memories on its topic, and has other memories than the prompt before.
func checkRecall(prompts [][]byte) error {
	var last []string
	for turn, prompt := range prompts {
		labels := memoryLabel.FindAllString(string(prompt), -1)
		slices.Sort(labels)
		isOnTopic := func(label string) bool { return strings.HasSuffix(label, topicOf(turn)) }
		if !slices.ContainsFunc(labels, isOnTopic) {
			return fmt.Errorf("turn %d recalled nothing on %s", turn, topicOf(turn))
		}
		if slices.Equal(labels, last) {
			return fmt.Errorf("turn %d recalled the same memories as the turn before", turn)
		}
		last = labels
	}
	return nil
}
