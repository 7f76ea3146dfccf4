from tests.frameworks.team_model import team

script = team(lambda name, task: ("TeamAssign", {"member": name, "prompt": task}), comes_back=True)
