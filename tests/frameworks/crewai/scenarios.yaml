- id: order
  case: &order
    userInput: Where is my order B-1042?
    expectedRoute: Order Clerk
    expectedToolCalls: [{name: get_order, arguments: {order_id: B-1042}}]
    expectedContains: [14 March]
  shows: {agents: [Front Desk], handoffs: [[Front Desk, Order Clerk]], tools: [get_order]}
- id: two-orders
  case: {userInput: 订单 B-1042 和 B-2077 到哪了？, expectedContains: [14 March, 3月9日]}
  shows: {agents: [Front Desk], handoffs: [[Front Desk, Order Clerk]], tools: [get_order, get_order]}
- id: policy
  case: &policy
    userInput: What are your terms for returns?
    expectedRoute: Policy Adviser
    expectedDocumentIds: [returns.md]
    expectedContains: [30 days]
  shows: {agents: [Front Desk], handoffs: [[Front Desk, Policy Adviser]], tools: [search_help]}
- id: conversation
  case:
    conversationChain:
      - &first {userInput: "Where is my order B-1042?", expectedContains: [shipped]}
      - &again {userInput: "When does it arrive, again?", expectedContains: [14 March]}
      - {userInput: "And how long is its warranty?", expectedContains: [5 years]}
  shows:
    agents: [Front Desk, Front Desk, Front Desk]
    handoffs: [[Front Desk, Order Clerk], [Front Desk, Order Clerk], [Front Desk, Policy Adviser]]
    tools: [get_order, get_order, search_help]
- id: approved
  case:
    userInput: Please refund order B-1042.
    arguments: {desk: orders}
    approve: true
    expectedToolCalls: &refund [{name: refund_order, arguments: {order_id: B-1042}}]
    expectedContains: [Refunded B-1042]
  shows: {agents: [Order Clerk], handoffs: [], tools: [refund_order]}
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
  shows: {agents: [Order Clerk], handoffs: []}
- id: mocked-order
  case:
    userInput: Where are my orders B-9998 and B-9999?
    mocks: {get_order: {item: tandem, status: sailed, arrives: 1 May}}
    expectedContains: [tandem]
  shows: {handoffs: [[Front Desk, Order Clerk]], tools: [get_order, get_order], mocked: [get_order, get_order]}
- id: mocked-search
  case:
    userInput: How long is the warranty?
    mocks: {search_help: "Warranty: for life."}
    expectedContains: [For life]
  shows: {tools: [search_help], mocked: [search_help]}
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
  shows: {agents: [Front Desk, Front Desk], tools: [get_order, get_order]}
- id: mocked-without-order
  refused: true
  case: {userInput: "Where is my order B-1042?", mocks: {refund_order: Done.}, expectedContains: [14 March]}
  shows: {tools: [get_order], mocked: [get_order]}

- {id: wrong-handoff, fault: wrong_handoff, case: *order, truth: {module: planning, origin: model, agent: Front Desk}}
- {id: tool-loop, fault: tool_loop, case: *order, truth: {module: tool, origin: model, agent: Order Clerk}}
- {id: error-as-text, fault: error_as_text, case: *order, truth: {module: tool, origin: tool, agent: Order Clerk}}
- {id: unknown-tool, fault: unknown_tool, case: *order, truth: {module: planning, origin: model, agent: Order Clerk}}
- {id: rate-limited, fault: rate_limited, case: *order, truth: {module: null, origin: provider, agent: Order Clerk}}
- {id: result-ignored, fault: result_ignored, case: *order, truth: {module: generation, origin: model, agent: Order Clerk}}
- {id: skipped-search, fault: skipped_search, case: *policy, truth: {module: planning, origin: model, agent: Policy Adviser}}
- {id: empty-search, fault: empty_search, case: *policy, truth: {module: retrieval, origin: retrieval, agent: Policy Adviser}}
- {id: stale-document, fault: stale_document, case: *policy, truth: {module: retrieval, origin: retrieval, agent: Policy Adviser}}
- {id: context-dropped, fault: context_dropped, case: *policy, truth: {module: retrieval, origin: code, agent: Policy Adviser}}
- {id: lost-history, fault: lost_history, case: {conversationChain: [*first, *again]}, truth: {module: memory, origin: memory, agent: Front Desk}}
