SHOP:
  tools:
    get_order:
      - {arguments: {order_id: A1001}, response: {status: shipped}}
      - {arguments: {order_id: A1002}, response: {status: processing}}
      - response: {status: no such order}
    cancel_order:
      - {arguments: {order_id: A1002}, response: {status: cancelled}}
      - response: {status: not possible}
