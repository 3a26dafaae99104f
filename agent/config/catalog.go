package config

import (
	"maps"
	"slices"
	"strings"
)

// A catalog is the tools, or the callbacks of one kind, that YAML can name.
type catalog[T any] struct {
	// noun is "tool" or "callback", for errors.
	noun string
	// field is the Loader's field that registered comes from.
	field      string
	registered map[string]T
	builtin    map[string]builder[T]
}

// A builder makes a tool or a callback from its args, which are null if there are none.
type builder[T any] func(args node) (T, error)

func callbacks[T any](field string, registered map[string]T) catalog[T] {
	return catalog[T]{noun: "callback", field: field, registered: registered}
}

// add builds what each reference names, and appends it to the list. A reference is {name, args}, or a name alone.
func (c catalog[T]) add(to *[]T, references ...node) error {
	for _, reference := range references {
		name, args, err := splitReference(reference)
		if err != nil {
			return err
		}
		build, err := c.find(name)
		if err != nil {
			return err
		}
		built, err := build(args)
		if err != nil {
			return err
		}
		*to = append(*to, built)
	}
	return nil
}

// find returns the builder for a name. A registered name takes precedence over a built-in one.
func (c catalog[T]) find(name node) (builder[T], error) {
	if value, ok := c.registered[name.text]; ok {
		return registeredBuilder(value), nil
	}
	if build, ok := c.builtin[builtinName(name.text)]; ok {
		return build, nil
	}
	if strings.Contains(name.text, ".") {
		return nil, name.failf("%q names Python code, which Hearth cannot load; "+
			"write the %s in Go and put it in config.Loader.%s under that name", name.text, c.noun, c.field)
	}
	valid := slices.AppendSeq(slices.Collect(maps.Keys(c.builtin)), maps.Keys(c.registered))
	return nil, name.failf("unknown %s %q; %s (Go ones go in config.Loader.%s)",
		c.noun, name.text, choices(name.text, valid), c.field)
}

// adkAliases are the names that ADK's built-ins have in their own modules.
var adkAliases = map[string]string{
	"enterprise_web_search_tool": "enterprise_web_search",
	"get_user_choice_tool":       "get_user_choice",
	"load_artifacts_tool":        "load_artifacts",
	"load_memory_tool":           "load_memory",
	"preload_memory_tool":        "preload_memory",
	"EnterpriseWebSearchTool":    "enterprise_web_search",
	"GoogleMapsGroundingTool":    "google_maps_grounding",
	"GoogleSearchTool":           "google_search",
	"LoadArtifactsTool":          "load_artifacts",
	"LoadMemoryTool":             "load_memory",
	"PreloadMemoryTool":          "preload_memory",
	"UrlContextTool":             "url_context",
}

// builtinName returns the catalog's name for a path within ADK's tools, such as google.adk.tools.agent_tool.AgentTool.
func builtinName(name string) string {
	if !strings.HasPrefix(name, "google.adk.tools.") {
		return name
	}
	last := name[strings.LastIndexByte(name, '.')+1:]
	if alias, ok := adkAliases[last]; ok {
		return alias
	}
	return last
}

// splitReference returns the name and the args of a reference to a tool or a callback.
func splitReference(reference node) (name, args node, err error) {
	if reference.kind == scalar {
		return reference, reference.at("args"), nil
	}
	var spec struct {
		Name string `json:"name"`
		Args node   `json:"args"`
	}
	if err := reference.decode(&spec); err != nil {
		return name, args, err
	}
	if err := reference.require("name"); err != nil {
		return name, args, err
	}
	args, err = asMapping(reference.at("args"))
	return reference.at("name"), args, err
}

// asMapping converts the older form of args, a list of {name, value}, to a mapping. It returns other forms unchanged.
func asMapping(args node) (node, error) {
	if args.kind != list {
		return args, nil
	}
	var pairs []struct {
		Name  string `json:"name"`
		Value node   `json:"value"`
	}
	if err := args.decode(&pairs); err != nil {
		return args, err
	}
	items := args.children
	args.kind = mapping
	args.children = nil
	for i, pair := range pairs {
		if err := items[i].require("name"); err != nil {
			return args, err
		}
		value := items[i].at("value")
		value.key = pair.Name
		args.children = append(args.children, value)
	}
	return args, nil
}

// registeredBuilder returns the builder of a value that was registered in Go. Such a value takes no args.
func registeredBuilder[T any](value T) builder[T] {
	return func(args node) (T, error) {
		if len(args.children) > 0 || args.kind == scalar {
			var zero T
			return zero, args.failf("this takes no args")
		}
		return value, nil
	}
}
