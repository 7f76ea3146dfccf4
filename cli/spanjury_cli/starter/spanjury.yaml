# Paths start from this file's folder.
agents:
  my-agent:
    target: TARGET # file.py:function, module:function or a URL
    datasets: [cases.yaml] # files or folders
    # python: .venv # its environment, if that is not found
    # variants: # for `spanjury ab`
    #   small: {env: {MODEL: qwen-turbo}}
    #   large: {env: {MODEL: qwen-max}}

# replay:
#   concurrency: 3
#   timeout: 120 # seconds a case

# To add a judge, set SPANJURY_JUDGE_MODEL, SPANJURY_JUDGE_BASE_URL and SPANJURY_JUDGE_API_KEY.

# prices: # US dollars for a million tokens, where a model has no public price
#   my-model: {input: 0.4, output: 1.2}

# gate: # makes `spanjury run` exit with 1 when the agent is not good enough
#   min: {pass_rate: 0.9}

# sampling: # makes `spanjury serve` score a share of production sessions
#   rate: 0.1
