from tests.frameworks.team_model import team

ROLES = {"orders": "Order Clerk", "policy": "Policy Adviser"}


def delegate(name, task):
    return "delegate_work_to_coworker", {"coworker": ROLES[name], "task": task, "context": ""}


script = team(delegate, comes_back=True)
