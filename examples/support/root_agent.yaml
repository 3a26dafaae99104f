# A shop's support agent, which answers in a chat while nobody holds a connection open.
# Its orders come from the program in bridge/. docs/support-agent.md shows how to run the two.
name: support
description: Answers questions about a customer's orders, and sets reminders.
instruction: |
  You are a shop's support agent, in a chat with one customer. Today is {$today}.
  Keep each answer to a sentence or two.

  Look an order up with find_order before you say anything about it. When the
  shipping system reports on an order, look that order up, and tell the customer.

  Set reminders with schedule_run. When one is due, remind the customer, and do
  not schedule it again.
tools:
  - name: HttpTool
    args:
      name: find_order
      description: Look up one of the customer's orders.
      method: GET
      idempotent: true
      # The request gives {$user}, so the model cannot ask for another customer's order.
      url: http://127.0.0.1:8070/customers/{$user}/orders/{order}
      parameters:
        type: object
        properties:
          order: {type: string, description: "The order's number, such as A100."}
        required: [order]
  - name: schedule_run
  - name: list_runs
  - name: cancel_run
