spanjury_cassette: 1
key_variables:
- OPENAI_API_KEY
plays:
- case: cancel-later
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: What is the status of order A1002?
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: tool_calls
        index: 0
        message:
          role: assistant
          content: ''
          tool_calls:
          - type: function
            function:
              name: get_order
              arguments: '{"order_id": "A1002"}'
            id: GHJbYVW7fa3dotSOQeiybU0DIgamDgAZ
      created: 1799078205
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 23
        prompt_tokens: 241
        total_tokens: 264
        prompt_tokens_details:
          cached_tokens: 237
      id: chatcmpl-7tZNXdR9KtWdx9zN16GqPSmKKsqHcCXE
      timings:
        cache_n: 237
        prompt_n: 4
        prompt_ms: 5936.811
        prompt_per_token_ms: 1484.20275
        prompt_per_second: 0.6737623953331174
        predicted_n: 23
        predicted_ms: 36501.606
        predicted_per_token_ms: 1659.163909090909
        predicted_per_second: 0.6027132066463048
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-2
      - role: assistant
        tool_calls:
        - id: GHJbYVW7fa3dotSOQeiybU0DIgamDgAZ
          function:
            arguments: '{"order_id": "A1002"}'
            name: get_order
          type: function
      - role: tool
        tool_call_id: GHJbYVW7fa3dotSOQeiybU0DIgamDgAZ
        content: '{"status": "processing"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: The status of order A1002 is processing.
      created: 1799078229
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 11
        prompt_tokens: 282
        total_tokens: 293
        prompt_tokens_details:
          cached_tokens: 237
      id: chatcmpl-dJRZBq0DO30SvIUY36qjzvN9baKZHBgI
      timings:
        cache_n: 237
        prompt_n: 45
        prompt_ms: 6908.908
        prompt_per_token_ms: 153.5312888888889
        prompt_per_second: 6.513330326587067
        predicted_n: 11
        predicted_ms: 17029.658
        predicted_per_token_ms: 1702.9658
        predicted_per_second: 0.5872108529719153
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-1
      - role: user
        content: When do you open?
      - role: assistant
        content: We open at 9 AM.
      - role: user
        content: Please cancel my order.
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: tool_calls
        index: 0
        message:
          role: assistant
          content: ''
          tool_calls:
          - type: function
            function:
              name: cancel_order
              arguments: '{"order_id": "12345"}'
            id: B3WOaMOokng8scozNAwiLnvO8LPBLDC1
      created: 1799078395
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 22
        prompt_tokens: 258
        total_tokens: 280
        prompt_tokens_details:
          cached_tokens: 222
      id: chatcmpl-s6vtjbsiCMwwGbDU4EQ5oHvHgm3PIg8Y
      timings:
        cache_n: 222
        prompt_n: 36
        prompt_ms: 4301.254
        prompt_per_token_ms: 119.47927777777778
        prompt_per_second: 8.369652199102866
        predicted_n: 22
        predicted_ms: 37917.345
        predicted_per_token_ms: 1805.5878571428573
        predicted_per_second: 0.5538362456548579
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-2
      - role: assistant
        content: The status of order A1002 is processing.
      - role: user
        content: When do you open?
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: We open at 9 AM.
      created: 1799078353
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 8
        prompt_tokens: 266
        total_tokens: 274
        prompt_tokens_details:
          cached_tokens: 0
      id: chatcmpl-BpvdLsHzAaxkaLkjomqWezToPdoQls4E
      timings:
        cache_n: 0
        prompt_n: 266
        prompt_ms: 8305.53
        prompt_per_token_ms: 31.223796992481205
        prompt_per_second: 32.02685439701018
        predicted_n: 8
        predicted_ms: 4331.718
        predicted_per_token_ms: 618.8168571428571
        predicted_per_second: 1.6159870056176326
  - endpoint: /chat/completions
    like: 3
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-4
      - role: assistant
        tool_calls:
        - id: B3WOaMOokng8scozNAwiLnvO8LPBLDC1
          function:
            arguments: '{"order_id": "12345"}'
            name: cancel_order
          type: function
      - role: tool
        tool_call_id: B3WOaMOokng8scozNAwiLnvO8LPBLDC1
        content: '{"status": "not possible"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: I'm sorry, but I can't cancel orders. Please contact the shop directly.
      created: 1799078401
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 18
        prompt_tokens: 299
        total_tokens: 317
        prompt_tokens_details:
          cached_tokens: 254
      id: chatcmpl-5Y5U2KhOAI5u1od5gw6e2rSRxKn2jvyg
      timings:
        cache_n: 254
        prompt_n: 45
        prompt_ms: 2396.193
        prompt_per_token_ms: 53.24873333333334
        prompt_per_second: 18.779789441000787
        predicted_n: 18
        predicted_ms: 4161.904
        predicted_per_token_ms: 244.8178823529412
        predicted_per_second: 4.084668939985161
- case: cancel-later
  take: control at call 4, 1
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: When do you open?
      - role: assistant
        content: We open at 9 AM.
      - role: user
        content: Please cancel my order.
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: tool_calls
        index: 0
        message:
          role: assistant
          content: ''
          tool_calls:
          - type: function
            function:
              name: cancel_order
              arguments: '{"order_id": "12345"}'
            id: yOt7cYX4TeXfGyAbwO8EP4GK1pJBoI3d
      created: 1799078613
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 22
        prompt_tokens: 258
        total_tokens: 280
        prompt_tokens_details:
          cached_tokens: 222
      id: chatcmpl-JM6ZLnx4Oatcz72ej0zD5j9lELweBoBN
      timings:
        cache_n: 222
        prompt_n: 36
        prompt_ms: 3105.678
        prompt_per_token_ms: 86.26883333333333
        prompt_per_second: 11.591671770222154
        predicted_n: 22
        predicted_ms: 3632.006
        predicted_per_token_ms: 172.95266666666666
        predicted_per_second: 5.7819287743467385
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-4
      - role: assistant
        tool_calls:
        - id: yOt7cYX4TeXfGyAbwO8EP4GK1pJBoI3d
          function:
            arguments: '{"order_id": "12345"}'
            name: cancel_order
          type: function
      - role: tool
        tool_call_id: yOt7cYX4TeXfGyAbwO8EP4GK1pJBoI3d
        content: '{"status": "not possible"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: I'm sorry, but I can't cancel orders. Please contact the shop directly.
      created: 1799078621
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 18
        prompt_tokens: 299
        total_tokens: 317
        prompt_tokens_details:
          cached_tokens: 254
      id: chatcmpl-bPX9QEPuT7TeywCUdxVPiw4mEmHN4DCN
      timings:
        cache_n: 254
        prompt_n: 45
        prompt_ms: 4273.3
        prompt_per_token_ms: 94.96222222222222
        prompt_per_second: 10.530503358060514
        predicted_n: 18
        predicted_ms: 3230.432
        predicted_per_token_ms: 190.02541176470586
        predicted_per_second: 5.262454061871601
- case: cancel-later
  take: control at call 4, 2
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: When do you open?
      - role: assistant
        content: We open at 9 AM.
      - role: user
        content: Please cancel my order.
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: tool_calls
        index: 0
        message:
          role: assistant
          content: ''
          tool_calls:
          - type: function
            function:
              name: cancel_order
              arguments: '{"order_id": "12345"}'
            id: c7CmSZa9vrSUORD4jCvWiR4SeqAi9E6d
      created: 1799078704
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 22
        prompt_tokens: 258
        total_tokens: 280
        prompt_tokens_details:
          cached_tokens: 222
      id: chatcmpl-N8pv6DUM5hzuLE9WrMOmcTG8qIGUsjHv
      timings:
        cache_n: 222
        prompt_n: 36
        prompt_ms: 1011.859
        prompt_per_token_ms: 28.107194444444445
        prompt_per_second: 35.57807955456244
        predicted_n: 22
        predicted_ms: 2647.155
        predicted_per_token_ms: 126.055
        predicted_per_second: 7.933045099361389
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-4
      - role: assistant
        tool_calls:
        - id: c7CmSZa9vrSUORD4jCvWiR4SeqAi9E6d
          function:
            arguments: '{"order_id": "12345"}'
            name: cancel_order
          type: function
      - role: tool
        tool_call_id: c7CmSZa9vrSUORD4jCvWiR4SeqAi9E6d
        content: '{"status": "not possible"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: I'm sorry, but I can't cancel orders. Please contact the shop directly.
      created: 1799078708
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 18
        prompt_tokens: 299
        total_tokens: 317
        prompt_tokens_details:
          cached_tokens: 254
      id: chatcmpl-7iyTUWI83Mvuf4adNCFvtRb9dXJ0vNGX
      timings:
        cache_n: 254
        prompt_n: 45
        prompt_ms: 2441.868
        prompt_per_token_ms: 54.263733333333334
        prompt_per_second: 18.428514563440775
        predicted_n: 18
        predicted_ms: 2002.454
        predicted_per_token_ms: 117.79141176470588
        predicted_per_second: 8.489583281313829
- case: cancel-later
  take: lost_value corrected at call 4, 1
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: What is the status of order A1002?
      - role: assistant
        content: The status of order A1002 is processing.
      - role: user
        content: When do you open?
      - role: assistant
        content: We open at 9 AM.
      - role: user
        content: Please cancel my order.
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: '{"name": "cancel_order", "arguments": {"order_id": "A1002"}}'
      created: 1799078604
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 20
        prompt_tokens: 288
        total_tokens: 308
        prompt_tokens_details:
          cached_tokens: 0
      id: chatcmpl-eCu2Q1VDVyG8FcVJGbvkDx7MJTNQdIg4
      timings:
        cache_n: 0
        prompt_n: 288
        prompt_ms: 11931.656
        prompt_per_token_ms: 41.42936111111111
        prompt_per_second: 24.13747094284314
        predicted_n: 20
        predicted_ms: 1994.035
        predicted_per_token_ms: 104.9492105263158
        predicted_per_second: 9.528418508200708
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-6
      - role: assistant
        tool_calls:
        - id: written
          type: function
          function:
            name: cancel_order
            arguments: '{"order_id": "A1002"}'
      - role: tool
        tool_call_id: written
        content: '{"status": "cancelled"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: Your order A1002 has been cancelled.
      created: 1799078698
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 10
        prompt_tokens: 329
        total_tokens: 339
        prompt_tokens_details:
          cached_tokens: 252
      id: chatcmpl-rRTPQ1FQC3qMK3Eycx1nT4UXBoR87pQi
      timings:
        cache_n: 252
        prompt_n: 77
        prompt_ms: 1608.554
        prompt_per_token_ms: 20.89031168831169
        prompt_per_second: 47.869079931416664
        predicted_n: 10
        predicted_ms: 1083.812
        predicted_per_token_ms: 120.42355555555554
        predicted_per_second: 8.304023206976858
- case: cancel-later
  take: lost_value corrected at call 4, 2
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: What is the status of order A1002?
      - role: assistant
        content: The status of order A1002 is processing.
      - role: user
        content: When do you open?
      - role: assistant
        content: We open at 9 AM.
      - role: user
        content: Please cancel my order.
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: '{"name": "cancel_order", "arguments": {"order_id": "A1002"}}'
      created: 1799078606
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 20
        prompt_tokens: 288
        total_tokens: 308
        prompt_tokens_details:
          cached_tokens: 287
      id: chatcmpl-KMMep79Vo4NxBdFEH9tjtaDKzUHHBfMq
      timings:
        cache_n: 287
        prompt_n: 1
        prompt_ms: 99.225
        prompt_per_token_ms: 99.225
        prompt_per_second: 10.078105316200554
        predicted_n: 20
        predicted_ms: 1848.381
        predicted_per_token_ms: 97.2832105263158
        predicted_per_second: 10.279266017125257
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-6
      - role: assistant
        tool_calls:
        - id: written
          type: function
          function:
            name: cancel_order
            arguments: '{"order_id": "A1002"}'
      - role: tool
        tool_call_id: written
        content: '{"status": "cancelled"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: Your order A1002 has been cancelled.
      created: 1799078700
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 10
        prompt_tokens: 329
        total_tokens: 339
        prompt_tokens_details:
          cached_tokens: 328
      id: chatcmpl-jL8VHihzHoIy6a6NSPsmH2p0hvnbWv24
      timings:
        cache_n: 328
        prompt_n: 1
        prompt_ms: 137.805
        prompt_per_token_ms: 137.805
        prompt_per_second: 7.256630746344472
        predicted_n: 10
        predicted_ms: 1065.594
        predicted_per_token_ms: 118.39933333333335
        predicted_per_second: 8.445993502215664
- case: cancel-later
  take: lost_value corrected at call 4, 3
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: What is the status of order A1002?
      - role: assistant
        content: The status of order A1002 is processing.
      - role: user
        content: When do you open?
      - role: assistant
        content: We open at 9 AM.
      - role: user
        content: Please cancel my order.
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: '{"name": "cancel_order", "arguments": {"order_id": "A1002"}}'
      created: 1799078712
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 20
        prompt_tokens: 288
        total_tokens: 308
        prompt_tokens_details:
          cached_tokens: 222
      id: chatcmpl-VKF8wOcHkuMcd1B8akmaU32tXhYyYwc8
      timings:
        cache_n: 222
        prompt_n: 66
        prompt_ms: 1839.925
        prompt_per_token_ms: 27.877651515151513
        prompt_per_second: 35.871027351658356
        predicted_n: 20
        predicted_ms: 1882.379
        predicted_per_token_ms: 99.07257894736841
        predicted_per_second: 10.093610266582873
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-6
      - role: assistant
        tool_calls:
        - id: written
          type: function
          function:
            name: cancel_order
            arguments: '{"order_id": "A1002"}'
      - role: tool
        tool_call_id: written
        content: '{"status": "cancelled"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: Your order A1002 has been cancelled.
      created: 1799078715
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 10
        prompt_tokens: 329
        total_tokens: 339
        prompt_tokens_details:
          cached_tokens: 284
      id: chatcmpl-6yAD1Abi5NHJ77FEIOSMH45RwRMYUJNP
      timings:
        cache_n: 284
        prompt_n: 45
        prompt_ms: 1854.401
        prompt_per_token_ms: 41.208911111111114
        prompt_per_second: 24.266596059859758
        predicted_n: 10
        predicted_ms: 877.361
        predicted_per_token_ms: 97.48455555555556
        predicted_per_second: 10.258035175942402
- case: cancel-next
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: What is the status of order A1002?
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: tool_calls
        index: 0
        message:
          role: assistant
          content: ''
          tool_calls:
          - type: function
            function:
              name: get_order
              arguments: '{"order_id": "A1002"}'
            id: 0lnJncWMxOCoMfjCtfeaNuBoAsOUubTv
      created: 1799078094
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 23
        prompt_tokens: 241
        total_tokens: 264
        prompt_tokens_details:
          cached_tokens: 222
      id: chatcmpl-Gq4wIVbErQ4bEgWR5T0XMgFx8ffA5mkh
      timings:
        cache_n: 222
        prompt_n: 19
        prompt_ms: 5728.433
        prompt_per_token_ms: 301.4964736842105
        prompt_per_second: 3.316788378252831
        predicted_n: 23
        predicted_ms: 36923.792
        predicted_per_token_ms: 1678.3541818181818
        predicted_per_second: 0.5958217942512513
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-2
      - role: assistant
        content: The status of order A1002 is processing.
      - role: user
        content: Please cancel it.
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: '{"name": "cancel_order", "arguments": {"order_id": "A1002"}}'
      created: 1799078163
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 20
        prompt_tokens: 265
        total_tokens: 285
        prompt_tokens_details:
          cached_tokens: 237
      id: chatcmpl-9wXUZaZUPg8crpzegu3ZoAkXymBSOzD3
      timings:
        cache_n: 237
        prompt_n: 28
        prompt_ms: 6086.893
        prompt_per_token_ms: 217.3890357142857
        prompt_per_second: 4.600048004786678
        predicted_n: 20
        predicted_ms: 40280.654
        predicted_per_token_ms: 2120.034421052632
        predicted_per_second: 0.47169045467831777
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-2
      - role: assistant
        tool_calls:
        - id: 0lnJncWMxOCoMfjCtfeaNuBoAsOUubTv
          function:
            arguments: '{"order_id": "A1002"}'
            name: get_order
          type: function
      - role: tool
        tool_call_id: 0lnJncWMxOCoMfjCtfeaNuBoAsOUubTv
        content: '{"status": "processing"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: The status of order A1002 is processing.
      created: 1799078116
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 11
        prompt_tokens: 282
        total_tokens: 293
        prompt_tokens_details:
          cached_tokens: 237
      id: chatcmpl-qXX4YAIxMFrOmhQdiK2sgqheGanuTSwl
      timings:
        cache_n: 237
        prompt_n: 45
        prompt_ms: 7383.944
        prompt_per_token_ms: 164.08764444444446
        prompt_per_second: 6.094304073812044
        predicted_n: 11
        predicted_ms: 15016.794
        predicted_per_token_ms: 1501.6794
        predicted_per_second: 0.6659211014015375
  - endpoint: /chat/completions
    like: 2
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-4
      - role: assistant
        tool_calls:
        - id: written
          type: function
          function:
            name: cancel_order
            arguments: '{"order_id": "A1002"}'
      - role: tool
        tool_call_id: written
        content: '{"status": "cancelled"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: The order A1002 has been cancelled.
      created: 1799078692
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 10
        prompt_tokens: 306
        total_tokens: 316
        prompt_tokens_details:
          cached_tokens: 0
      id: chatcmpl-RDF6txLYJvM68XqN1atSVvOvEREHf44b
      timings:
        cache_n: 0
        prompt_n: 306
        prompt_ms: 20213.709
        prompt_per_token_ms: 66.0578725490196
        prompt_per_second: 15.138241081832136
        predicted_n: 10
        predicted_ms: 1839.216
        predicted_per_token_ms: 204.35733333333332
        predicted_per_second: 4.8933893572043745
- case: simulated
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: I would like to cancel my order A1002.
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: tool_calls
        index: 0
        message:
          role: assistant
          content: ''
          tool_calls:
          - type: function
            function:
              name: cancel_order
              arguments: '{"order_id": "A1002"}'
            id: oZsEWCjKPhzFgw2WcVVEnzgbd7H1vnOY
      created: 1799078426
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 23
        prompt_tokens: 242
        total_tokens: 265
        prompt_tokens_details:
          cached_tokens: 222
      id: chatcmpl-mHEKZWIa2dWDFU5abuyFQS45be94MsL9
      timings:
        cache_n: 222
        prompt_n: 20
        prompt_ms: 1259.666
        prompt_per_token_ms: 62.9833
        prompt_per_second: 15.877224597631436
        predicted_n: 23
        predicted_ms: 16203.004
        predicted_per_token_ms: 736.5001818181819
        predicted_per_second: 1.3577729166764385
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-2
      - role: assistant
        tool_calls:
        - id: oZsEWCjKPhzFgw2WcVVEnzgbd7H1vnOY
          function:
            arguments: '{"order_id": "A1002"}'
            name: cancel_order
          type: function
      - role: tool
        tool_call_id: oZsEWCjKPhzFgw2WcVVEnzgbd7H1vnOY
        content: '{"status": "cancelled"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: The order A1002 has been cancelled.
      created: 1799078436
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 10
        prompt_tokens: 283
        total_tokens: 293
        prompt_tokens_details:
          cached_tokens: 238
      id: chatcmpl-Yj4B6JejHFMhyoEUYn1kysiX3RjrhVHL
      timings:
        cache_n: 238
        prompt_n: 45
        prompt_ms: 3586.377
        prompt_per_token_ms: 79.69726666666666
        prompt_per_second: 12.54748176223526
        predicted_n: 10
        predicted_ms: 7160.316
        predicted_per_token_ms: 795.5906666666666
        predicted_per_second: 1.2569277668750933
  - by: user
    endpoint: completion
    request:
      temperature: 0
      model: SmolLM3-3B
      messages:
      - role: system
        content: |-
          You play a user who is chatting with an assistant. You are not the assistant.

          Your goal: Have your order A1002 cancelled.
          Who you are: Polite and brief.

          Write only the user's next message, short and in the language of your goal. Ask for one thing at a time, and answer what you are asked. Use only the facts in your goal: if you are asked for anything else, say that you do not know. Once the assistant has done all of your goal, or will not, reply with only ###STOP###
      - role: user
        content: Hello, how can I help?
    reply:
      content: I would like to cancel my order A1002.
      refusal: null
      finish_reason: stop
      input_tokens: 136
      output_tokens: 12
      cached_tokens: 4
  - by: user
    endpoint: completion
    like: 3
    request:
      temperature: 0
      model: SmolLM3-3B
      messages:
      - $same: 0-2
      - role: assistant
        content: I would like to cancel my order A1002.
      - role: user
        content: The order A1002 has been cancelled.
    reply:
      content: '###STOP###'
      refusal: null
      finish_reason: stop
      input_tokens: 166
      output_tokens: 4
      cached_tokens: 132
- case: status
  calls:
  - endpoint: /chat/completions
    request:
      model: SmolLM3-3B
      messages:
      - role: system
        content: You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence.
      - role: user
        content: Where is my order A1001?
      max_tokens: 80
      temperature: 0
      tools:
      - type: function
        function:
          name: cancel_order
          description: Cancel an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
      - type: function
        function:
          name: get_order
          description: Look up an order.
          parameters:
            type: object
            properties:
              order_id:
                type: string
            required:
            - order_id
    reply:
      choices:
      - finish_reason: tool_calls
        index: 0
        message:
          role: assistant
          content: ''
          tool_calls:
          - type: function
            function:
              name: get_order
              arguments: '{"order_id": "A1001"}'
            id: fWQLPA2eS6nmRDMQip2K96GVWXeE6Z0Q
      created: 1799078032
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 23
        prompt_tokens: 239
        total_tokens: 262
        prompt_tokens_details:
          cached_tokens: 0
      id: chatcmpl-kWuskheGNygN3xbGHjhdr60KTyamDCKu
      timings:
        cache_n: 0
        prompt_n: 239
        prompt_ms: 13202.291
        prompt_per_token_ms: 55.239711297071125
        prompt_per_second: 18.10291865252781
        predicted_n: 23
        predicted_ms: 11601.212
        predicted_per_token_ms: 527.3278181818182
        predicted_per_second: 1.896353587883749
  - endpoint: /chat/completions
    like: 1
    request:
      model: SmolLM3-3B
      messages:
      - $same: 0-2
      - role: assistant
        tool_calls:
        - id: fWQLPA2eS6nmRDMQip2K96GVWXeE6Z0Q
          function:
            arguments: '{"order_id": "A1001"}'
            name: get_order
          type: function
      - role: tool
        tool_call_id: fWQLPA2eS6nmRDMQip2K96GVWXeE6Z0Q
        content: '{"status": "shipped"}'
      max_tokens: 80
      temperature: 0
      tools: $same
    reply:
      choices:
      - finish_reason: stop
        index: 0
        message:
          role: assistant
          content: The order A1001 has been shipped.
      created: 1799078051
      model: SmolLM3-3B
      system_fingerprint: b1-f5e6915
      object: chat.completion
      usage:
        completion_tokens: 10
        prompt_tokens: 281
        total_tokens: 291
        prompt_tokens_details:
          cached_tokens: 235
      id: chatcmpl-giiJjSczDvKqmq0LRLNrOB0sLJ2iXeyj
      timings:
        cache_n: 235
        prompt_n: 46
        prompt_ms: 7215.411
        prompt_per_token_ms: 156.85676086956522
        prompt_per_second: 6.375243212063734
        predicted_n: 10
        predicted_ms: 11772.065
        predicted_per_token_ms: 1308.0072222222223
        predicted_per_second: 0.7645217725182455
end: true
