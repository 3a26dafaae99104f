package main

import (
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
)

func promptsOf(texts ...string) [][]byte {
	var prompts [][]byte
	for _, text := range texts {
		prompts = append(prompts, []byte(text))
	}
	return prompts
}

func TestOnlyTheStartOfTheLastPromptRepeats(t *testing.T) {
	for _, c := range []struct {
		prompts string
		want    int
	}{
		{"", 0},
		{"abc", 0},
		{"ab abcd abcdef", 2 + 4},
		{"abcd ab", 2},
		{"abcd aXcd", 1},
		{"abc xyz abc", 0},
	} {
		if got := repeatedBytes(promptsOf(strings.Fields(c.prompts)...)); got != c.want {
			t.Errorf("%q repeat %d bytes, want %d", c.prompts, got, c.want)
		}
	}
}

func TestAPromptHasToolsThenInstructionThenContents(t *testing.T) {
	prompt := string(promptOf(&scripted.Request{
		Contents:    []*genai.Content{agent.Text("third"), agent.Text("fourth")},
		Instruction: "second",
		Tools:       []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: "first"}}}},
	}))
	rest := prompt
	for _, word := range []string{"first", "second", "third", "fourth"} {
		var found bool
		_, rest, found = strings.Cut(rest, word)
		if !found {
			t.Fatalf("%q is missing or out of order in %s", word, prompt)
		}
	}
}

func TestCallsForSummariesCountOnlyInTheSecondShare(t *testing.T) {
	received := prompts{ofTurns: promptsOf("abcd", "abcdef"), ofSummaries: promptsOf("0123456789")}
	figures := received.figures()
	if figures[0].value != 40 || figures[1].value != 20 {
		t.Errorf("got %v, want shares of 40 and 20", figures)
	}
}

func TestEachTurnMustRecallOtherMemoriesOnItsTopic(t *testing.T) {
	for _, c := range []struct {
		name, first, second string
		ok                  bool
	}{
		{"each on its topic", "memo1 bees", "memo11 chess", true},
		{"the topic only in the message", "memo1 bees", "hello turn1 chess", false},
		{"another topic", "memo1 bees", "memo2 bees", false},
		{"the same in another order", "memo1 bees memo11 chess", "memo11 chess memo1 bees", false},
	} {
		if err := checkRecall(promptsOf(c.first, c.second)); (err == nil) != c.ok {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}
