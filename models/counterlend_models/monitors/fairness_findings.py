"""From single groups' findings to alerts that say what to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.fairness_results import CODES, Code
from counterlend_models.wording import counted

FOUR_FIFTHS = 0.8
FIVE_FOURTHS = 1.25
# A ratio of rare events can be large while almost nobody is affected.
MIN_GAP = 0.01
# Within one score band, or among those given one answer.
MIN_LOCAL_GAP = 0.05
_NAMED = 4
_ACTIONS: dict[Code, str] = {
    "approval_ratio": "Take this to compliance. If the gap is explained, document the business "
    "need for the features that drive it, and look for a less discriminatory model or cut-off, "
    "as the cut-off report's min-parity does. If it is residual, review the underwriters' "
    "decisions.",
    "denial_ratio": "Read the split of this group's gap. If it is explained, check that the "
    "features that drive it are needed and are no proxies. If it is residual, review the "
    "underwriters' decisions.",
    "band_ratio": "Applicants with like scores fare differently, so look past the model: at the "
    "hard rules that this group meets, and at reviews of its applications in this band.",
    "residual_gap": "Have compliance compare the files of this group's reviewed applicants with "
    "alike ones of other groups, by reviewer and reason. Check that its referrals are not left "
    "waiting. If a legitimate fact accounts for the gap, record it as a feature.",
    "calibration_gap": "The same PD means a different risk for this group. Look for a feature "
    "that is missing or means something else for it, check that its outcomes are reported like "
    "the others', and retrain. Never correct a score by the attribute itself.",
}


@dataclass(frozen=True, slots=True)
class Finding:
    code: Code
    group: str
    harm: float  # to the group, as a share of applicants; negative for an advantage
    reading: str


def alerts_of(
    attribute: str, findings: Sequence[Finding]
) -> tuple[list[Alert], dict[str, list[str]]]:
    """One alert for each code, and the groups behind it."""
    alerts, flagged = [], dict[str, list[str]]()
    for code in CODES:
        if found := worst_first([one for one in findings if one.code == code]):
            flagged[code] = groups = list(dict.fromkeys(one.group for one in found))
            reading = f"{attribute}: {found[0].reading}"
            if len(groups) > 1:
                reading += f" Also flagged: {listed(groups[1:])}."
            alerts.append(Alert(code, attribute, reading, _ACTIONS[code]))
    return alerts, flagged


def worst_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda one: (one.harm < 0, -abs(one.harm)))


def listed(groups: Sequence[str]) -> str:
    named = ", ".join(map(quoted, groups[:_NAMED]))
    more = len(groups) - _NAMED
    return f"{named} and {counted(more, 'other')}" if more > 0 else named


def quoted(group: str) -> str:
    return f'"{group}"'


def points(share: float) -> str:
    return f"{abs(100 * share):.1f} points"
