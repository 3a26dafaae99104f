package mcp_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

var portable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

func TestOddNamesAreMappedAndBack(t *testing.T) {
	kept := []string{"list_crates", "crates.list", strings.Repeat("b", 100)}
	odd := []string{"list crates", "crates/list", "3d_plan", strings.Repeat("a", 130), "箱", "adk_request_confirmation"}
	names := slices.Concat(kept, odd)
	var entries []string
	for _, name := range names {
		entries = append(entries, tool(name))
	}
	url := serve(t, listing(entries...))
	b := newBot(t, overHTTP(url, ""))
	apitest.Equal(t, "answer", b.say("hello"), "hi")
	offered := b.offered()
	apitest.Equal(t, "tools", len(offered), len(names))
	var reached []string
	for _, name := range offered {
		original, _, _ := strings.Cut(b.say(name), " ran")
		reached = append(reached, original)
		if slices.Contains(kept, original) {
			apitest.Equal(t, "a name that needs no change", name, original)
		} else {
			apitest.Equal(t, name+" is portable", portable.MatchString(name), true)
		}
	}
	slices.Sort(reached)
	slices.Sort(names)
	apitest.Equal(t, "the tools that ran", fmt.Sprint(reached), fmt.Sprint(names))

	b = newBot(t, overHTTP(url, `tool_name_prefix: yard, tool_filter: [3d_plan, "list crates"]`))
	apitest.Contains(t, "a name that the prefix makes sound", b.say("yard_3d_plan"), "3d_plan ran")
	apitest.Equal(t, "tools that pass the filter", len(b.offered()), 2)
	apitest.Contains(t, "a mapped name", b.offered()[1], "yard_list_crates_")
}

func TestToolsKeepTheirOrderHoweverTheServerListsThem(t *testing.T) {
	for _, server := range []*rawServer{
		listing(tool("weigh"), tool("count"), tool("search")),
		{pages: []string{tool("search"), tool("weigh"), tool("count")}},
	} {
		b := newBot(t, overHTTP(serve(t, server), ""))
		b.say("hello")
		apitest.Equal(t, "tools", fmt.Sprint(b.offered()), "[count search weigh]")
	}
}

func TestAServersToolGivesUpANameThatIsTaken(t *testing.T) {
	first := overHTTP(serve(t, listing(tool("search"), tool("weigh"), tool("transfer_to_agent"))), "")
	second := listing(tool("search"), tool("count"))
	second.calls.Store(100)
	third := listing(tool("search"))
	third.calls.Store(200)
	toolsets := []string{first, overHTTP(serve(t, second), ""), overHTTP(serve(t, third), "")}
	own := agent.NewTool("weigh", "", func(context.Context, *agent.Call, struct{}) (string, error) { return "our own", nil })
	start := func() *bot {
		b := newBot(t, toolsets...)
		b.agent.Tools = append(b.agent.Tools, own)
		b.agent.SubAgents = []agent.Agent{&agent.LLM{Name: "clerk", Model: b}}
		apitest.Equal(t, "answer", b.say("hello"), "hi")
		return b
	}
	b := start()
	names := b.offered()
	apitest.Equal(t, "names that stay", fmt.Sprint(names[3], " ", names[6:]), "count [weigh transfer_to_agent]")
	for i, want := range []string{
		"search ran as call 1", "transfer_to_agent ran as call 2", "weigh ran as call 3",
		"count ran as call 101", "search ran as call 102", "search ran as call 201", "our own",
	} {
		apitest.Equal(t, names[i], b.say(names[i]), want)
	}
	apitest.Equal(t, "a server keeps the shared name", slices.Contains(names, "search"), false)
	apitest.Equal(t, "lines about weigh", strings.Count(b.log.String(), "tool=weigh"), 1)
	apitest.Equal(t, "names on another instance", fmt.Sprint(start().offered()), fmt.Sprint(names))

	b.agent.Tools = append(b.agent.Tools, own)
	apitest.Contains(t, "two of the program's own", fmt.Sprint(b.agent.Validate()), `two tools have the name "weigh"`)
}

func TestAnOddEntryCostsOnlyItself(t *testing.T) {
	entries := strings.Join([]string{
		`"a string"`, `null`, `{"name":7}`, `{"description":"nameless"}`,
		tool("sound"), toolWith("sound", `{"required":["never"]}`),
		`{"name":"bare"}`,
		`{"name":"hinted","description":{"en":"Hi"},"annotations":{"readOnlyHint":"yes"},"inputSchema":{}}`,
		toolWith("lookahead", `{"type":"object","properties":{"id":{"type":"string","pattern":"^(?!x)"}}}`),
		toolWith("dangling", `{"type":"object","properties":{"id":{"$ref":"#/$defs/Gone"}}}`),
		toolWith("of_text", `"object"`), toolWith("of_list", `{"type":"array"}`), toolWith("overflow", `{"maximum":1e999}`),
		toolWith("bad_header", `{"type":"object","properties":{"a":{"type":"string","x-mcp-header":"a b"}}}`),
	}, ",")
	for transport, args := range map[string]string{
		"JSON":   overHTTP(serve(t, listing(entries)), ""),
		"events": overHTTP(serve(t, &rawServer{pages: []string{entries}, asEvents: true}), ""),
		"SSE":    overSSE(serve(t, listing(entries).overSSE("/messages")), ""),
		"stdio":  fmt.Sprintf(`{stdio_server_params: {command: %q, env: {BE_A_RAW_SERVER: %q}}}`, os.Args[0], entries),
	} {
		t.Run(transport, func(t *testing.T) {
			b := newBot(t, args)
			usable := []string{"bare", "dangling", "hinted", "lookahead", "sound"}
			for _, name := range usable {
				apitest.Contains(t, name, b.say(name+` {"id":"a"}`), name+" ran")
			}
			apitest.Equal(t, "tools", fmt.Sprint(b.offered()), fmt.Sprint(usable))
			apitest.Contains(t, "what is still checked", b.say(`lookahead {"id":7}`), "bad arguments")
			for _, name := range []string{"sound", "of_text", "of_list", "overflow", "bad_header", "lookahead", "dangling"} {
				apitest.Equal(t, "lines about "+name, strings.Count(b.log.String(), "tool="+name), 1)
			}
			apitest.Equal(t, "lines about nameless tools", strings.Count(b.log.String(), "it has no name"), 3)
		})
	}
}

func TestALongListIsCutAndAFilterPicksFromAllOfIt(t *testing.T) {
	server := &rawServer{}
	for page := range 3 {
		var entries []string
		for i := range 400 {
			entries = append(entries, tool(fmt.Sprint("t", page*400+i)))
		}
		server.pages = append(server.pages, strings.Join(entries, ","))
	}
	url := serve(t, server)
	b := newBot(t, overHTTP(url, ""))
	apitest.Contains(t, "the last that fits", b.say("t999"), "t999 ran")
	apitest.Equal(t, "tools", len(b.offered()), 1000)
	apitest.Contains(t, "log", b.log.String(), "too many tools")
	apitest.Contains(t, "with a filter", newBot(t, overHTTP(url, "tool_filter: [t1199]")).say("t1199"), "t1199 ran")
}

func TestACircularListEnds(t *testing.T) {
	b := newBot(t, overHTTP(serve(t, &rawServer{pages: []string{tool("a"), tool("b")}, circular: true}), ""))
	apitest.Equal(t, "answer", b.say("hello"), "hi")
	apitest.Equal(t, "tools", fmt.Sprint(b.offered()), "[a b]")
}
