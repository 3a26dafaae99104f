# Rules for the scripted model. A real model does not read this file.
agent: assistant
suggestions:
  - What do you know about me?
  - I enjoy hiking and baroque music
  - What do I enjoy?
  - My name is Ada
  - What is my shoe size?
rules:
  # The user tells something.
  - user: '(?i)(?:\bmy name(?: is|[''’]s)|\bcall me) (?P<value>[^.,!?]+)'
    call: remember
    args: {key: name, value: "{{.value}}"}
  - user: '(?i)(?:^\s*|[.,!] |that )I(?: live in| moved to|(?: am|[''’]m) from) (?P<value>[^.!?]+)'
    call: remember
    args: {key: city, value: "{{.value}}"}
  - user: (?i)(?:^\s*|[.,!] |that )I (?:really )?(?:enjoy|like|love) (?P<value>[^.!?]+)
    call: remember
    args: {key: tastes, value: "{{.value}}"}
  - user: (?i)(?:^\s*|[.,!] |remember (?:that )?)my (?P<key>[\pL ]+?) (?:is|are) (?P<value>[^?]+?)[.!\s]*$
    call: remember
    args: {key: '{{join "_" (findAll `\pL+` .key)}}', value: "{{.value}}"}
  - after: remember
    say: >-
      {{with index .Result "error"}}I could not keep that: {{.}}.
      {{else}}I will remember that: {{.Result.key}} is {{.Result.value}}.{{end}}

  # The user asks. What they said themselves comes before the session's profile.
  - user: (?i)\b(enjoy|do I (like|love)|am I into|hobb(y|ies)|interest(s|ed)|tastes|preferences|for fun)\b
    steps:
      - call: get_session_state
      - say: >-
          {{with or (index .Result.state "user:tastes") (index .Result.state "tastes") -}}
          You enjoy: {{join "; " (findAll `[^\r\n]+` (print .))}}
          {{else}}I do not know what you enjoy yet. Tell me, starting with "I enjoy".{{end}}
  - user: (?i)\b(my name|who am I)\b
    steps:
      - call: get_session_state
      - say: >-
          {{with or (index .Result.state "user:name") (index .Result.state "name")}}You are {{.}}.
          {{else}}I do not know your name yet. Tell me, starting with "My name is".{{end}}
  - user: (?i)\b(where (do I live|am I)|city|town)\b
    steps:
      - call: get_session_state
      - say: >-
          {{with or (index .Result.state "user:city") (index .Result.state "city")}}You live in {{.}}.
          {{else}}I do not know where you live yet. Tell me, starting with "I live in".{{end}}
  - user: (?i)\b(search(es|ed|ing)?|look(ed|ing)? (up|for))\b
    call: get_session_state
    args: {key: recent_searches}
  - user: (?i)\b(about me|profile|know|state)\b
    steps:
      - call: get_session_state
      - say: |-
          {{with .Result.state}}This is what I know:{{range $key, $value := .}}
          - {{$key}}: {{json $value}}{{end}}
          {{else}}I know nothing about you yet. Tell me your name, your city or what you enjoy.{{end}}
  - user: '(?i)\b(?:what(?: is| are|[''’]?s)|tell me|show me) my (?P<key>\pL[\pL _]*)'
    steps:
      - call: get_session_state
      - call: get_session_state
        args:
          key: >-
            {{$key := join "_" (findAll `\pL+` .key)}}{{if index .Result.state (print "user:" $key)}}user:{{end}}{{$key}}

  # One key came back, or the list of known ones did.
  - after: get_session_state
    result: '"known_keys":'
    say: >-
      I looked, and {{.Result.error}}.
      {{with .Result.known_keys}}I do know: {{join ", " .}}.{{else}}Your profile is empty.{{end}}
  - after: get_session_state
    say: "Your profile has {{.Result.key}}: {{json .Result.value}}"

  - user: (?i)^\W*(hi|hello|hey|help|good (morning|afternoon|evening)|what can you do)\b
    say: Hello. Ask what I know about you, or tell me your name, your city or what you enjoy.
