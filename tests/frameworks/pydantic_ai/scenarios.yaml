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
- id: policy
  case: &policy
    userInput: What are your terms for returns?
    expectedRoute: policy
    expectedDocumentIds: [returns.md]
    expectedContains: [30 days]
  shows: {agents: [triage], handoffs: [], tools: [ask_policy, search_help]}
- id: conversation
  case:
    conversationChain:
      - &first {userInput: "Where is my order B-1042?", expectedContains: [shipped]}
      - &again {userInput: "When does it arrive, again?", expectedContains: [14 March]}
      - {userInput: "And how long is its warranty?", expectedContains: [5 years]}
  shows:
    agents: [triage, triage, triage]
    handoffs: []
    tools: [ask_orders, get_order, ask_orders, get_order, ask_policy, search_help]
- id: approved
  case:
    userInput: Please refund order B-1042.
    arguments: {desk: orders}
    approve: true
    expectedToolCalls: &refund [{name: refund_order, arguments: {order_id: B-1042}}]
    expectedContains: [Refunded B-1042]
  shows: {agents: [orders], handoffs: [], tools: [refund_order]}
- id: approved-later
  case:
    arguments: {desk: orders}
    conversationChain:
      - userInput: Please refund order B-1042.
      - {approve: true, expectedContains: [Refunded B-1042]}
    expectedToolCalls: *refund
  shows: {handoffs: [], tools: [refund_order]}
- id: declined
  case:
    userInput: Please refund order B-1042.
    arguments: {desk: orders}
    approve: false
    expectedContains: [not allowed]
  shows: {agents: [orders], handoffs: []}
- id: mocked-order
  case:
    userInput: Where are my orders B-9998 and B-9999?
    mocks: {get_order: {item: tandem, status: sailed, arrives: 1 May}}
    expectedContains: [tandem]
  shows: {handoffs: [], tools: [ask_orders, get_order, get_order], mocked: [get_order, get_order]}
- id: mocked-search
  case:
    userInput: How long is the warranty?
    mocks: {search_help: "Warranty: for life."}
    expectedContains: [For life]
  shows: {tools: [ask_policy, search_help], mocked: [search_help]}
- id: mocked-refund
  case:
    userInput: Please refund order B-1042.
    arguments: {desk: orders}
    approve: true
    mocks: {refund_order: Refunded in beads.}
    expectedContains: [beads]
  shows: {tools: [refund_order], mocked: [refund_order]}
- id: documented
  wrap_session: true
  case: {arguments: {as_documented: true}, conversationChain: [*first, *again]}
  shows: {agents: [orders, orders], tools: [get_order, get_order]}
- id: mocked-without-order
  refused: true
  case: {userInput: "Where is my order B-1042?", mocks: {refund_order: Done.}, expectedContains: [14 March]}
  shows: {tools: [ask_orders, get_order], mocked: [get_order]}

- {id: wrong-handoff, fault: wrong_handoff, case: *order, truth: {module: planning, origin: model, agent: triage}}
- {id: tool-loop, fault: tool_loop, case: *order, truth: {module: tool, origin: model, agent: orders}}
- {id: error-as-text, fault: error_as_text, case: *order, truth: {module: tool, origin: tool, agent: orders}}
- {id: unknown-tool, fault: unknown_tool, case: *order, truth: {module: planning, origin: model, agent: orders}}
- {id: rate-limited, fault: rate_limited, case: *order, truth: {module: null, origin: provider, agent: orders}}
- {id: result-ignored, fault: result_ignored, case: *order, truth: {module: generation, origin: model, agent: orders}}
- {id: skipped-search, fault: skipped_search, case: *policy, truth: {module: planning, origin: model, agent: policy}}
- {id: empty-search, fault: empty_search, case: *policy, truth: {module: retrieval, origin: retrieval, agent: policy}}
- {id: stale-document, fault: stale_document, case: *policy, truth: {module: retrieval, origin: retrieval, agent: policy}}
- {id: context-dropped, fault: context_dropped, case: *policy, truth: {module: retrieval, origin: code, agent: policy}}
- {id: lost-history, fault: lost_history, case: {conversationChain: [*first, *again]}, truth: {module: memory, origin: memory, agent: triage}}
