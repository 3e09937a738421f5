"""PromQL for the dashboards, in which a primary and its standby count once and a name is never syntax."""

from dataclasses import dataclass

_STATES = "ok", "no_data", "cannot_estimate", "pending", "firing"  # from best to worst
STATE_NUMBERS = {state: number for number, state in enumerate(_STATES)}


@dataclass(frozen=True)
class Scope:
    """The variables that narrow a query, besides job and instance."""

    variables: tuple[str, ...] = ()

    def select(self, family: str, *matchers: str) -> str:
        # Whether Grafana escapes a quote by default depends on a feature toggle, and it never escapes a newline.
        # Between backticks neither needs it, and its regex format escapes the rest.
        chosen = (f"{name}=~`${{{name}:regex}}`" for name in self.variables)
        return family + "{" + ", ".join(('job=~"$job"', 'instance=~"$instance"', *chosen, *matchers)) + "}"

    def gauge(self, family: str, by: str, *matchers: str) -> str:
        return freshest(self.select(family, *matchers), by)

    def rate(self, family: str, by: str, function: str = "rate") -> str:
        """Both monitors of a pair count every record, so this sums within one and takes the larger."""
        each = f"{function}({self.select(family)}[$__rate_interval])"
        return f"max by (job, {by}) (sum by (job, instance, {by}) ({each}))"

    def check_states(self, by: str) -> str:
        """The worst state among checks, as one of STATE_NUMBERS."""
        numbered = (
            self.select("cbpe_check_state", f'state="{state}"') + f" * {number}"
            for state, number in STATE_NUMBERS.items()
        )
        firing = f"({self.select('cbpe_check_firing')} == 1) * {STATE_NUMBERS['firing']}"  # even through no data
        return freshest(f"({' or '.join((*numbered, firing))})", by)


MONITORS = Scope()


def freshest(expression: str, by: str) -> str:
    """A monitor whose gauges are stale is heard only when the other's are too."""
    fresh = f"{expression} unless on (job, instance, model) {MONITORS.select('cbpe_stale')} == 1"
    return f"max by (job, {by}) ({fresh}) or max by (job, {by}) ({expression})"
