from tests.frameworks.team_model import team

transferring = team(lambda name, _: ("transfer_to_agent", {"agent_name": name}), comes_back=False)
delegating = team(lambda name, task: (name, {"request": task}), comes_back=True)


def script(request):
    return (delegating if "orders" in request.tools else transferring)(request)
