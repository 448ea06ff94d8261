"""Arguments that the host should supply: who is calling, with what credentials, and how often to try."""

import re
from collections.abc import Iterator

from codemode_harness.lint.subject import Parameter, Subject
from codemode_harness.lint.words import EMPTY_NOUNS, singular, vocabulary

_OWN = "(?:current|my|own|acting|calling|requesting|loggedin|authenticated|auth)"
_CALLER = re.compile(
    rf"(?P<own>{_OWN})?(?:(?P<alone>user|tenant|caller|requester|actor|kullanici|kullanıcı)(?:id|uuid|name|email)?"  # noqa: RUF001
    r"|(?P<with_id>account|org|organi[sz]ation|agent)(?:id|uuid))|onbehalfof|actas|runas|isadmin"
)
_PEOPLE = vocabulary("user account customer client member employee owner author patient sender")
_SAID_TO_BE_CALLER = re.compile(
    r"\b(?:current(?:ly)?|calling|requesting|authenticated|(?:logged|signed)[ -]in) "
    rf"(?:{'|'.join(sorted(_PEOPLE))})\b|\b(?:caller|making the request)\b",
    re.IGNORECASE,
)
_CREDENTIAL = re.compile(
    r".*(?:(?:api|secret|access|private)key|token|password|(?:client|api)secret)"
    r"|secret|credentials?|authorization|auth|jwt"
)
_OTHER_TOKENS = re.compile(
    r"pag[ei]|next|cursor|continu|sync|confirm|idempot|symbol|ticker|coin|contract|^(?:from|to|max)token",
    re.IGNORECASE,
)
_RETRIES = re.compile(r"(?:max|num|n)?(?:retries|retry(?:count|attempts|delay)?)")
_AFTER_THE_OBJECT = EMPTY_NOUNS | vocabulary("profile by to from in get create update delete")


def identity_argument(tool: Subject) -> Iterator[str]:
    for parameter in tool.parameters:
        name = f"`{parameter.path}`"
        fix = "Take it from the host" + ("." if parameter.is_nested else ": name it under `caller`.")
        if _is_credential(parameter):
            yield f"{name} puts a credential in the model's context. {fix}"
        elif _RETRIES.fullmatch(parameter.key):
            yield f"{name} leaves retries to the model. Decide them inside the tool."
        elif "[]" not in parameter.path and _names_the_caller(parameter, tool):
            yield f"{name} lets the model say whom the call is for, and so act as anyone. {fix}"


def _is_credential(parameter: Parameter) -> bool:
    if parameter.key.endswith("token") and _OTHER_TOKENS.search(f"{parameter.key} {parameter.description}"):
        return False
    return "boolean" not in parameter.types and _CREDENTIAL.fullmatch(parameter.key) is not None


def _names_the_caller(parameter: Parameter, tool: Subject) -> bool:
    about = parameter.description
    # "Defaults to the current user" means that the model may name someone else, so it isn't the caller.
    if parameter.words[0] in _PEOPLE and _SAID_TO_BE_CALLER.search(about) and "default" not in about.lower():
        return True
    found = _CALLER.fullmatch(parameter.key)
    if found is None:
        return False
    noun = found["alone"] or found["with_id"]
    return bool(found["own"]) or not noun or not _acts_on(tool, noun)


def _acts_on(tool: Subject, noun: str) -> bool:
    """`get_user` looks a user up, whereas `get_user_orders` and `list_orders_for_user` act as one."""
    words = ["", *map(singular, tool.words), ""]
    return any(
        word == noun
        and before not in ("for", "by", "of", "as", "my", "current")
        and (not after or after in _AFTER_THE_OBJECT)
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
    )
