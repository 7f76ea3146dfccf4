# Settings for the example. From this folder, `spanjury run` needs no options.
agents:
  support:
    target: support_agent/agent.py:answer
    datasets: [../datasets]
    variants:
      healthy:
        env: {SUPPORT_AGENT_FAULTS: ""}
      faulty:
        env: {SUPPORT_AGENT_FAULTS: all}

# US dollars for a million tokens. The stand-in is free: this made-up price lets costs show.
prices:
  stand-in: {input: 0.15, output: 0.60}
