agents:
  shop:
    target: agent.py:answer
    datasets: [cases.yaml]

# A small model on a few cores takes its calls one at a time, and slowly.
replay: {concurrency: 1, timeout: 600}
judge: {concurrency: 1, timeout: 600}
