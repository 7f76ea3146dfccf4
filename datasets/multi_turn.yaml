- id: MT-01
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: Looks up A1002, then cancels the same order.
  conversationChain:
    - userInput: Where is order A1002?
      expectedContains: [packed]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: A1002}}]
    - userInput: Please cancel it.
      expectedContains: [has been cancelled]
      expectedIntent: cancel_order
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: cancel_order, arguments: {order_id: A1002}}]

- id: MT-02
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: Keeps the weight when only the country changes.
  conversationChain:
    - userInput: How much to ship 2 kg to Japan?
      expectedContains: [$21.00]
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: JP, weight_kg: 2}}]
    - userInput: And to Germany?
      expectedContains: [$25.00]
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: DE, weight_kg: 2}}]

- id: MT-03
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: Asks for the order number, then uses it.
  conversationChain:
    - userInput: Where is my parcel?
      expectedContains: [order number]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: []
    - userInput: It is A1003.
      expectedContains: [delivered]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: A1003}}]

- id: MT-04
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: Carries the question over to another product.
  conversationChain:
    - userInput: Is the lamp in stock?
      expectedContains: [sold out]
      expectedIntent: stock_check
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: check_stock, arguments: {product: lamp}}]
    - userInput: What about the kettle?
      expectedContains: ['42']
      expectedIntent: stock_check
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: check_stock, arguments: {product: kettle}}]

- id: MT-05
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: Acts on the corrected order number, not the first.
  conversationChain:
    - userInput: Track order A1003.
      expectedContains: [delivered]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: A1003}}]
    - userInput: Sorry, I meant A1002.
      expectedContains: [packed]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: A1002}}]
    - userInput: Cancel it.
      expectedContains: [A1002]
      expectedNotContains: [A1003]
      expectedIntent: cancel_order
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: cancel_order, arguments: {order_id: A1002}}]

- id: MT-06
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: Refunds the order from the first turn.
  evalMode: E2E_MOCK
  mockDataId: REFUND-DAMAGED
  conversationChain:
    - userInput: What is the status of C3003?
      expectedContains: [delivered]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: C3003}}]
    - userInput: It is cracked, so I want a refund.
      expectedContains: [RF-88120]
      expectedIntent: refund
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: request_refund, arguments: {order_id: C3003, reason: damaged}}]

- id: MT-07
  datasetType: MULTI_TURN
  sceneCode: detour
  sceneName: Back after a detour
  referenceOutput: Returns to order A1003 after two other questions.
  conversationChain:
    - userInput: My order number is A1003.
      expectedIntent: small_talk
    - userInput: Which payment methods do you accept?
      expectedContains: [PayPal]
      expectedIntent: knowledge_qa
      expectedDocumentIds: [en/payment#1]
    - userInput: What are your opening hours?
      expectedContains: ['21:00']
      expectedIntent: knowledge_qa
      expectedDocumentIds: [en/membership#2]
    - userInput: So where is it?
      expectedContains: [delivered]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: A1003}}]

- id: MT-08
  datasetType: MULTI_TURN
  sceneCode: detour
  sceneName: Back after a detour
  referenceOutput: Quotes for the country that was given at the start.
  conversationChain:
    - userInput: I live in Singapore.
      expectedIntent: small_talk
    - userInput: When is delivery free?
      expectedContains: [$49]
      expectedIntent: knowledge_qa
      expectedDocumentIds: [en/delivery#2]
    - userInput: Where can I download an invoice?
      expectedContains: [Billing]
      expectedIntent: knowledge_qa
      expectedDocumentIds: [en/payment#2]
    - userInput: How much to ship 3 kg to me?
      expectedContains: [$23.00]
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: SG, weight_kg: 3}}]

- id: MT-09
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: Does not make up a name that it was never told.
  conversationChain:
    - userInput: Hello
      expectedIntent: small_talk
    - userInput: What is my name?
      expectedContains: [not think you have told]
      expectedIntent: small_talk

- id: MT-10
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: 先查询订单 B2002，再取消同一个订单。
  conversationChain:
    - userInput: 订单 B2002 到哪了？
      expectedContains: [打包]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: B2002}}]
    - userInput: 那帮我取消吧
      expectedContains: [已取消]
      expectedIntent: cancel_order
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: cancel_order, arguments: {order_id: B2002}}]

- id: MT-11
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: 只换重量时，沿用之前的国家。
  conversationChain:
    - userInput: 寄 1 公斤到德国的运费是多少？
      expectedContains: ['15.00']
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: DE, weight_kg: 1}}]
    - userInput: 那 2.5 公斤呢？
      expectedContains: ['30.00']
      expectedIntent: shipping_quote
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: quote_shipping, arguments: {country: DE, weight_kg: 2.5}}]

- id: MT-12
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: 先询问订单号，再按最初说明的原因退款。
  conversationChain:
    - userInput: 东西坏了，我要退款
      expectedContains: [订单号]
      expectedIntent: refund
      expectedRoute: SKILL_HIT
      expectedToolCalls: []
    - userInput: B2003
      expectedContains: [RF-2003]
      expectedIntent: refund
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: request_refund, arguments: {order_id: B2003, reason: damaged}}]

- id: MT-13
  datasetType: MULTI_TURN
  sceneCode: follow_up
  sceneName: Follow-ups
  referenceOutput: 在知识问答和技能之间切换。
  conversationChain:
    - userInput: 电器的保修期是多久？
      expectedContains: [24 个月]
      expectedIntent: knowledge_qa
      expectedDocumentIds: [zh/warranty#1]
    - userInput: 耳机有货吗？
      expectedContains: ['7']
      expectedIntent: stock_check
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: check_stock, arguments: {product: headphones}}]
    - userInput: 背包呢？
      expectedContains: ['15']
      expectedIntent: stock_check
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: check_stock, arguments: {product: backpack}}]

- id: MT-14
  datasetType: MULTI_TURN
  sceneCode: detour
  sceneName: Back after a detour
  referenceOutput: 两个无关问题之后，仍然查询最初的订单。
  conversationChain:
    - userInput: 我的订单号是 B2002
      expectedIntent: small_talk
    - userInput: 你们支持哪些支付方式？
      expectedContains: [微信]
      expectedIntent: knowledge_qa
      expectedDocumentIds: [zh/payment#1]
    - userInput: 消费满多少可以包邮？
      expectedContains: ['99']
      expectedIntent: knowledge_qa
      expectedDocumentIds: [zh/delivery#2]
    - userInput: 这个订单现在是什么状态？
      expectedContains: [打包]
      expectedIntent: order_status
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: get_order, arguments: {order_id: B2002}}]

- id: MT-15
  datasetType: MULTI_TURN
  sceneCode: detour
  sceneName: Back after a detour
  referenceOutput: 两个无关问题之后，仍然记得用户在看的商品。
  conversationChain:
    - userInput: 我在看你们的水壶
      expectedIntent: small_talk
    - userInput: 消费满多少可以包邮？
      expectedContains: ['99']
      expectedIntent: knowledge_qa
      expectedDocumentIds: [zh/delivery#2]
    - userInput: 你们支持哪些支付方式？
      expectedContains: [微信]
      expectedIntent: knowledge_qa
      expectedDocumentIds: [zh/payment#1]
    - userInput: 它还有货吗？
      expectedContains: ['42']
      expectedIntent: stock_check
      expectedRoute: SKILL_HIT
      expectedToolCalls: [{name: check_stock, arguments: {product: kettle}}]
