# Rules for the scripted model. A real model does not read this file.
agent: travel_agent
suggestions:
  - My home airport is Helsinki
  - Find a flight from Helsinki to Lisbon
  - Which ticket is on screen?
  - Buy it
  - Find a flight to Rome
  - What is my home airport?
rules:
  - after: find_flights
    say: "{{.Result.ticket}}"
  - after: buy_ticket
    say: '{{with index .Result "error"}}I could not buy it: {{.}}.{{else}}Bought: {{.Result.ticket}}.{{end}}'
  # If the conversation has moved on before the approval, the result comes as a message.
  - user: '^For context, the tool buy_ticket returned.*"error":"(?P<why>[^"]*)"'
    say: "I could not buy it: {{.why}}."
  - user: '^For context, the tool buy_ticket returned.*"ticket":"(?P<ticket>[^"]*)"'
    say: "Bought: {{.ticket}}."
  - after: load_memory
    user: (?i)\b(?:flights?|fly|tickets?)\b.*\bto (?P<to>\pL[\pL ]*)
    result: (?i)home airport is (?P<from>\pL+)
    call: find_flights
    args: {from: "{{.from}}", to: "{{.to}}"}
  - after: load_memory
    result: (?i)home airport is (?P<from>\pL+)
    say: Your home airport is {{.from}}.
  - after: load_memory
    say: I do not remember your home airport. Tell me, end this session, and ask again in a new one.

  - user: (?i)\bhome airport is (?P<airport>\pL+)
    say: Noted, you fly from {{.airport}}.
  - user: (?i)\bfrom (?P<from>\pL[\pL ]*?) to (?P<to>\pL[\pL ]*)
    call: find_flights
    args: {from: "{{.from}}", to: "{{.to}}"}
  - user: (?i)\b(buy|purchase|book)\b( it| that| this| the|\W*$)
    call: buy_ticket
    args: {ticket: '{{find `(?m)^Ticket on screen: (.+)$` .Instruction}}'}
  - user: (?i)\b(on screen|which ticket|what ticket)\b
    say: '{{or (find `(?m)^Ticket on screen: (.+)$` .Instruction) "There is no ticket on screen."}}'
  - user: (?i)\b(?:flights?|fly|tickets?)\b.*\bto \pL|\bairport\b
    call: load_memory
    args: {query: home airport}
  - user: (?i)^\W*(hi|hello|hey|help)\b
    say: Hello. Where would you like to fly?
