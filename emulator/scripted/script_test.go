package scripted_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/genai"

	"github.com/hearth/hearth/emulator/scripted"
)

var toolResults = map[string]map[string]any{
	"calculator": {"result": 7000000},
	"save_note":  {"saved": true},
	"get_notes":  {"notes": []string{"a<b", "c"}},
	"broken":     {"error": "no luck"},
	"order":      {"ok": true},
}

const orderSchema = `{"type": "object", "properties": {"count": {"type": "integer"}, "code": {"type": "string"},
	"sizes": {"type": ["null", "array"], "items": {"type": "number"}}}}`

// converse plays the agent's part in one turn, and returns what the model did.
func converse(t *testing.T, source, instruction string, contents history) (string, error) {
	t.Helper()
	script, err := scripted.Parse("app/script.yaml", []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	config := &genai.GenerateContentConfig{
		SystemInstruction: user(text(instruction)),
		Tools: []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{
			{Name: "calculator"}, {Name: "order", ParametersJsonSchema: json.RawMessage(orderSchema)},
		}}},
	}
	var log []string
	for range 10 {
		// A new server for each step: the history alone must place the rule.
		reply, err := connect(t, scripted.New(script)).Models.GenerateContent(t.Context(), modelID, contents, config)
		if err != nil {
			return "", err
		}
		results := user()
		for _, call := range reply.FunctionCalls() {
			args, _ := json.Marshal(call.Args)
			log = append(log, call.Name+string(args))
			results.Parts = append(results.Parts, &genai.Part{
				FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: toolResults[call.Name]},
			})
		}
		if len(results.Parts) == 0 {
			return strings.Join(append(log, reply.Text()), " | "), nil
		}
		contents = append(contents, reply.Candidates[0].Content, results)
	}
	t.Fatalf("the turn does not end: %v", log)
	return "", nil
}

func TestDocumentedScript(t *testing.T) {
	doc, err := os.ReadFile("doc.go")
	if err != nil {
		t.Fatal(err)
	}
	source := strings.ReplaceAll(regexp.MustCompile(`//\tagent: .*\n(//\t.*\n)+`).FindString(string(doc)), "//\t", "")
	const instruction = "You are the agent \"researcher\".\nHelp Ada research."
	for message, want := range map[string]string{
		"What is the average of 4 and 10?": `calculator{"expression":"(4 + 10) / 2"} | ` +
			`save_note{"content":"7000000","title":"Average"} | It is 7000000, and I saved that.`,
		"Who am I?": "You are Ada.",
	} {
		if got, err := converse(t, source, instruction, genai.Text(message)); got != want {
			t.Errorf("%s: got %q, %v; want %q", message, got, err, want)
		}
	}
	if got, _ := converse(t, source, `You are the agent "other".`, genai.Text("Who am I?")); !strings.Contains(got, "no rule") {
		t.Errorf("another agent got %q", got)
	}
}

func TestRules(t *testing.T) {
	earlier := history{user(text("I like tea")), model(text("ok")), user(text("I like rice")), model(text("ok"))}
	for name, test := range map[string]struct{ rules, want string }{
		"typed args": {
			`[{user: '(?P<n>\d+)', call: order, args: {count: "{{.n}}", code: "{{.n}}", sizes: ["{{.n}}.5", 2], rush: true, x: {y: null}}}, {after: order, say: done}]`,
			`order{"code":"12","count":12,"rush":true,"sizes":[12.5,2],"x":{"y":null}} | done`},
		"args as one template": {`[{call: order, args: '{"q": {{json .User}}}'}, {after: order, say: done}]`, `order{"q":"buy 12"} | done`},
		"parallel calls": {
			`[{calls: [{call: get_notes}, {call: order}]}, {after: get_notes, say: '{{json .Result}} {{join "+" .Result.notes}} {{.Results.order.ok}}'}]`,
			`get_notesnull | ordernull | {"notes":["a<b","c"]} a<b+c true`},
		"branch on a result": {
			`[{after: broken, result: '"error":"(?P<why>.*)"', say: 'failed: {{.why}}'}, {steps: [{call: broken}, {say: fine}]}]`,
			"brokennull | failed: no luck"},
		"steps of another rule": {`[{user: buy, call: order}, {steps: [{call: broken}, {say: wrong}]}, {after: order, say: right}]`, "ordernull | right"},
		"declared tools":        {`[{tools: [order, absent], say: wrong}, {tools: [order], say: right}]`, "right"},
		"instruction":           {`[{instruction: French, say: wrong}, {instruction: 'in (?P<lang>\w+)', say: '{{.lang}}'}]`, "fi"},
		"groups":                {`[{user: '(\w+) (\d+)', say: '{{index .Groups 2}}'}]`, "12"},
		"history": {
			`[{say: '{{find "like (.*)" .History}} {{findLast "like (.*)" .History}} {{findAll "ok" .History | len}} [{{find "buy" .History}}]'}]`,
			"tea rice 2 []"},
		"no rule for a result": {`[{call: order}]`, `ordernull | I am a scripted model, and I have no rule for “buy 12”. ` +
			`The tool order returned {"ok":true}. Set GOOGLE_API_KEY to talk to Gemini.`},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := converse(t, "rules: "+test.rules, "Reply in fi", append(earlier[:4:4], user(text("buy 12"))))
			if got != test.want {
				t.Errorf("got %q, %v\nwant %q", got, err, test.want)
			}
		})
	}
}

func TestRuleThatCannotRenderNamesItsLine(t *testing.T) {
	for rule, want := range map[string]string{
		`{say: "{{.typo}}"}`:                        `"typo"`,
		`{call: order, args: {count: "{{.User}}"}}`: `count must be of type integer, and is "hi"`,
		`{call: order, args: "[1]"}`:                "not an object",
	} {
		_, err := converse(t, "rules:\n  - "+rule, "Help.", genai.Text("hi"))
		wantError(t, err, "app/script.yaml:2: ")
		wantError(t, err, want)
	}
}

func TestParseErrors(t *testing.T) {
	for rule, want := range map[string]string{
		"user: a\n    sya: b":                            `s.yaml:4: unknown field "sya"`,
		"say: a\n    user: (":                            "s.yaml:4: error parsing regexp",
		"user: a\n    say: '{{nope}}'":                   `s.yaml:4: template: say:1: function "nope"`,
		"call: a\n    args:\n      b:\n        - '{{.x'": "s.yaml:6: template",
		"call: a\n    args:\n      b: {{.x}}":            "s.yaml:5: ",
		"user: a\n    say: {{.x}}":                       "s.yaml:4: ",
		"user: a":                                        "s.yaml:3: no reply",
		"args: {a: 1}":                                   "s.yaml:3: call must name",
		"call: a\n    args: [1]":                         "s.yaml:4: args must be",
		"say: a\n    result: b":                          "s.yaml:4: result needs after",
		"say: a\n    say: b":                             "s.yaml:4: ",
		"say: a\n    steps: [{say: b}]":                  "s.yaml:3: a rule with steps",
		"steps:\n      - say: a\n      - say: b":         "s.yaml:4: a step with no call",
		"steps:\n      - cal: a":                         `s.yaml:4: unknown field "cal"`,
		"say: a\n---\nrules: []":                         "2 YAML documents",
	} {
		_, err := scripted.Parse("s.yaml", []byte("rules:\n  - say: fine\n  - "+rule+"\n"))
		wantError(t, err, want)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = "# A comment.\n---\nrules:\n\n  - say: |\n      päivää\n      two\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), wide} {
		if got, err := converse(t, source, "Help.", genai.Text("hi")); got != "päivää\ntwo" {
			t.Errorf("%q: got %q, %v", source, got, err)
		}
	}
}

func TestLoadFS(t *testing.T) {
	files := fstest.MapFS{
		"README.md":         {},
		"a/script.yaml":     {Data: []byte("suggestions: [Hello]")},
		"b/root_agent.yaml": {},
		"c/script.yaml":     {},
	}
	scripts, err := scripted.LoadFS(files)
	if err != nil || len(scripts) != 2 || scripts[0].App != "a" || scripts[0].Suggestions[0] != "Hello" {
		t.Fatalf("got %+v, %v", scripts, err)
	}
	files["b/script.yaml"] = &fstest.MapFile{Data: []byte("\nagnet: b")}
	_, err = scripted.LoadFS(files)
	wantError(t, err, `b/script.yaml:2: unknown field "agnet"`)
}
