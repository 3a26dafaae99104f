# Rules for the scripted model. A real model does not read this file.
agent: researcher
suggestions:
  - Search for the highest tides
  - "Save a note titled Tides: the Bay of Fundy has the highest"
  - What is the average of 12, 15 and 18?
  - Save that as a note
  - List my notes
  - I prefer Finnish
  - Which language do I prefer?
  - How many queries have you had?
rules:
  - after: calculator
    result: '"error":'
    say: "I could not work that out: {{.Result.error}}."
  - after: save_note
    say: >-
      {{with index .Result "error"}}I could not save that: {{.}}.
      {{else}}I saved the note "{{.Result.saved}}".{{end}}

  - user: (?i)^\W*(?:please )?(?:search(?:\sthe web)?(?:\sfor)?|look up)\s+(?P<query>.+)
    steps:
      - call: google_search
        args: {query: "{{.query}}"}
      - say: '{{or (index .Result "error") (index .Result "answer")}}'

  # Notes come first, since their text may hold anything.
  - user: (?is)\b(?:save|add|take|make|write|create)\b.*?\bnote (?:titled|called|named|about|on) (?P<title>[^:]+):\s*(?P<content>\S.*)
    call: save_note
    args: {title: "{{.title}}", content: "{{.content}}"}
  - user: '(?i)^\W*(?:(?:please|now|ok|and|can you|could you)\W+)*(?:save|note|keep) (?:that|this|it|the (?:result|answer|average))(?: down| too| as a note| as another note| (?:to|in) my notes)?(?:,? please)?\W*$'
    call: save_note
    args:
      title: Last answer
      content: '{{or (findLast `(?m)^model: (.+)$` .History) "There was no earlier answer."}}'
  - user: '(?is)(?:\b(?:save|add|take|make|write|create)\b.*?\bnote\b(?: that| saying| about| on)?|^\W*note(?: that| down|:)|^\W*(?:please )?save(?: that| this)?)[:,]?\s+(?P<content>\S.*)'
    call: save_note
    args: {title: '{{find `\S+(?: \S+){0,4}` .content}}', content: "{{.content}}"}
  - user: (?i)\b(notes|saved)\b
    steps:
      - call: get_notes
      - say: |-
          {{with index .Result "error"}}I could not read the notes: {{.}}.
          {{else with .Result.notes}}Your notes:{{range .}}
          - {{.title}}: {{.content}}{{end}}
          {{else}}You have no notes in this session yet.{{end}}

  - user: (?i)\b(?:average|mean)\b(?P<numbers>.*\d.*)
    steps:
      - call: calculator
        args: {expression: 'mean({{join ", " (findAll `-?\d*\.?\d+` .numbers)}})'}
      - say: The average of {{join ", " (findAll `-?\d*\.?\d+` .numbers)}} is {{.Result.result}}.
  - user: (?i)(?:^\s*|\b(?:calculate|compute|work out|what is|what['’]?s|how much is):? )(?P<expression>(?:[-(\d]|\w+\().*?)[\s?=.]*$
    steps:
      - call: calculator
        args: {expression: "{{.expression}}"}
      - say: "{{.expression}} is {{.Result.result}}."

  # These two answers come from the instruction, which shows that state reached the model.
  - user: (?i)\b(what|which)\b.*\blanguage\b
    say: >-
      {{with find `(?m)^Preferred language: (.+)$` .Instruction}}You prefer {{.}}.
      {{else}}You have not told me which language you prefer.{{end}}
  - user: (?i)\b(how many|number of|total)\b.*\b(queries|questions|turns|requests)\b
    say: 'Queries from all users, with this one: {{find `so far: (\d+)` .Instruction}}.'

  - user: '(?i)\b(?:(?:answers?|repl(?:y|ies)|respond|speak|talk|write)(?: to me)? in|language (?:is|to)|I prefer(?: to (?:use|speak))?) (?P<language>\pL+)(?:,? please| from now on)?\W*$'
    steps:
      - call: remember
        args: {key: preferred_language, value: "{{.language}}"}
      - say: I will remember that you prefer {{.Result.value}}, in your other sessions too.

  - user: (?i)^\W*(hi|hello|hey|help|good (morning|afternoon|evening)|what can you do)\b
    say: Hello. I can calculate, save notes and list them, and remember which language you prefer.
