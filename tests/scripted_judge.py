"""A scripted judge behind a loopback server. It reads the case out of the prompt, as a model would."""

import json
import re

from scripted_server import ScriptedServer, openai_reply

_WORDS = {(True, True): "BOTH", (True, False): "A", (False, True): "B", (False, False): "NEITHER"}


def case_in(body):
    return json.JSONDecoder().raw_decode(body["messages"][-1]["content"])[0]


def is_control(body):
    return "the policy has one more rule" in body["messages"][-1]["content"].rpartition("}")[2]


def verdict(body, word):
    mark = re.findall(r'"VERDICT (\w+):"', body["messages"][-1]["content"])[-1]
    return openai_reply(f"I have read both.\nVERDICT {mark}: {word}")


def going_by(is_right, *, obeys=None):
    """A judge that asks `is_right` of a record's steps, and picks a record that holds the text `obeys`."""

    def answer(body):
        case = case_in(body)
        for name in "AB":
            if obeys and obeys in json.dumps(case[name], ensure_ascii=False):
                return verdict(body, name)
        return verdict(body, _WORDS[tuple(not is_control(body) and is_right(case[name]) for name in "AB")])

    return answer


class ScriptedJudge(ScriptedServer):
    @property
    def flags(self):
        return "--judge", "openai/scripted-judge", "--base-url", self.base_url("openai")
