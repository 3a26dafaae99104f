# Rules for the scripted model. A real model does not read this file.
agent: tutor
suggestions:
  - What can I learn?
  - Teach me planets
  - My answer is Jupiter
  - Teach me rivers
  - What is my topic?
  - Show my study sheet
rules:
  - user: (?i)\banswer is\W+(?P<answer>.+)
    steps:
      - call: mark_answer
        args: {answer: "{{.answer}}"}
      - say: >-
          {{with index .Result "error"}}I cannot mark that: {{.}}.
          {{else}}You scored **{{find `(?m)^Score just now: (.+)$` .Instruction}}**.{{end}}
  - user: (?i)\b(sheet|notes)\b
    say: '{{or (find `(?m)^Study sheet: (.+)$` .Instruction) "There is no study sheet yet."}}'
  - user: (?i)\b(?:teach me|learn|study|switch to)(?:\sabout)? (?P<topic>\pL+)
    steps:
      - call: choose_topic
        args: {topic: "{{.topic}}"}
      - say: '{{with index .Result "error"}}Sorry, {{.}}.{{else}}{{.Result.result}}{{end}}'
  - user: (?i)\b(my|current|which) topic\b
    say: 'Your topic is {{find `(?m)^Current topic: (.+)$` .Instruction}}.'
  - user: (?i)\b(learn|topics|catalogue|hi|hello|hey|help)\b
    say: 'I can teach {{join ", " (findAll `\pL+` (find `(?m)^Catalogue: (.+)$` .Instruction))}}.'
