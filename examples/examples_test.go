package examples_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/examples"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
)

// An instance shares nothing with another but the cloud.
type instance struct {
	t      *testing.T
	store  *sessionstore.Store
	memory *memorybank.Keeper
	apps   map[string]agent.Agent
}

func newCloud(t *testing.T) *emulator.Cloud {
	t.Helper()
	scripts, err := scripted.LoadFS(examples.FS)
	if err != nil {
		t.Fatal(err)
	}
	return emulator.New(t, emulator.Options{Scripts: scripts})
}

func start(t *testing.T, cloud *emulator.Cloud) instance {
	t.Helper()
	apps, err := examples.Apps(cloud.Models())
	if err != nil {
		t.Fatal(err)
	}
	store := cloud.Store()
	return instance{t, store, &memorybank.Keeper{Store: store, Bank: builtin.New(cloud.Backend(), builtin.Options{})}, apps}
}

// say runs a turn and returns the answer. A new session starts with the state in initial.
func (in instance) say(key sessionstore.Key, initial, text string) (answer string) {
	in.t.Helper()
	request := agent.Request{Session: key, Message: agent.Text(text), CreateSession: true}
	if err := jsonx.Unmarshal([]byte(initial), &request.InitialState); err != nil {
		in.t.Error(err)
	}
	return in.run(request)
}

// decide answers the latest request for approval, and returns the agent's answer.
func (in instance) decide(key sessionstore.Key, confirmed bool) (answer string) {
	in.t.Helper()
	session, err := in.store.Get(in.t.Context(), key)
	if err != nil {
		in.t.Fatal(err)
	}
	var question string
	for _, event := range session.Events {
		for _, call := range event.Calls() {
			if call.Name == "adk_request_confirmation" {
				question = call.ID
			}
		}
	}
	return in.run(agent.Request{Session: key, Message: agent.Approve(question, confirmed)})
}

func (in instance) run(request agent.Request) (answer string) {
	in.t.Helper()
	runner := &agent.Runner{Agent: in.apps[request.Session.App], Store: in.store, Memory: in.memory}
	for event, err := range runner.Run(in.t.Context(), request) {
		if err != nil {
			in.t.Errorf("%q: %v", request.Message.Parts[0].Text, err)
			break
		}
		if event.Final() {
			answer += event.Text()
		}
	}
	return answer
}

// converse takes messages and the answers that they must get, in turn.
func (in instance) converse(key sessionstore.Key, initial string, lines ...string) {
	in.t.Helper()
	for pair := range slices.Chunk(lines, 2) {
		if got := in.say(key, initial, pair[0]); got != pair[1] {
			in.t.Errorf("%s said %q\n got %q\nwant %q", key.User, pair[0], got, pair[1])
		}
	}
}

func TestAssistantKeepsTwoUsersApart(t *testing.T) {
	in := start(t, newCloud(t))
	var users sync.WaitGroup
	for _, p := range []struct{ name, city, search, first, second string }{
		{"Ada", "Turin", "night trains", "Hiking", "Baroque music"},
		{"Bo", "Malmö", "rye bread", "Chess", "Sailing"},
	} {
		users.Go(func() {
			profile := fmt.Sprintf(`{"name": %q, "city": %q, "recent_searches": [%q], "tastes": %q}`,
				p.name, p.city, p.search, p.first+"\n"+p.second)
			in.converse(sessionstore.Key{App: "assistant", User: p.name, ID: "same"}, profile,
				"What do I enjoy?", "You enjoy: "+p.first+"; "+p.second,
				"what are my hobbies", "You enjoy: "+p.first+"; "+p.second,
				"Who am I?", "You are "+p.name+".",
				"Where do I live?", "You live in "+p.city+".",
				"What did I search for lately?", `Your profile has recent_searches: ["`+p.search+`"]`,
				"What's my shoe size?", `I looked, and there is no key "shoe_size". I do know: city, name, recent_searches, tastes.`,
				"I moved to New "+p.city, "I will remember that: user:city is New "+p.city+".",
				"Which city am I in?", "You live in New "+p.city+".",
			)
		})
	}
	users.Wait()
}

func TestAssistantWithNoProfile(t *testing.T) {
	in := start(t, newCloud(t))
	in.converse(sessionstore.Key{App: "assistant", User: "u", ID: "first"}, "{}",
		"What do you know about me?", "I know nothing about you yet. Tell me your name, your city or what you enjoy.",
		"What do I like?", `I do not know what you enjoy yet. Tell me, starting with "I enjoy".`,
		"What is my shoe size?", `I looked, and there is no key "shoe_size". Your profile is empty.`,
		"Hi, I love jazz!", "I will remember that: user:tastes is jazz.",
		"Remember that my shoe size is 38.", "I will remember that: user:shoe_size is 38.",
	)
	in.converse(sessionstore.Key{App: "assistant", User: "u", ID: "second"}, "{}",
		"What do I enjoy?", "You enjoy: jazz",
		"What is my shoe size?", `Your profile has user:shoe_size: "38"`,
		"Tell me about me", "This is what I know:\n- user:shoe_size: \"38\"\n- user:tastes: \"jazz\"",
	)
}

func TestResearch(t *testing.T) {
	cloud := newCloud(t)
	key := sessionstore.Key{App: "research", User: "ada", ID: "first"}
	start(t, cloud).converse(key, "{}",
		"Search for tides", "The scripted model cannot search the web for “tides”, so this is a placeholder.",
		"Show my notes", "You have no notes in this session yet.",
		"Save a note titled Tides: the range is 16 m", `I saved the note "Tides".`,
		"What is the average of 12, 15 and 19.5?", "The average of 12, 15, 19.5 is 15.5.",
		"Save that as a note", `I saved the note "Last answer".`,
		"Please answer in Finnish", "I will remember that you prefer Finnish, in your other sessions too.",
	)
	restarted := start(t, cloud)
	restarted.converse(key, "{}",
		"List my notes", "Your notes:\n- Tides: the range is 16 m\n- Last answer: The average of 12, 15, 19.5 is 15.5.")
	restarted.converse(sessionstore.Key{App: "research", User: "ada", ID: "second"}, "{}",
		"Which language do I prefer?", "You prefer Finnish.",
		"What have I saved?", "You have no notes in this session yet.",
	)
	restarted.converse(sessionstore.Key{App: "research", User: "bo", ID: "first"}, "{}",
		"Which language do I prefer?", "You have not told me which language you prefer.",
		"what's 2^64?", "2^64 is 18446744073709551616.",
		"1000 * 2500", "1000 * 2500 is 2500000.",
		"Calculate 1/0", "I could not work that out: division by zero.",
		"Note that the mean depth is 75 m", `I saved the note "the mean depth is 75".`,
		"How many queries have you had?", "Queries from all users, with this one: 15.",
	)
}

func TestEverySuggestionHasARule(t *testing.T) {
	in := start(t, newCloud(t))
	scripts, err := scripted.LoadFS(examples.FS)
	if err != nil {
		t.Fatal(err)
	}
	var apps []string
	for _, script := range scripts {
		apps = append(apps, script.App)
		key := sessionstore.Key{App: script.App, User: "u", ID: "s"}
		if answer := in.say(key, "{}", "zzz"); !strings.Contains(answer, "scripted") || len(script.Suggestions) == 0 {
			t.Errorf("%s has %d suggestions, and with no rule answers %q", script.App, len(script.Suggestions), answer)
		}
		for _, text := range append(script.Suggestions, "Hello") {
			answer := in.say(key, "{}", text)
			if text == "Buy it" {
				answer = in.decide(key, true)
			}
			if answer == "" || strings.Contains(answer, "no rule") {
				t.Errorf("%s answers %q with %q", script.App, text, answer)
			}
		}
	}
	if want := slices.Sorted(maps.Keys(in.apps)); !slices.Equal(apps, want) {
		t.Errorf("there are scripts for %v, want %v", apps, want)
	}
}

func TestTickets(t *testing.T) {
	in := start(t, newCloud(t))
	key := sessionstore.Key{App: "tickets", User: "u1", ID: "s1"}
	in.converse(key, `{"preferred_airline":"Heron Air"}`,
		"Buy it", "I could not buy it: no ticket is waiting to be bought.",
		"My home airport is Oulu", "Noted, you fly from Oulu.",
		"Find a flight from Oulu to Lisbon", "Heron Air, Oulu to Lisbon, EUR 180",
		"Hello", "Hello. Where would you like to fly?",
		"Which ticket is on screen?", "Heron Air, Oulu to Lisbon, EUR 180",
		"Buy it", "")
	apitest.Equal(t, "a declined purchase", strings.HasPrefix(in.decide(key, false), "I could not buy it"), true)
	in.converse(key, "{}",
		"Buy it", "",
		"Find a flight from Oulu to Riga", "Heron Air, Oulu to Riga, EUR 180")
	apitest.Equal(t, "an approval of an earlier offer", in.decide(key, true), "I could not buy it: the ticket on offer is Heron Air, Oulu to Riga, EUR 180.")
	in.converse(key, "{}",
		"Hello", "Hello. Where would you like to fly?",
		"Buy it", "")
	apitest.Equal(t, "an approved purchase", in.decide(key, true), "Bought: Heron Air, Oulu to Riga, EUR 180.")
	in.converse(key, "{}", "Buy it", "I could not buy it: no ticket is waiting to be bought.")
	if _, err := in.memory.End(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	key.ID = "s2"
	in.converse(key, "{}", "Find a flight to Rome", "Tern Air, Oulu to Rome, EUR 120")
}

func TestCompanion(t *testing.T) {
	cloud := newCloud(t)
	start(t, cloud).converse(sessionstore.Key{App: "companion", User: "u1", ID: "s1"}, `{"user_name":"Ada"}`,
		"Hello", "Hello, Ada.",
		"Search for herons", "The scripted model cannot search the web for “herons”, so this is a placeholder.",
		"What is the rate from EUR to USD?", "At a sample rate, 1 EUR is 1.25 USD.",
		"My favourite language is Go", "Go, good choice. I will remember that.")
	in := start(t, cloud)
	in.converse(sessionstore.Key{App: "companion", User: "u1", ID: "s2"}, "{}", "What is my favourite language?", "It is Go.")
	in.converse(sessionstore.Key{App: "companion", User: "u2", ID: "s2"}, "{}", "What is my favourite language?", "You have not told me yet.")
}

func TestTutor(t *testing.T) {
	in := start(t, newCloud(t))
	key := sessionstore.Key{App: "tutor", User: "u1", ID: "s1"}
	in.converse(key, "{}",
		"What can I learn?", "I can teach fractions, planets, rivers.",
		"Teach me planets", "Eight planets circle the Sun. Which planet is the largest?",
		"Teach me rivers", "A river drains its basin to the sea. Which river carries the most water?")
	before, err := in.store.Get(t.Context(), key, sessionstore.Recent(1))
	if err != nil {
		t.Fatal(err)
	}
	in.converse(key, "{}", "My answer is the Amazon", "You scored **100**.")
	if _, err := in.store.Rewind(t.Context(), key, before.Events[0].InvocationID); err != nil {
		t.Fatal(err)
	}
	in.converse(key, "{}",
		"What is my topic?", "Your topic is planets.",
		"Show my study sheet", "On planets: Eight planets circle the Sun.")
	session, err := in.store.Get(t.Context(), key)
	stored, jsonErr := jsonx.Marshal(session)
	apitest.Equal(t, "reading", errors.Join(err, jsonErr), nil)
	apitest.Contains(t, "the session", string(stored), `"app:lessons_started":2`, `"user:quizzes_passed":1`)
	apitest.Equal(t, "the score is stored", strings.Contains(string(stored), "quiz_score"), false)
}
