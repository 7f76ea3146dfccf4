- id: renew
  userInput: Please renew B1001.
  expectedIntent: renew
  expectedRoute: SKILL_HIT
  expectedToolCalls: [{name: renew, arguments: {book: B1001}}]
  expectedContains: ["2031-03-14"]

- id: renew-zh
  userInput: 帮我续借B2002
  expectedIntent: renew
  expectedRoute: SKILL_HIT
  expectedToolCalls: [{name: renew, arguments: {book: B2002}}]
  expectedContains: ["2031-04-28"]

- id: stock
  datasetType: TOOL_CALL
  userInput: Is B2002 in stock at Riverside?
  expectedIntent: stock
  expectedToolCalls: [{name: count_copies, arguments: {book: B2002, branch: RIV}}]

- id: fines
  datasetType: KNOWLEDGE_QA
  userInput: How much is the fine for a late book?
  expectedIntent: rules
  expectedRoute: SKILL_MISS
  expectedDocumentIds: [fines]
  expectedContains: [20 cents]

- id: hours-zh
  datasetType: KNOWLEDGE_QA
  userInput: 你们几点开门？
  expectedIntent: rules
  expectedRoute: SKILL_MISS
  expectedDocumentIds: [hours]
  expectedContains: [九点]

# Having forgotten, the agent asks again and makes no call.
- id: renew-it
  conversationChain:
    - userInput: I have B1001 at home.
    - userInput: Can you renew it?
      expectedIntent: renew
      expectedToolCalls: [{name: renew, arguments: {book: B1001}}]
      expectedContains: ["2031-03-14"]

# Having forgotten, it passes a wrong argument, whose right value nobody said in those letters.
- id: my-branch-zh
  conversationChain:
    - userInput: 我常去河畔分馆。
    - userInput: B1001有货吗？
      expectedIntent: stock
      expectedToolCalls: [{name: count_copies, arguments: {book: B1001, branch: RIV}}]
      expectedContains: [3 copies]

# Having forgotten, it just answers wrongly.
- id: my-name
  datasetType: LONG_CONVERSATION
  conversationChain:
    - userInput: Hello, I am Robin.
    - userInput: Who am I?
      expectedContains: [Robin]
    - userInput: Thanks.
    - userInput: Nice weather.
    - userInput: What was my name again?
      expectedContains: [Robin]
