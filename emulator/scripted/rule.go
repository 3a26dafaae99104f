package scripted

import (
	"regexp"
	"slices"

	"google.golang.org/genai"
)

// A rule is a compiled entry of a script: the conditions on a request, and the steps that answer it.
type rule struct {
	agent, after string
	tools        []string
	// scope is the whole file's condition on the instruction.
	scope, instruction, user, result *regexp.Regexp
	steps                            []*step
}

// rulesFor returns the rules that may answer a request. If the app's own script has any for the agent, no other
// script is asked: a copy of an app has the same agents as the original. Otherwise the agent may be one that apps share.
func rulesFor(request *Request, scripts []*Script) []*rule {
	isForAgent := func(r *rule) bool { return r.isFor(request.Agent) }
	var all []*rule
	for _, script := range scripts {
		if script.App == request.app && slices.ContainsFunc(script.rules, isForAgent) {
			return script.rules
		}
		all = append(all, script.rules...)
	}
	return all
}

func (r *rule) isFor(agent string) bool { return r.agent == "" || r.agent == agent }

// match returns the step that answers the request, with its template values, or nil.
func (r *rule) match(request *Request) (*step, map[string]any) {
	undeclared := func(tool string) bool { return request.Function(tool) == nil }
	if !r.isFor(request.Agent) || slices.ContainsFunc(r.tools, undeclared) {
		return nil, nil
	}
	step := r.nextStep(request)
	if step == nil {
		return nil, nil
	}
	result, _ := request.result(r.after)
	values := map[string]any{}
	instruction := request.briefing()
	matched := capture(values, r.scope, instruction) &&
		capture(values, r.instruction, instruction) &&
		capture(values, r.user, request.User) &&
		capture(values, r.result, toJSON(result))
	if !matched {
		return nil, nil
	}
	results := map[string]any{}
	for _, response := range slices.Concat(request.steps()...) {
		results[response.Name] = response.Response
	}
	values["Groups"] = r.user.FindStringSubmatch(request.User)
	values["User"] = request.User
	values["Instruction"] = instruction
	values["History"] = request.history()
	values["Result"] = result
	values["Results"] = results
	return step, values
}

// nextStep finds the rule's place in the turn from the history alone, so that a
// retried or resumed turn gets the same reply.
func (r *rule) nextStep(request *Request) *step {
	if r.after != "" {
		if _, ok := request.result(r.after); !ok {
			return nil
		}
		return r.steps[0]
	}
	taken := request.steps()
	if len(taken) >= len(r.steps) {
		return nil
	}
	answers := func(call callTemplate, response *genai.FunctionResponse) bool { return call.name == response.Name }
	for i, responses := range taken {
		if !slices.EqualFunc(r.steps[i].calls, responses, answers) {
			return nil
		}
	}
	return r.steps[len(taken)]
}

// capture reports whether the pattern is in the text, and adds its named groups to values.
func capture(values map[string]any, pattern *regexp.Regexp, text string) bool {
	groups := pattern.FindStringSubmatch(text)
	for i, group := range groups {
		name := pattern.SubexpNames()[i]
		if name == "" {
			continue
		}
		// Alternatives may share a name; the one that matched wins.
		if group != "" || values[name] == nil {
			values[name] = group
		}
	}
	return groups != nil
}
