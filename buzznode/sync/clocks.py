"""Saying how far another machine's clock is from this one's."""

SKEW_SECONDS = 300  # less is not worth a warning


def span(seconds: int) -> str:
    """For two minutes or more."""
    unit, name = next(
        each for each in ((86400, "days"), (3600, "hours"), (60, "minutes")) if seconds >= 2 * each[0]
    )
    return f"{round(seconds / unit):,} {name}"


def skew_remark(lead: int) -> str:
    """For `Link.detail`, of a peer whose clock is `lead` seconds ahead."""
    if abs(lead) <= SKEW_SECONDS:
        return ""
    return f"its clock is {span(abs(lead))} {'ahead of' if lead > 0 else 'behind'} this machine's"
