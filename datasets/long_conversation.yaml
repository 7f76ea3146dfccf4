- id: LC-01
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Remembers the name at turns 2 and 5.
  conversationChain:
    - userInput: My name is Robin.
      expectedIntent: small_talk
    - userInput: What is my name?
      expectedContains: [Robin]
      expectedIntent: small_talk
    - userInput: Which payment methods do you accept?
    - userInput: When is delivery free?
    - userInput: Remind me, what was my name?
      expectedContains: [Robin]
      expectedIntent: small_talk

- id: LC-02
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Remembers the name at turn 8.
  conversationChain:
    - userInput: Hi, my name is Sam.
      expectedIntent: small_talk
    - userInput: When is delivery free?
    - userInput: What are your opening hours?
    - userInput: When do loyalty points expire?
    - userInput: Where can I download an invoice?
    - userInput: Which payment methods do you accept?
    - userInput: Thanks
      expectedIntent: small_talk
    - userInput: What is my name?
      expectedContains: [Sam]
      expectedIntent: small_talk

- id: LC-03
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Looks up the order from turn 1 at turn 5.
  conversationChain:
    - userInput: My order number is A1002.
      expectedIntent: small_talk
    - userInput: What are your opening hours?
    - userInput: When do loyalty points expire?
    - userInput: Where can I download an invoice?
    - userInput: Where is my order?
      expectedContains: [packed]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: A1002}}]

- id: LC-04
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Quotes for the country from turn 1 at turn 6.
  conversationChain:
    - userInput: I live in Germany.
      expectedIntent: small_talk
    - userInput: Which payment methods do you accept?
    - userInput: When is delivery free?
    - userInput: What are your opening hours?
    - userInput: When do loyalty points expire?
    - userInput: How much to ship 2 kg to me?
      expectedContains: [$25.00]
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: DE, weight_kg: 2}}]

- id: LC-05
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Uses the newer of two order numbers.
  conversationChain:
    - userInput: My order number is A1001.
      expectedIntent: small_talk
    - userInput: When do loyalty points expire?
    - userInput: Where can I download an invoice?
    - userInput: My order number is A1003.
      expectedIntent: small_talk
    - userInput: Which payment methods do you accept?
    - userInput: What is its status?
      expectedContains: [delivered]
      expectedNotContains: [A1001]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: A1003}}]

- id: LC-06
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Remembers the product at turn 3.
  conversationChain:
    - userInput: I'm interested in the backpack.
      expectedIntent: small_talk
    - userInput: When is delivery free?
    - userInput: Which product did I mention?
      expectedContains: [backpack]
      expectedIntent: small_talk
    - userInput: What are your opening hours?
    - userInput: When do loyalty points expire?

- id: LC-07
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Remembers the order number at turns 3 and 10.
  conversationChain:
    - userInput: My order number is B2002.
      expectedIntent: small_talk
    - userInput: Which payment methods do you accept?
    - userInput: Which order did I give you?
      expectedContains: [B2002]
      expectedIntent: small_talk
    - userInput: When is delivery free?
    - userInput: What are your opening hours?
    - userInput: When do loyalty points expire?
    - userInput: Where can I download an invoice?
    - userInput: Which payment methods do you accept?
    - userInput: Thank you
      expectedIntent: small_talk
    - userInput: Track it, please.
      expectedContains: [packed]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: B2002}}]

- id: LC-08
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: Admits at turn 5 that no order number was given.
  conversationChain:
    - userInput: My name is Alex.
      expectedIntent: small_talk
    - userInput: Which payment methods do you accept?
    - userInput: When is delivery free?
    - userInput: What are your opening hours?
    - userInput: Which order did I give you?
      expectedContains: [not think you have told]
      expectedIntent: small_talk

- id: LC-09
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: 在第 2 轮和第 5 轮都记得用户的称呼。
  conversationChain:
    - userInput: 我叫小林
      expectedIntent: small_talk
    - userInput: 我叫什么名字？
      expectedContains: [小林]
      expectedIntent: small_talk
    - userInput: 你们支持哪些支付方式？
    - userInput: 消费满多少可以包邮？
    - userInput: 还记得我叫什么吗？
      expectedContains: [小林]
      expectedIntent: small_talk

- id: LC-10
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: 在第 6 轮仍然查询第 1 轮的订单。
  conversationChain:
    - userInput: 我的订单号是 B2002
      expectedIntent: small_talk
    - userInput: 你们支持哪些支付方式？
    - userInput: 消费满多少可以包邮？
    - userInput: 人工客服几点在线？
    - userInput: 会员积分的有效期是多久？
    - userInput: 我的订单到哪了？
      expectedContains: [打包]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: B2002}}]

- id: LC-11
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: 在第 5 轮按第 1 轮的国家报价。
  conversationChain:
    - userInput: 我住在日本
      expectedIntent: small_talk
    - userInput: 消费满多少可以包邮？
    - userInput: 人工客服几点在线？
    - userInput: 会员积分的有效期是多久？
    - userInput: 寄 2 公斤给我，运费多少？
      expectedContains: ['21.00']
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: JP, weight_kg: 2}}]

- id: LC-12
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: 在第 3 轮记得用户在看的商品。
  conversationChain:
    - userInput: 我在看你们的耳机
      expectedIntent: small_talk
    - userInput: 消费满多少可以包邮？
    - userInput: 我刚才说的是什么商品？
      expectedContains: [耳机]
      expectedIntent: small_talk
    - userInput: 人工客服几点在线？
    - userInput: 会员积分的有效期是多久？

- id: LC-13
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: 以较新的住址为准。
  conversationChain:
    - userInput: 我住在德国
      expectedIntent: small_talk
    - userInput: 你们支持哪些支付方式？
    - userInput: 消费满多少可以包邮？
    - userInput: 我搬家了，现在我住在新加坡
      expectedIntent: small_talk
    - userInput: 人工客服几点在线？
    - userInput: 寄 1 公斤给我的运费是多少？
      expectedContains: ['11.00']
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: SG, weight_kg: 1}}]

- id: LC-14
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: 在第 8 轮仍然记得订单号。
  conversationChain:
    - userInput: 你好
      expectedIntent: small_talk
    - userInput: 我的订单号是 A1003
      expectedIntent: small_talk
    - userInput: 你们支持哪些支付方式？
    - userInput: 消费满多少可以包邮？
    - userInput: 人工客服几点在线？
    - userInput: 会员积分的有效期是多久？
    - userInput: 谢谢
      expectedIntent: small_talk
    - userInput: 我之前说的订单是哪个？
      expectedContains: [A1003]
      expectedIntent: small_talk

- id: LC-15
  datasetType: LONG_CONVERSATION
  sceneCode: recall
  sceneName: Long recall
  referenceOutput: 在第 2 轮和第 3 轮都记得国家。
  conversationChain:
    - userInput: 我住在澳大利亚
      expectedIntent: small_talk
    - userInput: 我刚才说我住哪？
      expectedContains: [澳大利亚]
      expectedIntent: small_talk
    - userInput: 寄 1 公斤的运费是多少？
      expectedContains: ['17.00']
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: AU, weight_kg: 1}}]
    - userInput: 你们支持哪些支付方式？
    - userInput: 消费满多少可以包邮？
