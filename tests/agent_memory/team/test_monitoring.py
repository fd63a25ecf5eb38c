"""Tests of `/healthz` and `/metrics`."""

from prometheus_client.parser import text_string_to_metric_families

from tests.web_server import serving


def samples(reply, name):
    """Return a metric's values, keyed by their labels."""
    families = text_string_to_metric_families(reply.text)
    return {
        tuple(sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"agent_memory_{name}"
    }


def test_health_is_told_to_a_load_balancer_under_any_name(server):
    reply = server.site.stranger.get("/healthz", headers={"Host": "10.0.0.7:7411"})
    assert (reply.status_code, reply.json()["status"]) == (200, "ok")


def test_metrics_count_requests_and_name_no_member_or_project(server):
    server.machine("ana").share()
    server.site.stranger.post("/api/v2/hello")
    server.site.stranger.post("/api/v2/acme")
    reply = server.site.stranger.get("/metrics")
    requests = samples(reply, "requests_total")
    assert requests["share", "200"] == requests["hello", "401"] == requests["other", "401"] == 1
    assert samples(reply, "request_seconds_count")["share",] == 1
    assert samples(reply, "database_up") == {(): 1}
    assert not any(word in reply.text for word in ("ana", "acme"))


def test_metrics_are_not_served_through_the_proxy():
    with serving(public_url="https://memory.example.com") as site:
        for headers in ({"Host": "memory.example.com"}, {"X-Forwarded-For": "192.0.2.1"}):
            assert site.stranger.get("/metrics", headers=headers).status_code == 401
        assert site.stranger.get("/metrics").status_code == 200
