"""Measures ranking on a real project's sessions, with its commit messages as the questions."""

from statistics import mean

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.ranking import MODES, Dataset
from benchmarks.real.published import PublishedHistory
from benchmarks.real.questions import ask, hit_rates, long_messages, subjects

SUBJECT_TARGETS = {"keyword": (None, None), "hybrid": (0.68, 0.85)}


def run_ranking(bench: Bench) -> Result:
    """Score subjects and long messages in each mode, and count the results that are weak.

    The questions of each `--dataset` stand for questions about another project.
    """
    history = PublishedHistory(bench)
    product = history.embedded()
    short, long = subjects(history), long_messages(history)
    figures = []
    for mode in MODES:
        answers = ask(product, short, "--mode", mode)
        figures += hit_rates(f"Commit subjects, {mode}", answers, SUBJECT_TARGETS[mode])
        long_answers = ask(product, long, "--mode", mode)
        figures += hit_rates(f"Long commit messages, {mode}", long_answers)
        weak = mean(each.result["weak"] for each in answers + long_answers if each.is_within(5))
        figures.append(Figure(f"Weak though answered, {mode}", weak, at_most=0.05))
        for dataset in map(Dataset.read, bench.datasets):
            results = product.search_all(dataset.texts, "--mode", mode)
            weak = mean(result["weak"] for result in results)
            figures.append(Figure(f"Weak for {dataset.name}, {mode}", weak, at_least=0.9))
    return Result(figures, f"{history.label}. {len(short)} subjects and {len(long)} long messages")
