# Only userInput is required. `spanjury dataset check cases.yaml` validates this file.
- id: returns
  userInput: How long do I have to return an item?
  expectedContains: [30 days]

- id: order-status
  userInput: Where is my order A1001?
  expectedToolCalls:
    - name: get_order
      arguments: {order_id: A1001}

- id: follow-up
  conversationChain:
    - userInput: 我的订单号是 A1001。
    - userInput: 我刚才说的订单号是多少？
      expectedContains: [A1001]
