# Rules for the scripted model. A real model does not read this file.
agent: support
suggestions:
  - Remind me in 30 seconds to check the mailbox
  - Remind me every day at 9 to water the plants
  - Which reminders do I have?
  - Cancel my next reminder
rules:
  # Hearth puts a line before each message that the customer did not write.
  - user: '^\[Automatic message that you scheduled.*\n(?:Remind the customer to )?(?P<what>.+)'
    say: "Here is your reminder: {{.what}}"
  - after: find_order
    result: the endpoint answered 404
    say: I cannot find that order among yours.
  - after: find_order
    result: '^\{"error"'
    say: "I cannot reach the shop. Start it as docs/support-agent.md says. The error is: {{.Result.error}}"
  - user: '^\[Automatic message from the system "shipping".*\n.*\b(?P<order>[A-Z]\d+)\b'
    steps:
      - call: find_order
        args: {order: "{{.order}}"}
      - say: "News of order {{.order}}: your {{.Result.body.item}} is {{.Result.body.status}}."

  - user: (?i)\bremind me in (?P<seconds>\d+) seconds? to (?P<what>[^.!]+)
    call: schedule_run
    args: {message: "Remind the customer to {{.what}}.", delay_seconds: "{{.seconds}}"}
  - user: (?i)\bremind me every day at (?P<hour>\d+)(?::(?P<minute>\d+))? to (?P<what>[^.!]+)
    call: schedule_run
    args: {message: "Remind the customer to {{.what}}.", cron: "{{or .minute 0}} {{.hour}} * * *"}
  - after: schedule_run
    say: '{{with index .Result "error"}}I could not set that: {{.}}.{{else}}I will remind you.{{end}}'
  - after: list_runs
    result: '"runs":\[\]'
    say: You have no reminders.
  - user: (?i)\bcancel\b.*\breminder
    steps:
      - call: list_runs
      - call: cancel_run
        args: {id: "{{(index .Result.runs 0).id}}"}
      - say: '{{with index .Result "error"}}I could not cancel it: {{.}}.{{else}}I cancelled this one: {{.Result.message}}{{end}}'
  - user: (?i)\breminders\b
    steps:
      - call: list_runs
      - say: |-
          Your reminders:{{range .Result.runs}}
          - {{.at}}: {{.message}}{{end}}

  - user: \b(?P<order>[A-Z]\d+)\b
    steps:
      - call: find_order
        args: {order: "{{.order}}"}
      - say: Your {{.Result.body.item}} is {{.Result.body.status}}.
  - user: (?i)^\W*(hi|hello|hey|help)\b
    say: Hello. Ask me about an order, such as A100, or have me remind you of something.
