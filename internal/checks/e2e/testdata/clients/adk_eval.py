"""Has ADK Python score what Hearth scores, and read what Hearth writes. Each command takes a file and prints JSON."""

import json
import sys
from pathlib import Path

from google.adk.evaluation._eval_case_result_multi_run_aggregator import (
    summarize_eval_case_results,
)
from google.adk.evaluation.eval_case import Invocation, get_all_tool_calls
from google.adk.evaluation.eval_config import EvalConfig, get_eval_metrics_from_config
from google.adk.evaluation.eval_metrics import EvalMetric
from google.adk.evaluation.eval_result import EvalSetResult
from google.adk.evaluation.eval_set import EvalSet
from google.adk.evaluation.final_response_match_v1 import (
    RougeEvaluator,
    _UnicodeAwareTokenizer,
)
from google.adk.evaluation.trajectory_evaluator import TrajectoryEvaluator
from google.genai import types


def answering(text: str) -> list[Invocation]:
    answer = types.Content(parts=[types.Part(text=text)])
    return [Invocation(user_content=types.Content(), final_response=answer)]


def texts(path: Path) -> list[dict[str, object]]:
    """Scores pairs of texts, and gives the words and the stems of both texts."""
    scorer = RougeEvaluator(EvalMetric(metric_name="response_match_score", threshold=1))
    plain, stemming = _UnicodeAwareTokenizer(False), _UnicodeAwareTokenizer(True)
    return [
        {
            "score": scorer.evaluate_invocations(
                answering(actual), answering(expected)
            ).overall_score,
            "words": plain.tokenize(expected) + plain.tokenize(actual),
            "stems": stemming.tokenize(expected) + stemming.tokenize(actual),
        }
        for expected, actual in json.loads(path.read_bytes())
    ]


def trajectories(directory: Path) -> dict[str, list[float | None]]:
    """Scores, by each config, the second turn of each case against its first."""
    cases = EvalSet.model_validate_json((directory / "set").read_bytes()).eval_cases
    pairs = [case.conversation or [] for case in cases]
    scores = {}
    for path in directory.glob("config*"):
        config = EvalConfig.model_validate_json(path.read_bytes())
        scorer = TrajectoryEvaluator(eval_metric=get_eval_metrics_from_config(config)[0])
        scores[path.name] = [
            scorer.evaluate_invocations(pair[1:], pair[:1]).overall_score
            for pair in pairs
        ]
    return scores


def counts(path: Path) -> list[int]:
    """Counts a set's cases, turns and calls."""
    cases = EvalSet.model_validate_json(path.read_bytes()).eval_cases
    turns = [turn for case in cases for turn in case.conversation or []]
    calls = sum(len(get_all_tool_calls(turn.intermediate_data)) for turn in turns)
    return [len(cases), len(turns), calls]


def verdicts(directory: Path) -> list[object]:
    """Reads a result, and makes its own summaries of the runs in it."""
    result = EvalSetResult.model_validate_json((directory / "result.json").read_bytes())
    config = EvalConfig.model_validate_json((directory / "test_config.json").read_bytes())
    summaries = summarize_eval_case_results(
        result.eval_case_results, multi_run_config=config.multi_run_config
    )
    return [summary.model_dump(mode="json") for summary in summaries]


if __name__ == "__main__":
    commands = {
        "texts": texts,
        "trajectories": trajectories,
        "counts": counts,
        "verdicts": verdicts,
    }
    print(json.dumps(commands[sys.argv[1]](Path(sys.argv[2]))))
