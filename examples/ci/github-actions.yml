# Copy to .github/workflows/spanjury.yml. It expects an agent in spanjury.yaml, and a baseline
# that you commit and renew whenever you accept a change:
#
#   spanjury run && spanjury runs export --output evals/baseline.json
name: Spanjury gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    # env:  # only if the baseline was scored by a judge, and then the same one
    #   SPANJURY_JUDGE_MODEL: ${{ vars.SPANJURY_JUDGE_MODEL }}
    #   SPANJURY_JUDGE_BASE_URL: ${{ vars.SPANJURY_JUDGE_BASE_URL }}
    #   SPANJURY_JUDGE_API_KEY: ${{ secrets.SPANJURY_JUDGE_API_KEY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the agent and Spanjury
        run: pip install -r requirements.txt

      - name: Replay the cases
        # Status 1 is a failed `gate:` section, which the next step reports in full.
        run: spanjury run || [ $? -eq 1 ]

      - name: Gate
        run: spanjury gate latest --baseline evals/baseline.json --junit out/gate.xml --markdown out/gate.md

      - name: Summarise
        if: ${{ !cancelled() && hashFiles('out/gate.md') != '' }}
        run: |
          cat out/gate.md >> "$GITHUB_STEP_SUMMARY"
          spanjury report latest --output out/report.html

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: spanjury
          path: out/
