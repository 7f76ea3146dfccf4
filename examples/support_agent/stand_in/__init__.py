"""A rule-based stand-in for a language model, so that the example runs with no key.

It knows only what each request holds. When the agent forgets something, so does the stand-in.
"""
