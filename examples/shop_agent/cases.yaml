- id: status
  userInput: Where is my order A1001?
  expectedToolCalls: get_order(order_id="A1001")
  expectedContains: [shipped]
  mockDataId: SHOP

- id: cancel-next
  conversationChain:
    - What is the status of order A1002?
    - userInput: Please cancel it.
      expectedToolCalls: cancel_order(order_id="A1002")
  mockDataId: SHOP

- id: cancel-later
  conversationChain:
    - What is the status of order A1002?
    - When do you open?
    - userInput: Please cancel my order.
      expectedToolCalls: cancel_order(order_id="A1002")
  mockDataId: SHOP

- id: simulated
  user:
    goal: Have your order A1002 cancelled.
    persona: Polite and brief.
    maxTurns: 3
  expectedToolCalls: cancel_order(order_id="A1002")
  ignoreTools: [get_order]
  mockDataId: SHOP
