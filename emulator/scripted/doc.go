// Package scripted is a stand-in for Gemini. A [Server] speaks the generateContent
// and streamGenerateContent calls of the Developer API and of Vertex AI, refuses
// the histories that Gemini refuses, and answers from rules. It understands
// nothing, and says so: its model version is always "scripted".
//
// # Rule files
//
// A script.yaml beside an agent holds its rules. The first rule that matches
// gives the reply. If none does, the reply says that the model is scripted. With no
// rule, the message `Call NAME with {"a": 1}` first gets that call, if the tool is declared.
//
//	agent: researcher
//	suggestions:
//	  - What is the average of 4 and 10?
//	rules:
//	  - user: (?i)average of (?P<a>\d+) and (?P<b>\d+)
//	    steps:
//	      - call: calculator
//	        args: {expression: "({{.a}} + {{.b}}) / 2"}
//	      - call: save_note
//	        args: {title: Average, content: "{{.Result.result}}"}
//	      - say: It is {{.Results.calculator.result}}, and I saved that.
//	  - user: (?i)who am I
//	    say: You are {{find `Help (\w+)` .Instruction}}.
//	  - after: get_notes
//	    say: "Your notes: {{json .Result}}"
//
// Suggestions are messages for a console to offer. A rule matches when all of its
// conditions hold:
//
//	agent        the instruction has the line: You are the agent "NAME".
//	instruction  a regexp is found in the system instruction
//	user         a regexp is found in the latest user text
//	tools        all the listed tools are declared
//	after        this tool's result has just come back
//	result       a regexp is found in that result's JSON (needs after)
//
// To a rule, the memories of preload_memory are the end of the instruction, and no
// part of the user's text or of the history, although a request has them among its messages.
//
// At the top of a file, agent is the default for its rules, and instruction is a
// condition on all of them. With no agent, a rule applies to any.
//
// Under hearth dev and hearth eval, an app's own script answers for every agent that it
// has a rule for. For any other agent, and for any other client, all scripts are tried in order.
//
// A rule replies with one or more of:
//
//	say         text
//	call, args  one function call
//	calls       parallel calls: a list of call and args
//
// A rule without after answers only the user's message. To carry on from a tool's
// result, write another rule with after, or give the rule steps: a list of replies,
// one for each model call of the turn. A rule with steps goes on matching while the
// turn's calls are the ones that it made, so put an after rule above it to branch off.
//
// # Templates
//
// say, and every string in args, is a [text/template] with these values:
//
//	.NAME         the group (?P<NAME>...) of any of the rule's regexps
//	.Groups       the groups of user, by number: {{index .Groups 1}}
//	.User         the latest user text
//	.Instruction  the system instruction, and then any recalled memories
//	.History      all before that text, as lines of "user: ", "model: " or "TOOL: JSON"
//	.Result       the result that has just come back (the last, or that of after)
//	.Results      the latest result of each tool in this turn, by name
//
// and these functions:
//
//	find REGEXP TEXT      the first match, or its first group; "" if there is none
//	findLast REGEXP TEXT  the same for the last match
//	findAll REGEXP TEXT   the same for every match
//	join SEPARATOR LIST   the items as one text
//	json VALUE            the value as JSON
//
// A missing key is an error; test for one with {{if index .Result "error"}}.
//
// Numbers, booleans, lists and maps in args keep their YAML types. A template's
// output is read as JSON where the tool's schema asks for something other than a
// string, so count: "{{.n}}" gives a number. args may also be a single template
// that gives a JSON object.
//
// # Facts
//
// A memory bank asks for facts as the agent "fact extractor". Only a rule that names
// that agent can answer. If none does, the server reads the user's messages for a few
// English wordings, and skips questions and requests to forget:
//
//	I live in Oulu, we moved to Oulu    Lives in Oulu.         profile, one value
//	My name is Ada (or my language)     Name is Ada.           profile, one value
//	I'm allergic to nuts                Is allergic to nuts.   profile
//	I speak Finnish                     Speaks Finnish.        profile
//	I work at Acme                      Works at Acme.         one value
//	My favourite tea is mint            Favourite tea is mint. one value
//	I have a cat                        Has a cat.
//	I like jazz, I love jazz            Likes jazz.
//	I keep (drive, own, play, prefer)   Keeps bees.
//
// Where there is one value, a fact replaces those with another. A denial, such as
// "I no longer work at Acme" or "I'm not allergic to nuts", retracts the fact that
// it names. Anything else gives no fact.
//
// # Evaluations
//
// An evaluation asks as the agents "judge" and "simulated user". With no rule, that user
// ends the conversation, and the judge gives no verdict, so the case cannot be scored.
//
// # Tests
//
// [Server.Respond] supplies replies from Go, [Server.Requests] shows what reached
// the model, and [Server.Inject] adds faults. [CheckHistory] needs no server.
//
// # A stricter Gemini
//
// Gemini refuses more than the server does by default. Turn on what you want to test against:
//
//	server.Refuse(scripted.RefInResponse(), scripted.VertexSchemas(), scripted.RequestSize(20<<20))
//	server.BindSignatures(true)
//	server.Inject(scripted.Fault{Status: 429, RetryAfter: 25 * time.Second, Times: 1})
//
// [Server.Refuse] takes checks of your own, and these:
//
//   - [ContextWindow]: too many tokens.
//   - [RequestSize]: too many bytes.
//   - [ExpiredFile]: a file that can no longer be read.
//   - [UnsupportedMIMETypes]: a file of a type that the model does not read.
//   - [RefInResponse]: a $ref key in a tool's result.
//   - [VertexSchemas]: a JSON Schema that Vertex AI does not take.
//
// [Server.BindSignatures] refuses a thought signature from the other backend.
//
// A [Fault] can ask for a wait, report a spent daily quota, put keep-alives in a
// stream, never end, or give MALFORMED_FUNCTION_CALL.
//
// A stream on Vertex AI that sets streamFunctionCallArguments gets its calls as
// partialArgs. A request with Google Search, enterprise web search, URL context,
// Google Maps or Vertex AI Search gets a placeholder if no rule answers it, and
// is refused if it also declares functions.
//
// All of this follows Google's documents and public reports. None of it has been
// compared with the service.
package scripted
