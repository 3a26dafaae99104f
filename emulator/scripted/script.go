package scripted

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"regexp"
	"text/template"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Script is a rule file, ready for use.
type Script struct {
	// App is the name of the directory that holds the file.
	App string
	// Suggestions are messages that the rules have answers for.
	Suggestions []string

	rules []*rule
}

// LoadFS reads every APP/script.yaml, in order of name.
func LoadFS(fsys fs.FS) ([]*Script, error) {
	apps, err := fs.ReadDir(fsys, ".")
	if err != nil {
		return nil, fmt.Errorf("read scripts: %w", err)
	}
	var scripts []*Script
	for _, app := range apps {
		if !isDir(fsys, app.Name()) {
			continue
		}
		name := path.Join(app.Name(), "script.yaml")
		data, err := fs.ReadFile(fsys, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read scripts: %w", err)
		}
		script, err := Parse(name, data)
		if err != nil {
			return nil, err
		}
		scripts = append(scripts, script)
	}
	return scripts, nil
}

// isDir follows a symbolic link, which fs.DirEntry.IsDir does not.
func isDir(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}

type scriptYAML struct {
	Agent       string     `yaml:"agent"`
	Instruction string     `yaml:"instruction"`
	Suggestions []string   `yaml:"suggestions"`
	Rules       []ruleYAML `yaml:"rules"`
}

type ruleYAML struct {
	Agent       string     `yaml:"agent"`
	Instruction string     `yaml:"instruction"`
	User        string     `yaml:"user"`
	Tools       []string   `yaml:"tools"`
	After       string     `yaml:"after"`
	Result      string     `yaml:"result"`
	Steps       []stepYAML `yaml:"steps"`
	Reply       stepYAML   `yaml:",inline"`
}

type stepYAML struct {
	Say   string     `yaml:"say"`
	Call  string     `yaml:"call"`
	Args  any        `yaml:"args"`
	Calls []callYAML `yaml:"calls"`
}

type callYAML struct {
	Call string `yaml:"call"`
	Args any    `yaml:"args"`
}

// Parse reads one rule file. Errors give its name and the line.
func Parse(name string, data []byte) (*Script, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	file, err := parser.ParseBytes(data, 0)
	if err != nil {
		return nil, yamlError(name, err)
	}
	if len(file.Docs) > 1 {
		return nil, fmt.Errorf("%s: has %d YAML documents, and a script is one", name, len(file.Docs))
	}
	var source scriptYAML
	if err := yaml.UnmarshalWithOptions(data, &source, yaml.Strict()); err != nil {
		return nil, yamlError(name, err)
	}

	c := &compiler{name: name, file: file}
	script := &Script{App: path.Base(path.Dir(name)), Suggestions: source.Suggestions}
	scope := c.regexp("$.instruction", source.Instruction)
	for i, ruleSource := range source.Rules {
		rule := c.rule(fmt.Sprintf("$.rules[%d]", i), ruleSource)
		rule.agent = cmp.Or(rule.agent, source.Agent)
		rule.scope = scope
		script.rules = append(script.rules, rule)
	}
	if c.err != nil {
		return nil, c.err
	}
	return script, nil
}

func yamlError(name string, err error) error {
	var located yaml.Error
	if errors.As(err, &located) && located.GetToken() != nil {
		return fmt.Errorf("%s:%d: %s", name, located.GetToken().Position.Line, located.GetMessage())
	}
	return fmt.Errorf("%s: %w", name, err)
}

// A compiler turns YAML into rules and keeps the first error. Each method takes
// the YAML path of what it compiles.
type compiler struct {
	name string
	file *ast.File
	err  error
}

// place returns the file and line of a YAML path. If it cannot find the line, it gives the path.
func (c *compiler) place(at string) string {
	fallback := c.name + ":" + at
	yamlPath, err := yaml.PathString(at)
	if err != nil {
		return fallback
	}
	node, err := yamlPath.FilterFile(c.file)
	if err != nil {
		return fallback
	}
	if node == nil {
		return fallback
	}
	return fmt.Sprintf("%s:%d", c.name, node.GetToken().Position.Line)
}

func (c *compiler) fail(at, format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("%s: %s", c.place(at), fmt.Sprintf(format, args...))
	}
}

func (c *compiler) rule(at string, source ruleYAML) *rule {
	r := &rule{
		agent:       source.Agent,
		tools:       source.Tools,
		after:       source.After,
		instruction: c.regexp(at+".instruction", source.Instruction),
		user:        c.regexp(at+".user", source.User),
		result:      c.regexp(at+".result", source.Result),
	}
	if source.Result != "" && source.After == "" {
		c.fail(at+".result", "result needs after, to say whose result")
	}
	if len(source.Steps) == 0 {
		r.steps = []*step{c.step(at, source.Reply)}
		return r
	}
	if source.After != "" || !reflect.ValueOf(source.Reply).IsZero() {
		c.fail(at, "a rule with steps cannot also have after, say, call, args or calls")
	}
	for i, stepSource := range source.Steps {
		stepAt := fmt.Sprintf("%s.steps[%d]", at, i)
		step := c.step(stepAt, stepSource)
		if len(step.calls) == 0 && i < len(source.Steps)-1 {
			c.fail(stepAt, "a step with no call ends the turn, so it must be the last")
		}
		r.steps = append(r.steps, step)
	}
	return r
}

func (c *compiler) step(at string, source stepYAML) *step {
	s := &step{place: c.place(at), say: c.template(at+".say", "say", source.Say)}
	if source.Call != "" || source.Args != nil {
		s.calls = append(s.calls, c.call(at, callYAML{Call: source.Call, Args: source.Args}))
	}
	for i, call := range source.Calls {
		s.calls = append(s.calls, c.call(fmt.Sprintf("%s.calls[%d]", at, i), call))
	}
	if source.Say == "" && len(s.calls) == 0 {
		c.fail(at, "no reply: give say, call or calls")
	}
	return s
}

func (c *compiler) call(at string, source callYAML) callTemplate {
	if !functionName.MatchString(source.Call) {
		c.fail(at, "call must name a function, and is %q", source.Call)
	}
	_, isTemplate := source.Args.(string)
	_, isMap := source.Args.(map[string]any)
	if source.Args != nil && !isTemplate && !isMap {
		c.fail(at+".args", "args must be a map, or a template that gives a JSON object")
	}
	return callTemplate{name: source.Call, args: c.value(at+".args", "args", source.Args)}
}

// value copies a YAML value with a template in the place of each string.
func (c *compiler) value(at, key string, source any) any {
	switch source := source.(type) {
	case string:
		return c.template(at, key, source)
	case []any:
		items := make([]any, len(source))
		for i, item := range source {
			items[i] = c.value(fmt.Sprintf("%s[%d]", at, i), key, item)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(source))
		for key, field := range source {
			fields[key] = c.value(fmt.Sprintf("%s.'%s'", at, key), key, field)
		}
		return fields
	}
	return source
}

func (c *compiler) template(at, key, text string) *template.Template {
	parsed, err := template.New(key).Option("missingkey=error").Funcs(templateFuncs).Parse(text)
	if err != nil {
		c.fail(at, "%v", err)
	}
	return parsed
}

// regexp compiles a condition. One that was left out is empty, and matches anything.
func (c *compiler) regexp(at, pattern string) *regexp.Regexp {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		c.fail(at, "%v", err)
	}
	return compiled
}
