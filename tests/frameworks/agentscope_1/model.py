from tests.frameworks.team_model import team

script = team(lambda name, question: (f"ask_{name}", {"question": question}), comes_back=True)
