"""The deployment files, as far as they can be checked without Docker or a cluster."""

import json
import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from hydrowatch.core import config
from hydrowatch.web.server import PORTS
from tests.deploy.monitoring import DEPLOY, program
from tests.support import ROOT, missing

PASSWORDS = {name: f"made-up-{name}" for name in ("POSTGRES_PASSWORD", "READER_PASSWORD", "GRAFANA_PASSWORD")}


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text("utf-8"))


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def compose_config(passwords):
    for start in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(start[0]) and run(*start, "version").returncode == 0:
            options = ["--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
            others = {name: value for name, value in os.environ.items() if name not in PASSWORDS}
            return run(*start, *options, cwd=DEPLOY / "compose", env=others | passwords)
    missing("Docker Compose is not installed")


@pytest.fixture(scope="module")
def compose():
    done = compose_config(PASSWORDS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_prometheus_and_alertmanager_accept_their_files():
    for command in (
        [program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml"],
        [program("promtool"), "test", "rules", DEPLOY / "prometheus/rules.test.yml"],
        [program("amtool"), "check-config", DEPLOY / "alertmanager/alertmanager.yml"],
    ):
        done = run(*command)
        assert done.returncode == 0, done.stdout + done.stderr


def test_each_rule_is_seen_to_fire_and_has_a_runbook_entry():
    rules = [r for group in load("prometheus/rules.yml")["groups"] for r in group["rules"] if "alert" in r]
    cases = [case for test in load("prometheus/rules.test.yml")["tests"] for case in test["alert_rule_test"]]
    names = {rule["alert"] for rule in rules}
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == names
    assert set(re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text("utf-8"), re.M)) == names
    assert all(rule["annotations"]["runbook"].endswith(f"#{rule['alert'].lower()}") for rule in rules)


def test_compose_runs_and_scrapes_every_service(compose):
    served = {name for name, service in compose.items() if service.get("command") == ["serve", name]}
    (job,) = load("prometheus/prometheus.yml")["scrape_configs"]
    assert served == set(PORTS) == set(job["dns_sd_configs"][0]["names"])
    assert f"HYDROWATCH_HTTP_PORT={job['dns_sd_configs'][0]['port']}" in (ROOT / "Dockerfile").read_text()
    mounts = [mount for service in compose.values() for mount in service.get("volumes", [])]
    assert all((ROOT / mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_compose_publishes_on_loopback_alone(compose):
    assert {port["host_ip"] for service in compose.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }


@pytest.mark.parametrize("name", PASSWORDS)
def test_compose_has_no_default_password(name):
    done = compose_config(PASSWORDS | {name: ""})
    assert done.returncode != 0
    assert name in done.stderr


def test_hydrowatch_knows_every_setting_that_the_deployments_give_it(compose, monkeypatch):
    assert config.load(DEPLOY / "kubernetes/hydrowatch.toml").kafka.servers
    variables = dict(re.findall(r"(HYDROWATCH_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
    for service in compose.values():
        variables |= {k: v for k, v in service.get("environment", {}).items() if k.startswith("HYDROWATCH_")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert config.load(DEPLOY / "compose/settings/hydrowatch.toml").http.host == "0.0.0.0"


def test_manifests_fit_the_kubernetes_schemas():
    items = load("kubernetes/hydrowatch.yaml")["items"]
    for item in items:
        kubernetes_validate.validate(item, kubernetes_validate.utils.latest_version(), strict=True)
    pods = [item["spec"]["template"] for item in items if item["kind"] == "Deployment"]
    assert {pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in pods} == set(PORTS)
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"
        assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
        assert {"cpu", "memory"} <= set(container["resources"]["limits"])
        assert f"USER {pod['spec']['securityContext']['runAsUser']}:" in (ROOT / "Dockerfile").read_text()
