# Rules for the scripted model. A real model does not read this file.
agent: companion
suggestions:
  - Hello
  - My favourite language is Go
  - What is my favourite language?
  - What is the rate from EUR to USD?
  - Search for news of Go
rules:
  - user: (?i)\b(?:search(?:\sthe web)?(?:\sfor)?|look up)\s+(?P<query>.+)
    steps:
      - call: search_agent
        args: {request: "{{.query}}"}
      - say: '{{or (index .Result "error") (index .Result "result")}}'
  - user: \b(?P<from>[A-Z]{3}) (?:to|in|into) (?P<to>[A-Z]{3})\b
    steps:
      - call: exchange_rate
        args: {from: "{{.from}}", to: "{{.to}}"}
      - say: '{{with index .Result "error"}}Sorry, {{.}}.{{else}}At a sample rate, 1 {{.from}} is {{.Result.result}} {{.to}}.{{end}}'

  # A rule finds recalled memories in .Instruction, and this session's messages in .History.
  - user: (?i)\b(?:what|which|remember|know)\b.*\bfavou?rite (?:programming )?(?P<thing>\pL+)
    say: >-
      {{$said := printf `(?i)favou?rite (?:programming )?%s is ([^."\n\\]+)` .thing}}
      {{- with or (findLast $said .History) (find $said .Instruction)}}It is {{.}}.
      {{- else}}You have not told me yet.{{end}}
  - user: (?i)\bmy favou?rite .+ is (?P<choice>[^.]+)
    say: "{{.choice}}, good choice. I will remember that."
  - user: (?i)^\W*(hi|hello|hey|good (morning|afternoon|evening))\b
    say: 'Hello{{with find `(?m)^User.s name: (.+)$` .Instruction}}, {{.}}{{end}}.'
