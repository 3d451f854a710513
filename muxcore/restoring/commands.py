"""The launch that would bring an agent back, or the reason that none can."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Mapping

from muxcore.agent_protocol import Agent, BuildsCommands, Conversation, Permissions, Resumes
from muxcore.agents import accounts
from muxcore.agents.permissions import granted
from muxcore.agents.records import first_prompt_in
from muxcore.context import Context
from muxcore.hints import hint
from muxcore.journal import launches, runs
from muxcore.launches import recipes
from muxcore.launches.recipes import Recipe
from muxcore.model.arguments import digest
from muxcore.model.records import NO_AGENT, LaunchRecord
from muxcore.model.resuming import CannotResume, Facts, NothingToResume, rebuilt
from muxcore.plugins import agents
from muxcore.restoring.places import Place
from muxcore.system.processes import server_environment

_LONGEST_SCRIPT = 1 << 18  # bytes
_SHELL_SCRIPT = re.compile(rb"#!.*\b(ba|da|k|z|fi)?sh\b")


class Comeback:
    """The constructor and `command` raise `CannotResume`."""

    def __init__(self, context: Context, launch: LaunchRecord, place: Place) -> None:
        journal = context.journal
        if job := runs.job_of_launch(journal, launch.id):
            advice = f"{hint('resume', job.run)} or {hint('retry', job.ref)} continues that job"
            raise CannotResume(f"it belongs to job {job.ref}. {advice}")
        if launch.agent is None or launch.agent == NO_AGENT or not launch.started_at:
            raise NothingToResume("it was not seen to run a known agent")
        if not (recipe := recipes.read(journal.root, launch)):
            its = f" Its conversation is {launch.conversation}." if launch.conversation else ""
            raise CannotResume(
                "its whole command is not stored: version 0.1 of muxcore launched it, or its files "
                f"have been removed.{its} Launch the agent with its own flag for resuming"
            )
        self._context, self._launch, self._name = context, launch, launch.agent
        self._place = place
        self.recipe: Recipe = recipe
        self.agent: Agent = agents.load(context.plugins, launch.agent)
        if not isinstance(self.agent, Resumes):
            raise CannotResume(f"the plugin of {launch.agent} cannot resume a conversation")
        self._plugin: Resumes = self.agent

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """The values of the launch's --env, from the caller."""
        known = {**server_environment(), **given}
        if names := [name for name in self.recipe.passed if name not in known]:
            missing, flags = ", ".join(names), [word for name in names for word in ("--env", name)]
            raise CannotResume(  # the flags also carry the values to another host
                f"it was launched with --env {missing}, and values are not stored. Set {missing}, "
                f"and run {hint('restore', self._launch.id, *flags)}"
            )
        return {**self.recipe.env, **{name: known[name] for name in self.recipe.passed}, **given}

    def command(self, env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Its argv and its variables."""
        launch, recipe, plugin = self._launch, self.recipe, self._plugin
        if not os.path.isdir(launch.cwd):
            raise CannotResume(f"its directory, {launch.cwd}, is gone")
        words = [] if self._place.is_new else self._resuming_words()
        facts = Facts(plugin.resuming, words, self._is_agent, self._script_of)
        if recipe.argv:
            argv = rebuilt(recipe.argv, self._with_first_prompt(facts))
        else:
            argv, grant = self._built(env)
            argv, env = rebuilt(argv, facts._replace(script_of=lambda _: None)), {**env, **grant}
        if not self._place.is_new:
            self._check_conversation()
        return argv, dict(env)

    def _resuming_words(self) -> list[str]:
        launch, plugin = self._launch, self._plugin
        fields = {"{id}": launch.conversation or "", "{transcript}": launch.transcript or ""}
        words = [
            re.sub("{id}|{transcript}", lambda found: fields[found[0]], word)
            for word in plugin.resuming.words
        ]
        if launch.transcript and (resting_args := getattr(plugin, "resting_args", None)):
            words += resting_args(launch.transcript)
        return words

    def _built(self, env: Mapping[str, str]) -> tuple[list[str], Mapping[str, str]]:
        """A grant is made anew, since its variables may include the values of others."""
        recipe, agent = self.recipe, self.agent
        if not isinstance(agent, BuildsCommands):
            raise CannotResume(f"the plugin of {self._name} no longer builds commands")
        whole = {**os.environ, **env}
        conversation = Conversation(str(uuid.uuid4()), recipe.args, True, self._launch.cwd, whole)
        permissions = Permissions(recipe.permissions, recipe.allow)
        conversation, grant = granted(self._name, agent, permissions, conversation)
        return list(agent.start(conversation, None)), grant

    def _check_conversation(self) -> None:
        launch = self._launch
        if rivals := self._place.rivals:
            names = [launch.conversation, *map(self._plugin.conversation_id, rivals)]
            raise CannotResume(
                f"nothing shows which conversation it was last in: {', '.join(filter(None, names))}"
                ". Launch the agent with its own flag for resuming"
            )
        if not (launch.transcript and launch.conversation):
            raise NothingToResume("it has no record of a conversation. Launch it again")
        if first_prompt_in(self._plugin, launch.transcript) is None:
            raise CannotResume(
                f"the record of its conversation, {launch.transcript}, is gone or has no prompt"
            )

    def _with_first_prompt(self, facts: Facts) -> Facts:
        journal = self._context.journal
        first = launches.find(journal, self._launch.origin or "") or self._launch
        reading = accounts.reading_of(journal, first)
        transcript = next(filter(None, reading.tracks), None)
        prompt = (transcript and first_prompt_in(self._plugin, transcript)) or ""
        was_argument = bool(prompt) and digest(prompt) in reading.ties.get("arguments", ())
        return facts._replace(first_prompt=prompt, was_argument=was_argument)

    def _is_agent(self, word: str) -> bool:
        path = os.path.join(self._launch.cwd, word)
        is_other = "/" in word and (
            os.path.isdir(path) or (" " in word and not os.path.exists(path))
        )
        return bool(word) and not is_other and self.agent.recognises([word])

    def _script_of(self, word: str) -> str | None:
        with contextlib.suppress(OSError, ValueError):
            here = os.path.join(self._launch.cwd, os.path.expanduser(word))
            path = (None if "/" in word else shutil.which(word)) or here
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    head = file.read(_LONGEST_SCRIPT)
                if _SHELL_SCRIPT.match(head) or word.endswith(".sh"):
                    return head.decode(errors="replace")
        return None
