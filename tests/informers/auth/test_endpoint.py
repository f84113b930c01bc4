"""Finding the cluster. Nothing here connects."""

import json

import pytest
import yaml

from informers import ConfigError
from informers.auth.endpoint import find_endpoint
from informers.auth.kubeconfig import read

CONFIG = """\
current-context: {name}
clusters:
- name: {name}
  cluster: {{server: "https://127.0.0.1:{port}"}}
users:
- name: {name}
  user: {{token: secret-{name}}}
contexts:
- name: {name}
  context: {{cluster: {name}, user: {name}, namespace: team}}
"""
EXEC = "exec: {command: ./login, apiVersion: v1, env: null}"


@pytest.fixture
def write(tmp_path):
    def write(file, text=None, encoding="utf-8", **values):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        text = CONFIG.format(**{"name": "a", "port": 1} | values) if text is None else text
        (tmp_path / file).write_bytes(text.encode(encoding))
        return tmp_path / file

    return write


@pytest.fixture
def find(tmp_path):
    return lambda *arguments, **environ: find_endpoint(
        *arguments, environ={"HOME": str(tmp_path), **environ}, service_account=tmp_path / "account"
    )


def test_the_flag_wins_then_the_variable_then_the_pod_then_the_home_folder(write, find):
    with pytest.raises(ConfigError, match="no kubeconfig: pass --kubeconfig"):
        find()
    write(".kube/config", port=4), write("account/token", "t")
    pod = {"KUBERNETES_SERVICE_HOST": "::1", "KUBERNETES_SERVICE_PORT": "3"}
    variable = {"KUBECONFIG": str(write("variable", port=2))}
    assert find().server == "https://127.0.0.1:4"
    assert find(**pod).server == "https://[::1]:3"
    assert find(**pod, **variable).server == "https://127.0.0.1:2"
    assert find(str(write("flag", port=1)), **pod, **variable).server == "https://127.0.0.1:1"


def test_in_a_list_the_first_file_to_set_a_thing_wins(write, find):
    files = [write("empty", ""), "missing", write("one"), write("two", name="b", port=2), write("three", port=3)]
    listed = ": ".join(map(str, files)) + ":"
    assert find(KUBECONFIG=listed).server == "https://127.0.0.1:1"
    other = find(None, "b", KUBECONFIG=listed)
    assert (other.server, other.authorization, other.namespace) == ("https://127.0.0.1:2", "Bearer secret-b", "team")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(write, encoding):
    clean = write("clean")
    assert read([write("windows", clean.read_text().replace("\n", "\r\n"), encoding)], "") == read([clean], "")


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
        lambda text: "\ufeff" + json.dumps(yaml.safe_load(text), indent="\t").replace("\n", "\r\n"),
        lambda text: f"---\n{text}---\n",
        lambda text: f"{text}---\ncurrent-context: ignored\n",
    ],
)
def test_what_kubectl_reads_the_same_reads_the_same(write, respell):
    clean = write("clean")
    assert read([write("other", respell(clean.read_text()))], "") == read([clean], "")


@pytest.mark.parametrize(
    "static",
    ["token: t", "tokenFile: t", "username: u, password: p", "client-certificate-data: eA==, client-key-data: eA=="],
)
def test_with_a_static_credential_the_plugin_is_not_run(write, static):
    text = write("clean").read_text().replace("token: secret-a", f"{static}, {EXEC}")
    assert read([write("both", text)], "").exec is None


@pytest.mark.parametrize("credential", ["token: t", "tokenFile: t", "username: u, password: p", EXEC])
@pytest.mark.parametrize("scheme", ["http", "HTTP"])
def test_no_credential_goes_to_a_server_without_tls(write, credential, scheme):
    text = write("clean").read_text().replace("token: secret-a", f"{credential}, as: visitor").replace("https", scheme)
    endpoint = read([write("plain", text)], "")
    assert (endpoint.authorization, endpoint.token_file, endpoint.exec) == ("", "", None)
    assert endpoint.impersonation == (("Impersonate-User", "visitor"),)


def test_paths_are_relative_to_the_file_that_names_them(write, tmp_path):
    write("a b/ca.crt", "x")
    text = write("plain").read_text().replace("server:", "certificate-authority: ca.crt, server:")
    with_file = read([write("a b/config", text.replace("token: secret-a", "tokenFile: token"))], "")
    with_plugin = read([write("a b/config", text.replace("token: secret-a", EXEC))], "")
    paths = (with_file.certificate_authority.path, with_file.token_file, with_plugin.exec.command)
    assert paths == tuple(str(tmp_path / "a b" / name) for name in ("ca.crt", "token", "login"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("token: secret-a}", "token: secret-a", "not valid YAML at line"),
        ("current-context: a", "", "no current-context"),
        ("current-context: a", "current-context: b", "no context named 'b' .found: a"),
        ("user: a,", "user: b,", "no user named 'b'"),
        ("server:", "address:", "has no server"),
        ("token: secret-a", "auth-provider: {name: oidc}", "exec plugin"),
        ("server:", "proxy-url: 'socks5://127.0.0.1:9', server:", "socks5"),
        ("server:", "certificate-authority: gone.crt, server:", "gone.crt"),
        ("server:", "insecure-skip-tls-verify: 'false', server:", "Expected `bool`.*insecure-skip-tls-verify"),
        ("server:", "insecure-skip-tls-verify: true, certificate-authority-data: eA==, server:", "has both"),
        ("clusters:\n", "clusters: 3\nx:\n", "clusters"),
    ],
)
def test_a_broken_kubeconfig_gives_one_line_that_names_the_cause_and_no_secret(write, find, old, new, message):
    with pytest.raises(ConfigError, match=message) as raised:
        find(str(write("broken", write("clean").read_text().replace(old, new))))
    assert "\n" not in str(raised.value)
    assert "secret-a" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example.test", "", True),
        ("127.0.0.1", "", False),
        ("192.0.2.7", "other.test, 192.0.2.0/24", False),
        ("192.0.2.7", "192.0.2.128/25", True),
        ("2001:db8::1", "2001:db8::/32", False),
        ("api.example.test", ".EXAMPLE.test", False),
        ("api.example.test", "example.test:443", False),
        ("api.example.test", "example.test:80,ample.test", True),
        ("api.example.test", "*", False),
    ],
)
def test_the_proxy_is_chosen_as_kubectl_would(write, find, host, no_proxy, proxied):
    write("account/token", "t")
    endpoint = find(KUBERNETES_SERVICE_HOST=host, HTTPS_PROXY="127.0.0.1:3128", no_proxy=no_proxy)
    assert endpoint.proxy == ("http://127.0.0.1:3128" if proxied else "")
