import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.suites import yaml_file
from codemode_tasks.suites.yaml_file import Unquoted, read_yaml


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "suite.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_yaml(tmp_path / "suite.yaml")

    return load


@pytest.mark.parametrize(
    "typed", ["02134", "no", "On", "True", "1.10", "1e3", "1:30", "2024-01-05", "0x1F", "1_000", "nan", "+1"]
)
def test_a_scalar_that_a_number_would_change_stays_text(load, typed):
    value = load(f"answer: {typed}")["answer"]
    assert (value, type(value)) == (typed, Unquoted)


def test_other_scalars_have_their_types(load):
    values = load("[12, -3, 1.5, 12345678901234567890, true, false, null, ~, '12', !!str 7]")
    assert repr(values) == "[12, -3, 1.5, 12345678901234567890, True, False, None, None, '12', '7']"
    assert type(values[-2]) is str


def test_keys_are_text_and_an_empty_file_is_none(load):
    assert load("1: a\nnull: b\ntrue:") == {"1": "a", "null": "b", "true": None}
    assert load("# nothing\n") is None


def test_merges_yield_to_own_keys_and_to_earlier_merges(load):
    loaded = load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert loaded["c"] == {"x": 3, "y": 1, "z": 2}


def test_a_bom_and_crlf_change_nothing(load):
    assert load("\ufeffa: |\r\n  é\r\n  b\r\n") == {"a": "é\nb\n"}


@pytest.mark.parametrize(
    "line", ["question: How many?  # easy", "question: How many? # why not?", "question: Count them  # easy"]
)
def test_a_comment_is_a_comment(load, line):
    assert "#" not in load(line)["question"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is already set on line 1"),
        ("x: 1\nquestion: Sum this: all orders", "line 2: a colon inside unquoted text"),
        ("name:\xa0shop\ntasks: []", "line 1: there is a no-break space"),
        ("```yaml\na: 1\n```", "line 1: this is a Markdown fence"),
        ("tasks:\n\t- a", "line 2: YAML doesn't allow a tab"),
        ("question: Who placed order #12?", "'#12?' would be lost"),
        ("question: What is the # of orders?", "'# of orders?' would be lost"),
        ("question: Who placed order no. #12", "'#12' would be lost"),
        ("answer: #ff0000", "'#ff0000' would be lost"),
        ("answer:\n- Room #4", "'#4' would be lost"),
        ('a: "open\nb: 1', "line 1: a quote opens here"),
        ("a: [1, 2\nb: 1", "line 1: .* bracket that opens here"),
        ('question: "Big" orders?', "line 1: .*Put the whole text in quotes"),
        (r'path: "C:\data"', "Use single quotes"),
        ("a: 1\n---\nb: 2", "line 2: a second document"),
        ("a: 1\n  b: 2", "line 2: this key is indented too far"),
        ("a: !!python/object:os.system x", "tag !!python/object:os.system isn't supported"),
        ("a: {{name}}", "a key must be text"),
        ("a: \x1b", r"control character U\+001B"),
        ("a: é".encode("cp1252"), "Save it as UTF-8"),
        ("[" * 2000, "nested more than 50 deep"),
        ("a: &a [*a]", "an alias contains itself"),
        ("#" * 2_000_001, "the limit is 2 MB"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_fault_is_named_with_its_fix(load, text, message):
    with pytest.raises(SuiteError, match=f"^suite.yaml.*{message.replace('?', '[?]')}") as refusal:
        load(text)
    assert "\n" not in str(refusal.value)


def test_aliases_cannot_expand_without_end(load, monkeypatch):
    monkeypatch.setattr(yaml_file, "MAX_VALUES", 1000)
    levels = "".join(f"l{n}: &l{n} [*l{n - 1}, *l{n - 1}]\n" for n in range(1, 40))
    with pytest.raises(SuiteError, match="aliases expand"):
        load("l0: &l0 x\n" + levels)


@pytest.mark.parametrize("use", ["*long", "{*long : 1}"])
def test_a_long_text_cannot_be_aliased_without_end(load, use):
    with pytest.raises(SuiteError, match="20,000,000 characters"):
        load(f"a: &long {'x' * 50_000}\nb: [{', '.join([use] * 500)}]")


def test_a_missing_file_names_its_neighbour(load, tmp_path):
    load("a: 1")
    with pytest.raises(SuiteError, match=r"Did you mean 'suite\.yaml'"):
        read_yaml(tmp_path / "suit.yaml")
