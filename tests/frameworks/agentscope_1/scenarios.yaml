- id: order
  case: &order
    userInput: Where is my order B-1042?
    expectedRoute: orders
    expectedToolCalls: [ask_orders, {name: get_order, arguments: {order_id: B-1042}}]
    expectedContains: [14 March]
  shows: {agents: [triage], handoffs: [], tools: [ask_orders, get_order]}
- id: two-orders
  case: {userInput: 订单 B-1042 和 B-2077 到哪了？, expectedContains: [14 March, 3月9日]}
  shows: {agents: [triage], handoffs: [], tools: [ask_orders, get_order, get_order]}
- id: mocked-order
  case:
    userInput: Where are my orders B-9998 and B-9999?
    mocks: {get_order: {item: tandem, status: sailed, arrives: 1 May}}
    expectedContains: [tandem]
  shows: {handoffs: [], tools: [ask_orders, get_order, get_order], mocked: [get_order, get_order]}
- id: mocked-without-order
  refused: true
  case: {userInput: "Where is my order B-1042?", mocks: {refund_order: Done.}, expectedContains: [14 March]}
  shows: {tools: [ask_orders, get_order], mocked: [get_order]}

- {id: tool-loop, fault: tool_loop, case: *order, truth: {module: tool, origin: model, agent: orders}}
- {id: error-as-text, fault: error_as_text, case: *order, truth: {module: tool, origin: tool, agent: orders}}
- {id: unknown-tool, fault: unknown_tool, case: *order, truth: {module: planning, origin: model, agent: orders}}
- {id: rate-limited, fault: rate_limited, case: *order, truth: {module: null, origin: provider, agent: orders}}
- {id: result-ignored, fault: result_ignored, case: *order, truth: {module: generation, origin: model, agent: orders}}
