import json
from pathlib import Path

import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.suites.sources import build_toolset
from codemode_tasks.suites.spec import SuiteSpec
from codemode_tasks.tools.client_config import read_servers
from tasks.tools.remote import remote_tools
from tasks.tools.running import running

VS_CODE = """{
  // Saved by the editor.
  "inputs": [{"id": "db-key", "password": true}, {"id": "zone", "default": "UTC"}],
  "servers": {
    "db": {
      "type": "stdio",
      "command": "serve",
      "args": ["${workspaceFolder}${/}shop.db", "${input:zone}", "${input:db-key}", 8080,],
      "envFile": "${workspaceFolder}/.env",
      "env": {"DEBUG": true, "UNSET": null},
    },
  },
}"""


@pytest.fixture(autouse=True)
def an_empty_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def saved(config, name=".mcp.json"):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(config if isinstance(config, str) else json.dumps({"mcpServers": config}))
    return path


def test_vs_codes_comments_inputs_and_env_file_are_read(monkeypatch, tmp_path):
    monkeypatch.setenv("DB_KEY", "open-sesame-42")
    Path(".env").write_text('# A comment\nexport REGION="north west"\n')
    (server,) = read_servers(saved(VS_CODE, ".vscode/mcp.json"))
    assert server.command == ["serve", f"{tmp_path}/shop.db", "UTC", "open-sesame-42", "8080"]
    assert (server.cwd, server.env) == (tmp_path, {"REGION": "north west", "DEBUG": "true"})
    assert "sesame" not in server.shown


@pytest.mark.parametrize("wrap", ['{"mcp": %s}', '{"settings": {"mcp": %s}}'])
def test_servers_among_vs_codes_settings_are_found(wrap):
    path = saved(wrap % '{"servers": {"a": {"command": "serve"}}}', "settings.json")
    assert [server.name for server in read_servers(path)] == ["a"]


@pytest.mark.parametrize(
    ("slot", "filled"),
    [("${ZONE}", "Oslo"), ("${env:ZONE}", "Oslo"), ("${ZONE:-UTC}", "Oslo"), ("${ABSENT:-UTC}", "UTC")],
)
def test_each_clients_variables_are_filled(monkeypatch, slot, filled):
    monkeypatch.setenv("ZONE", "Oslo")
    (server,) = read_servers(saved({"a": {"url": f"http://localhost/{slot}", "headers": {"Zone": slot}}}))
    assert (server.url, server.headers) == (f"http://localhost/{filled}", {"Zone": filled})


def test_a_config_saved_on_windows_reads_the_same():
    path = saved({"café": {"command": "serve"}})
    clean = read_servers(path)
    path.write_text('{\r\n"mcpServers": {"café": {"command": "serve"}}}\r\n', encoding="utf-8-sig")
    assert read_servers(path) == clean


def test_a_whole_command_line_is_split_and_a_path_with_spaces_is_not():
    Path("my server").touch()
    servers = read_servers(saved({"a": {"command": "serve -y 'x y'"}, "b": {"command": "./my server"}}))
    assert [server.command for server in servers] == [["serve", "-y", "x y"], ["./my server"]]


def test_only_picked_servers_need_their_variables_and_disabled_ones_are_skipped():
    path = saved({"a": {"command": "a"}, "b": {"command": "${ABSENT}", "disabled": True}})
    assert read_servers(path) == read_servers(path, ["a"])
    with pytest.raises(SuiteError, match=r"server b.*export ABSENT="):
        read_servers(path, ["b"])


@pytest.mark.parametrize(
    ("entry", "is_sse"),
    [
        ({"url": "http://localhost/sse"}, True),
        ({"url": "http://localhost/events", "type": "sse"}, True),
        ({"url": "http://localhost/sse", "type": "http"}, False),
        ({"url": "http://localhost/mcp"}, None),
    ],
)
def test_the_older_transport_is_known_by_its_type_or_address(entry, is_sse):
    assert read_servers(saved({"a": entry}))[0].is_sse == is_sse


@pytest.mark.parametrize(
    ("config", "picked", "words"),
    [
        ('{"mcpServers": {\n"a": {"env": {"KEY": "open-sesame" "B": 1}}}}', None, "JSON near line 2"),
        ("[]", None, "has no MCP servers"),
        ({"time": {"command": "a"}}, ["tiem"], "no server 'tiem'.*time"),
        ({"a": {"command": "a", "disabled": True}}, None, "Every server"),
        ({"a": {"args": []}}, None, "either a `command` or a `url`"),
        ({"a": {"command": "${command:pick}"}}, None, "only its editor"),
        ({"a": {"command": "a", "cwd": "gone"}}, None, "isn't a folder"),
        ({"a": {"url": "http://localhost", "headersHelper": "print-key"}}, None, "doesn't run"),
    ],
)
def test_a_fault_is_named_and_the_file_is_not_quoted(config, picked, words):
    with pytest.raises(SuiteError, match=words) as caught:
        read_servers(saved(config), picked)
    assert "sesame" not in str(caught.value)


def test_claude_codes_servers_of_this_project_join_the_users_own(tmp_path):
    projects = {
        str(folder): {"mcpServers": {name: {"command": "serve"}}}
        for name, folder in {"here": tmp_path, "elsewhere": tmp_path / "other"}.items()
    }
    config = {"mcpServers": {"own": {"command": "serve"}}, "projects": projects}
    own, here = read_servers(saved(json.dumps(config), "home/.claude.json"))
    assert (own.name, here.name, here.cwd) == ("own", "here", tmp_path)


TWO = {"mcpServers": {"on": {"command": "a"}, "Off": {"command": "${ABSENT}"}}}


@pytest.mark.parametrize(
    ("name", "holder", "settings"),
    [
        (".claude.json", None, {"projects": {"HERE": {"disabledMcpServers": ["Off"]}}}),
        (".mcp.json", None, {"disabledMcpServers": ["Off"]}),
        (".mcp.json", "home/.claude.json", {"projects": {"HERE": {"disabledMcpServers": ["Off"]}}}),
        (".mcp.json", ".claude/settings.local.json", {"disabledMcpjsonServers": ["Off"]}),
        (".gemini/settings.json", None, {"mcp": {"excluded": ["Off"]}}),
        (".gemini/settings.json", None, {"mcp": {"allowed": ["on"]}}),
        (".gemini/settings.json", None, {"mcp": {"excluded": [" OFF "], "allowed": ["On", "Off"]}}),
        (".gemini/settings.json", None, {"excludeMCPServers": ["Off"]}),
        (".gemini/settings.json", "home/.gemini/mcp-server-enablement.json", {"off": {"enabled": False}}),
    ],
)
def test_a_server_that_its_client_leaves_out_is_left_out(tmp_path, name, holder, settings):
    path = saved(json.dumps(TWO | ({} if holder else settings)).replace("HERE", str(tmp_path)), name)
    if holder:
        saved(json.dumps(settings).replace("HERE", str(tmp_path)), holder)
    assert [server.name for server in read_servers(path)] == ["on"]


def test_gemini_clis_addresses_and_bare_variables_are_read(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_TOKEN", "open-sesame-42")
    servers = {
        "local": {"command": "serve", "env": {"KEY": "$SHOP_TOKEN", "WORD": "pa$sword"}},
        "remote": {"httpUrl": "http://localhost/sse", "headers": {"Authorization": "Bearer $SHOP_TOKEN"}},
    }
    local, remote = read_servers(saved(servers, ".gemini/settings.json"))
    assert (local.cwd, local.env) == (tmp_path, {"KEY": "open-sesame-42", "WORD": "pa$sword"})
    assert (remote.url, remote.is_sse) == ("http://localhost/sse", False)
    assert remote.headers == {"Authorization": "Bearer open-sesame-42"}
    assert read_servers(saved({"local": servers["local"]}))[0].env["KEY"] == "$SHOP_TOKEN"
    with pytest.raises(SuiteError, match="authProviderType"):
        read_servers(saved({"a": servers["remote"] | {"authProviderType": "google_credentials"}}))


def test_windsurfs_address_and_a_key_in_a_file_are_read():
    Path("key.txt").write_text("open-sesame-42\n")
    entry = {"serverUrl": "http://localhost/mcp", "headers": {"Key": "${file:key.txt}"}}
    (server,) = read_servers(saved({"a": entry}, "mcp_config.json"))
    assert (server.url, server.headers) == ("http://localhost/mcp", {"Key": "open-sesame-42"})
    assert server.credentials == ["open-sesame-42"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "entry", [{"includeTools": ["total"]}, {"excludeTools": ["pay"]}, {"disabledTools": ["pay"]}]
)
def test_tools_that_the_client_hides_are_hidden_on_a_server_of_the_older_transport(tmp_path, entry):
    with remote_tools() as remote:
        spec = SuiteSpec(tools={"config": str(saved({"a": {"url": f"{remote.url}/events", **entry}}))})
        with running(build_toolset(spec, tmp_path, None)) as tools:
            assert list(tools.tools) == ["total"] and tools.call("total") == [20]
