"""The tour that `spanjury demo` gives."""

import os
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

from spanjury_cli.output import console, say
from spanjury_cli.render.production import print_alerts
from spanjury_cli.render.progress import progress_bar
from spanjury_cli.render.proof import print_proofs
from spanjury_cli.render.run import print_summary
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_collector.store import Store
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.run import FullRun
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.demo_traffic import FAULTY, HEALTHY, simulate_production
from spanjury_evaluator.services.runs.proving import ProofRequest, plan_proofs
from spanjury_evaluator.services.runs.tasks import execute
from spanjury_evaluator.services.settings import load_settings

RECORDED = (
    "The agent's code runs now. Every reply of its model, and of the simulated user, is a "
    "recording of SmolLM3-3B (4-bit), as it came. The tools are mocks."
)
STAND_IN = "From here on, a rule-based stand-in plays the model, and the faults are planted."
# These would make calls that the recording lacks.
NOT_RECORDED = ("SPANJURY_JUDGE_MODEL", "SPANJURY_USER_MODEL", "SHOP_")
STEPS = {
    "healthy": "The example support agent, as it should be.",
    "faulty": "The same agent, with a bug planted in each of its six modules.",
}


def example_settings() -> Path:
    """Beside the packages in an installed wheel; at the top of a checkout."""
    packages = Path(__file__).parent.parent
    root = packages / "spanjury_demo" if (packages / "spanjury_demo").is_dir() else packages.parent
    return root / "examples" / "spanjury.yaml"


def prove_real_mistake(store: Store) -> None:
    folder = example_settings().with_name("shop_agent")
    cassette = folder / "cassette.yaml"
    console().print("A real model's real mistake, in a shop's assistant.", style="bold cyan")
    console().print(RECORDED)
    with patch.dict(os.environ, SPANJURY_SETTINGS=str(folder / "spanjury.yaml")):
        for name in [name for name in os.environ if name.startswith(NOT_RECORDED)]:
            del os.environ[name]
        run = _run(store, load_settings(), RunRequest(name="demo-recorded", cassette=cassette))
        print_summary(run, brief=True)
        console().print("\nIs the short history to blame? `spanjury prove`:", style="bold cyan")
        request = ProofRequest(run.id, ["cancel-later"], cassette=cassette)
        print_proofs(run, plan_proofs(store, request).carry_out())


def _run(store: Store, settings: Settings, request: RunRequest) -> FullRun:
    request = request.model_copy(update={"python": Path(sys.executable)})
    with progress_bar() as progress:
        run = execute(store, request, settings, progress)
    if run.status != "done":
        raise UserError(run.message or Phrase("the demo was cancelled"))
    return run


def evaluate_example(store: Store) -> None:
    settings = load_settings(example_settings())
    if not os.environ.get("SUPPORT_AGENT_MODEL"):
        console().print(f"\n{STAND_IN}")
    for variant, story in STEPS.items():
        console().print(f"\n{story}", style="bold cyan")
        request = RunRequest(agent="support", variant=variant, name=f"demo-{variant}")
        print_summary(_run(store, settings, request), brief=variant == "healthy")
    console().print("  or: spanjury compare demo-healthy demo-faulty")
    story = f"Production: {HEALTHY + FAULTY} simulated sessions, dated across the last day."
    console().print(f"\n{story} Two faults began an hour ago.", style="bold cyan")
    print_alerts(simulate_production(store, settings))


def show_dashboard(port: int) -> None:
    from spanjury_dashboard.launch import dashboard, open_in_browser

    if not Path("spanjury.yaml").exists():  # so that the dashboard can start the example's runs
        os.environ.setdefault("SPANJURY_SETTINGS", str(example_settings()))
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        try:
            url = stack.enter_context(dashboard(port=port or 8501))
        except UserError:
            url = stack.enter_context(dashboard(port=port))
        say(f"\nDashboard: {url} (Ctrl-C stops it)")
        open_in_browser(url)
        threading.Event().wait()
