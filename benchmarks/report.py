"""Results as text."""

from collections.abc import Callable

from benchmarks.rounds import Result, Spread
from benchmarks.workload import Role


def describe(name: str, result: Result, show_rate: Callable[[float], str]) -> str:
    def verdict(goal: str) -> str:
        return {True: "met", False: "MISSED", None: "not judged"}[result.met.get(goal)]

    lines = [f"{name}: {result.title}", _row("", "", "median", "Stoker over it (range)")]
    for standing in result.standings:
        role = "best" if standing is result.best_peer else standing.role
        ratio = "" if standing.role is Role.STOKER else _ratio(standing.ratio)
        if standing.against:
            ratio += f" for {standing.against}"
        lines.append(_row(role, standing.name, show_rate(standing.rate.median), ratio))
    lines += [_row("absent", peer, "", reason) for peer, reason in result.absent.items()]

    goals = result.goals
    lines.append(
        f"  over the best peer: {_ratio(result.best_peer.ratio) if result.best_peer else 'none'};"
        f" first goal {goals.first:g}x {verdict('first')},"
        f" final goal {goals.final:g}x {verdict('final')}"
    )
    if memory := result.memory:
        lines.append(
            f"  memory apart from data and {_mib(memory.slots)} of slots: {_mib(memory.other)}"
            + (f"; goal {_mib(goals.memory)} {verdict('memory')}" if goals.memory else "")
        )
    if building := result.building:
        lines.append(
            f"  building the graph peaks at {_mib(building.peak)},"
            f" {building.peak / building.final:.2f}x its final {_mib(building.final)}"
            + (f"; goal below {goals.building:g}x {verdict('building')}" if goals.building else "")
        )
    return "\n".join(lines)


def _row(role: str, name: str, rate: str, ratio: str) -> str:
    return f"  {role:<8}{name:<36}{rate:>20}   {ratio}".rstrip()


def _ratio(spread: Spread) -> str:
    form = ",.2f" if spread.median < 100 else ",.0f"
    return f"{spread.median:{form}}x ({spread.low:{form}} to {spread.high:{form}})"


def _mib(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"
