"""What `restricted` refuses, and that it says what to write instead."""

import ast
import asyncio

import pytest

from codemode_sandbox import Awaited, Limits
from codemode_sandbox._backends import build
from codemode_sandbox._guards import Guards
from codemode_sandbox._modules import IMPORTABLE


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import pandas as pd", "You may import: abc, "),
        ("from os import path", "You may import"),
        ("from . import tools", "You may import"),
        ("import json.tool", "You may import"),
        ("open('orders.csv')", "functions that you were given"),
        ("import io\nio.open('orders.csv')", "given functions"),
        ("eval('1')", "json.loads"),
        ("globals()", "keep values in a dict"),
        ("__import__('math')", "`import` statements"),
        ("import asyncio\nawait asyncio.create_subprocess_exec('true')", "given functions"),
        ("from asyncio import open_connection\nopen_connection()", "given functions"),
        ("import asyncio.subprocess", "You may import"),
        ("import asyncio\nasyncio.current_task().get_stack()", "ordinary attributes"),
        ("import asyncio\nasyncio.sleep(0).cr_frame", "ordinary attributes"),
        ("async def f():\n    yield\nf().ag_frame", "ordinary attributes"),
        ("async def f(__builtins__):\n    pass", "built-ins by name"),
        ("async def f():\n    return int.__base__", "ordinary attributes"),
        ("(1).__dict__", "vars(x)"),
        ("vars(type)", "only on an instance"),
        ("int.__base__", "ordinary attributes"),
        ("print(f'{int.__base__}')", "ordinary attributes"),
        ("class A(metaclass=int.__base__):\n    pass", "ordinary attributes"),
        ("getattr(int, '__ba' + 'se__')", "ordinary attributes"),
        ("import operator\noperator.attrgetter('real.__base__')", "ordinary attributes"),
        ("match int:\n    case type(__base__=base):\n        pass", "ordinary attributes"),
        ("(n for n in []).gi_frame", "ordinary attributes"),
        ("from json import __loader__", "ordinary attributes"),
    ],
)
def test_a_refusal_names_its_line_and_what_to_write(bench, code, advice):
    refused, after = bench.blocks("restricted", code, "1")
    assert (refused.status, refused.variables_lost, after.value) == ("refused", False, "1")
    assert refused.error.startswith("Line ")
    assert advice in refused.error


def test_refused_source_runs_no_line(bench):
    assert bench.blocks("restricted", "print('a')\nint.__base__")[0].output == ""


@pytest.mark.parametrize(
    "code", ["import typing\ntyping.sys", "import random\nrandom._os", "from re import _parser"]
)
def test_modules_do_not_hand_out_their_own_imports(bench, code):
    assert bench.blocks("restricted", code)[0].status == "error"


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("import time\ntime.strptime('2024', '%Y').tm_year", "2024"),
        ("import datetime\ndatetime.date(2024, 1, 2).timetuple().tm_yday", "2"),
        ("import datetime\ndatetime.datetime.fromtimestamp(0).hour", "0"),
        ("import calendar\ncalendar.day_name[0]", "'Monday'"),
        ("'\\N{EURO SIGN}'.encode('cp1252')", "b'\\x80'"),
        ("import re\nre.sub(r'\\N{EURO SIGN}(1)', r'\\1', '€1')", "'1'"),
        ("import functools\nfunctools.singledispatch(lambda n: n)(1)", "1"),
        ("import collections\ncollections.UserDict(a=1).copy()", "{'a': 1}"),
        ("import collections.abc\nisinstance({}, collections.abc.Mapping)", "True"),
        ("import copy\nclass A:\n    pass\ntype(copy.deepcopy(A())).__name__", "'A'"),
        ("import statistics\nstatistics.NormalDist().inv_cdf(0.5)", "0.0"),
        ("import difflib\ndifflib.get_close_matches('amout', ['amount'])", "['amount']"),
        ("class A:\n    __hidden = 1\n    def get(self):\n        return self.__hidden\nA().get()", "1"),
        ("class A:\n    pass\na = A()\na.n = 1\nvars(a)", "{'n': 1}"),
        ("import hashlib\nhashlib.new('sha3_256').hexdigest()[:8]", "'a7ffc6f8'"),
        ("import uuid\nuuid.uuid5(uuid.NAMESPACE_DNS, 'python.org').hex[:8]", "'886313e1'"),
        ("import zoneinfo\n'Asia/Kolkata' in zoneinfo.available_timezones()", "True"),
        ("import xml.etree.ElementTree as ET\nET.tostring(ET.fromstring('<a>é</a>'))", "b'<a>&#233;</a>'"),
        ("exit()\n1", None),
    ],
)
def test_lazy_imports_and_other_corners_work_without_files(bench, code, value):
    (result,) = bench.blocks("restricted", code)
    assert (result.error, result.value) == (None, value)


WALK = """
import asyncio
async def walk():
    loop = asyncio.get_running_loop()
    call = asyncio.create_task(get())
    await asyncio.sleep(0)
    waiting = [asyncio, get, loop, call, loop.call_later(9, print), asyncio.gather(call), asyncio.timeout(9)]
    seen, kinds, leaves = {}, set(), (str, bytes, int, float, type(len), type(len.__call__))
    while waiting:
        if id(found := waiting.pop()) in seen or isinstance(found, leaves):
            continue
        seen[id(found)] = found
        kinds.add(type(found).__name__ if found is not asyncio else "")
        waiting += [type(found), *type.mro(type(found))]
        if isinstance(found, (dict, list, tuple, set, type(loop._ready))):
            waiting += found.values() if isinstance(found, dict) else found
        for name in dir(found):
            try:
                waiting.append(getattr(found, name))
            except Exception:
                pass
    return sorted(kinds)
await walk()
"""


@pytest.mark.slow
def test_no_attribute_leads_from_asyncio_to_a_module_a_frame_or_the_wire(bench):
    async def get():
        await asyncio.sleep(0.1)

    (result,) = bench.blocks("restricted", WALK, bindings={"get": Awaited(get)})
    kinds = set(ast.literal_eval(result.value or result.error))
    assert {"Loop", "Task", "Future", "TimerHandle"} <= kinds
    assert kinds.isdisjoint({"module", "frame", "code", "cell", "traceback", "Host", "Channel", "Restricted"})


MODULE_WALK = """
waiting, seen, found = [{modules}], {{}}, set()
waiting += [
    xml.etree.ElementTree.XMLParser(), xml.etree.ElementTree.fromstring("<a/>"), html.parser.HTMLParser(),
    zoneinfo.ZoneInfo("UTC"), hmac.new(b"", b"", "md5"), uuid.uuid4(), ipaddress.ip_network("10.0.0.0/8"),
    concurrent.futures.ThreadPoolExecutor().submit(int), graphlib.TopologicalSorter(),
]
faces = set(map(id, [{modules}, asyncio]))
while waiting:
    if id(one := waiting.pop()) in seen or isinstance(one, (str, bytes, int, float, type(len.__call__))):
        continue
    seen[id(one)] = one
    if isinstance(one, type(len)):
        found.add(one.__qualname__)
        continue
    found.add(type(one).__name__ if id(one) not in faces else "")
    waiting += [type(one), *type.mro(type(one))]
    if isinstance(one, (dict, list, tuple, set)):
        waiting += one.values() if isinstance(one, dict) else one
    for name in dir(one) if len(seen) < 60_000 and not isinstance(one, {values}) else ():
        try:
            waiting.append(getattr(one, name))
        except Exception:
            pass
len(seen), sorted(found)
"""


@pytest.mark.slow
def test_no_attribute_leads_from_a_module_to_the_system_or_a_frame(bench):
    names = ", ".join(sorted(IMPORTABLE - {"__future__"}))
    # Each of these has an attribute that makes a new one, without end.
    values = "(numbers.Number, datetime.date, datetime.time, datetime.timedelta, ipaddress.IPv6Address)"
    walk = MODULE_WALK.format(modules=names, values=values)
    (result,) = bench.blocks("restricted", f"import asyncio, {names}\n{walk}", limits=Limits(seconds=60))
    count, found = ast.literal_eval(result.value or result.error)
    assert 2000 < count < 60_000 and {"HTMLParser", "sqrt"} <= set(found)
    ways_out = {"module", "frame", "code", "cell", "traceback", "TextIOWrapper", "FileIO", "_Environ"}
    ways_out |= {"open", "eval", "exec", "compile", "getattr", "__import__", "system", "listdir", "stat"}
    assert ways_out.isdisjoint(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "import xml.etree.ElementTree as ET\nET.parse(PATH)",
        "import xml.etree.ElementTree as ET\nlist(ET.iterparse(PATH))",
        "import xml.etree.ElementTree as ET\nET.ElementTree(ET.Element('b')).write(PATH)",
        "import zoneinfo\nzoneinfo.reset_tzpath([PATH])",
        "import traceback\ntraceback.FrameSummary(PATH, 1, '').line",
        "import traceback\ntraceback.walk_stack(None)",
        "import uuid\nuuid.getnode()",
        "import email.utils\nemail.utils.make_msgid()",
        "import types\ntypes.FunctionType(None, {})",
        "import ast\nast.parse('1')",
        "from concurrent.futures import ProcessPoolExecutor\nProcessPoolExecutor()",
    ],
)
def test_the_policy_alone_refuses_the_parts_of_modules_that_reach_the_system(
    bench, unfiltered, tmp_path, code
):
    (path := tmp_path / "note.xml").write_text("<a/>")

    async def run():
        async with unfiltered.session({}) as session:
            return await session.run(code.replace("PATH", repr(str(path))))

    assert (bench.wait(run()).status, path.read_text()) == ("refused", "<a/>")


@pytest.fixture(scope="module")
def unfiltered(bench):
    return bench.wait(bench.open.enter_async_context(build("restricted", Limits(), Guards(boundary=False))))


def test_a_traceback_quotes_the_block_and_names_no_file_of_the_host(bench):
    code = "import json, traceback\ntry:\n    json.loads('x')\nexcept ValueError:\n    traceback.print_exc()"
    (result,) = bench.blocks("restricted", code)
    assert 'File "<block 1>", line 3' in result.output and "json.loads('x')" in result.output
    assert "JSONDecodeError: Expecting value" in result.output and ".py" not in result.output


@pytest.mark.slow
def test_asyncio_s_debugging_aids_read_no_file_even_without_the_kernel_s_filter(bench, tmp_path):
    (tmp_path / "note.txt").write_text("private")
    code = (
        "import asyncio\nloop = asyncio.get_event_loop()\nloop.get_debug = lambda: True\n"
        "summary = type(loop.create_future()._source_traceback[0])\n"
        f"summary({str(tmp_path / 'note.txt')!r}, 1, '').line"
    )

    async def run():
        async with (
            build("restricted", Limits(), Guards(boundary=False)) as sandbox,
            sandbox.session({}) as one,
        ):
            return await one.run(code)

    assert bench.wait(run()).value == "''"


def test_an_error_in_an_earlier_blocks_function_quotes_that_block(bench):
    _, failed = bench.blocks("restricted", "def share(n):\n    return 1 / n", "share(0)")
    assert failed.error.splitlines()[:2] == ["Line 1: share(0)", "Line 2 of an earlier block: return 1 / n"]


def test_sessions_draw_different_random_numbers(bench):
    first, second = (bench.blocks("restricted", "import random\nrandom.random()")[0] for _ in range(2))
    assert first.value != second.value


def test_sessions_draw_different_uuids(bench):
    first, second = (bench.blocks("restricted", "import uuid\nuuid.uuid4().hex")[0] for _ in range(2))
    assert first.value != second.value
