from tests.frameworks.team_model import team

script = team(lambda name, _: ("handoff", {"to_agent": name, "reason": "theirs"}), comes_back=False)
