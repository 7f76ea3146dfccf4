- id: order
  case: &order
    userInput: Where is my order B-1042?
    expectedAgent: orders
    expectedToolCalls: [{name: get_order, arguments: {order_id: B-1042}}]
    expectedContains: [14 March]
  shows: {agents: [orders], handoffs: [[triage, orders]], tools: [get_order]}
- id: chinese
  case: {userInput: 订单 B-2077 到哪了？, expectedAgent: orders, expectedContains: [3月9日]}
  shows: {agents: [orders], handoffs: [[triage, orders]], tools: [get_order]}
- id: policy
  case: &policy
    userInput: What are your terms for returns?
    expectedAgent: policy
    expectedDocumentIds: [returns.md]
    expectedContains: [30 days]
  shows: {agents: [policy], handoffs: [[triage, policy]], tools: [search_help]}
- id: conversation
  case:
    conversationChain:
      - {userInput: "Where is my order B-1042?", expectedContains: [shipped]}
      - {userInput: "When does it arrive, again?", expectedContains: [14 March]}
      - {userInput: "And how long is its warranty?", expectedAgent: policy, expectedContains: [5 years]}
  shows:
    agents: [orders, orders, policy]
    handoffs: [[triage, orders], [orders, triage], [triage, policy]]
    tools: [get_order, get_order, search_help]
- id: history
  case:
    history:
      - {role: user, content: I bought a bike as order B-1042.}
      - {role: assistant, content: "Thank you. How can I help?"}
    userInput: When does it arrive?
    expectedContains: [14 March]
  shows: {agents: [orders], tools: [get_order]}
- id: approved
  case:
    userInput: Please refund order B-1042.
    approve: true
    expectedToolCalls: [{name: refund_order, arguments: {order_id: B-1042}}]
    expectedContains: [Refunded B-1042]
  shows: {agents: [orders], handoffs: [[triage, orders]], tools: [refund_order]}
- id: declined
  case:
    conversationChain:
      - userInput: Please refund order B-1042.
      - {approve: false, expectedContains: [not allowed]}
  shows: {handoffs: [[triage, orders]]}
- id: paused
  case: {userInput: Please refund order B-1042., expectedContains: [B-1042]}
  shows: {agents: [orders], tools: [refund_order]}

- id: mocked-order
  case:
    userInput: Where is my order B-9999?
    mocks: {get_order: {item: tandem, status: sailed, arrives: 1 May}}
    expectedContains: [tandem]
  shows: {handoffs: [[triage, orders]], tools: [get_order], mocked: [get_order]}
- id: mocked-search
  case:
    userInput: How long is the warranty?
    mocks: {search_help: "Warranty: for life."}
    expectedContains: [For life]
  shows: {tools: [search_help], mocked: [search_help]}
- id: not-mocked
  refused: true
  case: {userInput: "Where is my order B-1042?", mocks: {search_help: none}, expectedContains: [14 March]}
  shows: {tools: [get_order], mocked: [get_order]}
- id: mocked-function
  case:
    userInput: Please refund order B-1042.
    approve: true
    mocks:
      refund_order: {passthrough: true}
      tests.frameworks.bike_shop:pay_back: Refunded in beads.
    expectedContains: [beads]
  shows: {tools: [refund_order]}

- {id: wrong-handoff, fault: wrong_handoff, case: *order, truth: {module: planning, origin: model, agent: triage}}
- {id: handoff-loop, fault: handoff_loop, case: *order, truth: {module: planning, origin: model, agent: orders}}
- {id: tool-loop, fault: tool_loop, case: *order, truth: {module: tool, origin: model, agent: orders}}
- {id: error-as-text, fault: error_as_text, case: *order, truth: {module: tool, origin: tool, agent: orders}}
- {id: unknown-tool, fault: unknown_tool, case: *order, truth: {module: planning, origin: model, agent: orders}}
- {id: rate-limited, fault: rate_limited, case: *order, truth: {module: null, origin: provider, agent: orders}}
- {id: result-ignored, fault: result_ignored, case: *order, truth: {module: generation, origin: model, agent: orders}}
- {id: skipped-search, fault: skipped_search, case: *policy, truth: {module: planning, origin: model, agent: policy}}
- {id: empty-search, fault: empty_search, case: *policy, truth: {module: retrieval, origin: retrieval, agent: policy}}
- {id: stale-document, fault: stale_document, case: *policy, truth: {module: retrieval, origin: retrieval, agent: policy}}
- {id: context-dropped, fault: context_dropped, case: *policy, truth: {module: retrieval, origin: code, agent: policy}}
- id: lost-history
  fault: lost_history
  case:
    conversationChain:
      - {userInput: "Where is my order B-1042?", expectedContains: [shipped]}
      - {userInput: "When does it arrive, again?", expectedContains: [14 March]}
  truth: {module: memory, origin: memory, agent: orders}
