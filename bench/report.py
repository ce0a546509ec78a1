"""The benchmark's results as Markdown tables, a line at a time."""

from typing import Any

from bench.runtimes import JUDGE


def problems(result: dict[str, Any]) -> list[str]:
    """The faults that invalidate a row's figures. A peer that cannot run the model is not one."""
    found = [
        f"{name}: {facts['failure']}"
        for name, facts in result["runtimes"].items()
        if name in {"sard", JUDGE} and "failure" in facts
    ]
    difference = result["runtimes"]["sard"].get("difference", 0)
    if difference > result["tolerance"]:
        found.append(f"Sard's outputs differ from {JUDGE}'s by {difference:.2g}")
    return [f"{result['row']}: {problem}" for problem in found]


def notes(results: list[dict[str, Any]]) -> list[str]:
    return [
        f"{result['row']}: binding new shapes costs {sard['binding_share']:.1%} of a call."
        for result in results
        if "binding_share" in (sard := result["runtimes"]["sard"])
    ] + [
        f"{result['row']}: {result['float32']['ratio']:.2f} times as fast as Sard in float32."
        for result in results
        if "ratio" in result["float32"]
    ]


def figure(facts: dict[str, Any], key: str, style: str) -> str:
    return format(facts[key], style) if key in facts else "-"


def cells(result: dict[str, Any]) -> dict[str, str]:
    runtimes = result["runtimes"]
    sard, judge = runtimes["sard"], runtimes[JUDGE]
    row = {"Model": result["row"].ljust(20), " Sard ms": figure(sard, "ms", ".4g")}
    for name, facts in runtimes.items():
        if name != "sard":
            wrong = facts.get("difference", 0) > result["tolerance"]
            row[f"{name} ms"] = figure(facts, "ms", ".4g") + (" (differs)" if wrong else "")
            row[f"{name} ratio"] = figure(facts, "ratio", ".2f")
    missed = judge.get("ratio", 0) < result["target"]
    return row | {
        "   Target": f"{result['target']:g}" + (" miss" if missed else ""),
        "Of ceiling": figure(result, "share_of_ceiling", ".0%"),
        "Difference": figure(sard, "difference", ".1e"),
        "    Load ms": f"{figure(sard, 'load_ms', '.0f')} / {figure(judge, 'load_ms', '.0f')}",
        "  Peak MB": f"{figure(sard, 'peak_mb', '.0f')} / {figure(judge, 'peak_mb', '.0f')}",
    }


def line(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def head_of(row: dict[str, str]) -> str:
    titles = [title.rjust(len(cell)) for title, cell in row.items()]
    return line(titles) + "\n" + line(["-" * (len(title) - 1) + ":" for title in titles])


def line_of(row: dict[str, str]) -> str:
    return line([cell.rjust(len(title)) for title, cell in row.items()])
