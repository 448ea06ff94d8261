"""Run a comparison: start its sandboxes and models, check them, and log every episode."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from codemode_harness.episode.episode import Arm
from codemode_harness.episode.meter import Budget
from codemode_harness.episode.user import UserModel
from codemode_harness.errors import RunError, UsageError
from codemode_harness.log.format import Episode, Header, Note
from codemode_harness.log.storage import LogWriter, log_path, read_lines, read_run
from codemode_harness.models import open_model
from codemode_harness.models.local.model import LlamaCpp
from codemode_harness.models.protocol import Model, ModelOptions, Outage
from codemode_harness.models.retries import RetryPolicy
from codemode_harness.modes.reference import REFERENCE
from codemode_harness.run import resuming
from codemode_harness.run.arms import build_arms, check_models
from codemode_harness.run.credentials import run_redactor, server_labels
from codemode_harness.run.folder import History, check_folder, new_folder
from codemode_harness.run.header import build_header, build_resumption
from codemode_harness.run.order import InterimAnalysis, Order, needs_blocks, obstacles
from codemode_harness.run.overlap import allow_open_files
from codemode_harness.run.preflight import Findings, check_conversations, check_limits, run_preflight
from codemode_harness.run.preparation import COMPARISON, Prepared, RunKind, check_runnable
from codemode_harness.run.schedule import Scheduler, Watcher
from codemode_harness.run.settings import Settings
from codemode_harness.run.user import blaming_the_user, check_user, try_the_user
from codemode_harness.runtime.gate.approval import Approver
from codemode_tasks.suites.suite import Suite


@dataclass
class Runner:
    """Starts and resumes runs, which share its loaded models and one budget. Close `stack` afterwards."""

    settings: Settings
    watcher: Watcher
    stack: AsyncExitStack
    approve: Approver | None = None
    kind: RunKind = COMPARISON
    models: dict[str, Model] = field(default_factory=dict)
    stopped: bool = False
    """The last run stopped early."""
    needs_every_server: bool = True
    """Whether every server must answer, as at the first start, where silence is most likely a mistake."""
    extends: bool = False
    """The run gains whichever of the suite's tasks it lacks."""
    _earlier: Header | None = None

    def __post_init__(self) -> None:
        self.budget = Budget(self.settings.max_tokens, self.settings.max_cost)
        self.prices = self.settings.prices()

    async def check(self, suite: Suite, out: Path | None, history: History | None = None) -> None:
        """Raise what `run` or `resume` would raise before it loads a model."""
        async with self.kind.prepare(self.settings, suite, self.approve) as prepared:
            self._check(prepared, history)
            check_folder(out)

    async def try_limits(self, suite: Suite) -> None:
        """If the suite passes a limit that a server may have, send its preflight, which then finds out."""
        async with self.kind.prepare(self.settings, suite, self.approve) as prepared:
            if check_limits(self.settings, prepared):
                await self._start_servers(prepared, Findings())

    async def run(self, suite: Suite, out: Path | None) -> Path:
        """Start a run, and return its folder. A run that stops early returns too, and its log says why."""
        with new_folder(out, suite.name, self.settings, run_redactor(self.settings, suite)) as folder:
            await self.run_in(folder, suite, None)
        return folder

    def take_up(self, histories: Iterable[History]) -> None:
        """Get ready to resume these: what they spent counts against the budget, and their models are due."""
        self.needs_every_server = False
        for history in histories:
            resuming.require_same_method(history.header)
            self._earlier = history.header
            # A run keeps the list prices that it began with, whatever the table says now.
            given = {name: price for name, price in self.prices.items() if not price.listing}
            self.prices = given | {arm.model.name: arm.price for arm in history.header.arms if arm.price}
            if (user := history.header.user) and user.price and self.settings.user_model:
                self.prices.setdefault(self.settings.user_model, user.price)
            self.budget.tokens += history.spent.tokens
            self.budget.cost += history.spent.cost

    async def run_in(self, folder: Path, suite: Suite, history: History | None) -> None:
        """Run what the history lacks, in a folder that the caller has locked."""
        settings = self.settings
        self.watcher.claimed(folder)
        self.watcher.doing("Starting the tools")
        async with self.kind.prepare(settings, suite, self.approve) as prepared, AsyncExitStack() as stack:
            self._check(prepared, history)
            if reason := self.budget.exhausted:
                raise RunError(reason)
            await check_conversations(prepared, self.watcher.warn)
            for warning in (*prepared.notices, *prepared.warnings):
                self.watcher.warn(warning)
            if prepared.jobs < len(settings.base_url):
                self.watcher.warn("There are more servers than episodes at a time (-j), so they take turns.")
            sources = {
                (name, tool.origin.source)
                for name, (one, _) in prepared.toolsets_in_use.items()
                for tool in one.toolset.tools
                if tool.origin
            }
            allow_open_files(prepared.jobs, len(settings.base_url), len(sources))
            for sandbox in prepared.sandboxes:
                await stack.enter_async_context(sandbox)
            findings = Findings()
            if history:
                findings.definition_tokens = {arm.label: arm.definition_tokens for arm in history.header.arms}
                findings.examples_as_text = history.header.examples_as_text
            user = await self._start_the_user(prepared, findings)
            servers = await self._start_servers(prepared, findings)
            arms = [arm for server in servers for arm in server]
            log = LogWriter(folder, prepared.rules.redactor)
            if history:
                header, resumption = history.header, build_resumption(settings, findings)
                log.write(resumption)
                if gained := resuming.amendment(header, prepared, settings):
                    log.write(gained)
                    header = gained.applied_to(header)
                if prepared.recall:
                    for line in read_lines(log_path(folder))[1]:
                        if isinstance(line, Episode):
                            prepared.recall(line)
                news = [*resuming.lesser_changes(header, resumption, arms), *findings.doubts]
                self._note(log, news, known=header.warnings)
            else:
                log.write(header := build_header(settings, prepared, servers, findings, user))
            self.watcher.started(header, folder, history.done if history else 0)
            tasks = prepared.suite.tasks  # These have the answers that their plans gave.
            in_blocks = needs_blocks(settings, prepared)
            order = Order(header, tasks, servers, history, in_blocks=in_blocks)
            interim = (
                self._interim_analysis(header, folder, prepared.jobs, in_blocks)
                if settings.until_decided
                else None
            )
            scheduler = Scheduler(
                prepared, order, settings.seed, self.budget, log, self.watcher, interim, user
            )
            self.stopped = await scheduler.run()
            with suppress(RunError):  # A full disk has stopped the run already.
                news = [note for arm in arms for note in arm.model.info.notes]
                self._note(log, news, known=[note for arm in header.arms for note in arm.model.notes])

    def _interim_analysis(self, header: Header, folder: Path, jobs: int, in_blocks: bool) -> InterimAnalysis:
        for obstacle in obstacles(header):
            self.watcher.warn(obstacle)
        # Between two looks, enough to keep every job busy, and to make use of a server's one cached prompt.
        least_pairs = max(2 * (jobs - 1), 4 if in_blocks else 1)
        return InterimAnalysis(header, read_run(folder).episodes, least_pairs)

    def _check(self, prepared: Prepared, history: History | None) -> None:
        if history:
            may_grow = self.extends or history.header.stakes is not None
            resuming.require_same_setup(history.header, prepared, may_grow=may_grow)
        check_user(self.settings, prepared.suite.tasks, is_new=history is None, prices=self.prices)
        if self.settings.max_cost is not None and not self.prices.keys() >= set(self.settings.model):
            raise UsageError(
                "--max-cost needs each model's price. Add --price INPUT,OUTPUT, per million tokens."
            )
        check_runnable(prepared, self.settings)
        for warning in check_limits(self.settings, prepared):
            self.watcher.warn(warning)
        check_models(self.settings, prepared)

    def _note(self, log: LogWriter, texts: Iterable[str], *, known: Iterable[str]) -> None:
        for text in sorted({*texts} - {*known}):
            self.watcher.warn(text)
            log.write(Note(text=text))

    async def _start_servers(self, prepared: Prepared, findings: Findings) -> list[list[Arm]]:
        """The arms on each server that answers."""
        servers: list[list[Arm]] = []
        labels: list[str | None] = [*server_labels(self.settings)] or [None]
        for place, label in enumerate(labels):
            try:
                servers.append(await self._start_server(place, label, prepared, findings))
            except RunError as error:
                if self.needs_every_server or (place == len(labels) - 1 and not servers):
                    raise
                self.watcher.warn(f"The run goes on without {label}. {error}")
            else:
                resuming.require_alike(servers[0], servers[-1])
        self.needs_every_server = False
        for doubt in findings.doubts:
            self.watcher.warn(doubt)
        return [[findings.applied_to(arm) for arm in server] for server in servers]

    async def _start_server(
        self, place: int, label: str | None, prepared: Prepared, findings: Findings
    ) -> list[Arm]:
        settings = self.settings
        models = {
            name: await self._model(name, place, findings) for name in settings.model if name != REFERENCE
        }
        arms = build_arms(settings, prepared, models, self.prices, label, self.watcher.warn)
        if self._earlier:
            resuming.require_same_address(self._earlier, arms)
        await run_preflight(arms, self.budget, findings, self.watcher.doing)
        # Only after its first reply is it known which settings a server takes.
        if self._earlier:
            resuming.require_same_models(self._earlier, arms, prepared.rules.redactor)
        return arms

    async def _start_the_user(self, prepared: Prepared, findings: Findings) -> UserModel | None:
        settings = self.settings
        if not (name := settings.user_model):
            return None
        options, same = settings.user_options(), settings.agent_that_plays_the_user
        with blaming_the_user():
            loaded = await self._model(same, 0, findings) if same and same.startswith("local") else None
            if isinstance(loaded, LlamaCpp):
                model: Model = loaded.sampled_with(options)
            else:
                model = await self._open(f"{name} as the user", name, options, findings)
            user = UserModel(model, self.prices.get(name), RetryPolicy(self.watcher.warn))
            await try_the_user(user, self.budget, findings)
        if self._earlier:
            resuming.require_same_user(self._earlier, model.info, settings, prepared.rules.redactor)
        return user

    async def _model(self, name: str, server: int, findings: Findings) -> Model:
        options = self.settings.options_for(name, server)
        key = f"{name} #{server}" if server and options.base_url else name
        return await self._open(key, name, options, findings)

    async def _open(self, key: str, name: str, options: ModelOptions, findings: Findings) -> Model:
        """The model that is kept under this key, which is opened on first use."""

        async def connect() -> Model:
            try:
                return await self.stack.enter_async_context(open_model(name, options))
            except RunError as error:
                cause = error.__cause__ or error.__context__
                raise (cause if isinstance(cause, Outage) else error) from None

        async def wait(seconds: float) -> None:
            findings.retries += 1
            await asyncio.sleep(seconds)

        if key not in self.models:
            self.watcher.doing(f"Starting {name}", draws_a_bar=True)
            try:
                self.models[key] = await RetryPolicy(self.watcher.warn, is_running=False).persist(
                    connect, wait
                )
            except Outage as outage:
                raise RunError(str(outage)) from None
        return self.models[key]


async def run(
    settings: Settings, watcher: Watcher, approve: Approver | None = None, kind: RunKind = COMPARISON
) -> Path:
    async with AsyncExitStack() as stack:
        runner = Runner(settings, watcher, stack, approve, kind)
        return await runner.run(kind.load_suite(settings), settings.out)
