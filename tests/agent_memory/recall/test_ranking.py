"""Tests that ranking stays near its scores on the labelled questions in fixtures/recall."""

from benchmarks.ranking import evaluate, recall_set


def test_ranking_over_coding_sessions_has_not_regressed(tmp_path, prepared_models):
    hybrid = evaluate(recall_set(), "hybrid", tmp_path, prepared_models)
    assert hybrid.overall.recall_at_10 >= 0.9
    assert hybrid.overall.mrr >= 0.67
    floors = {"paraphrase": 0.75, "identifier": 0.95, "error": 0.95, "reversal": 0.9, "typo": 0.95}
    for kind, floor in floors.items():
        assert hybrid.by_kind[kind].recall_at_10 >= floor, kind
    assert evaluate(recall_set(), "keyword", tmp_path, prepared_models).overall.recall_at_10 >= 0.75
