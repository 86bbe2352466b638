"""The limits that have no probe, and why. Any that is not named here counts as not tried."""

from clawmini.core import limits
from tests.fuzz.jail import ROOT

# Each of these tests meets its limit from both sides.
IN_THE_SUITE = {
    "SUBAGENT_PROMPTS_A_DAY": "subagents/test_rules.py::test_jobs_cannot_renew_the_prompts_without_end_in_one_day",
    "SUBAGENT_REPEATS": "subagents/test_rules.py::test_a_scout_that_keeps_crashing_fails_in_the_end",
    "RUNS_PER_WORKER": "subagents/test_places.py::test_parents_that_block_leave_places_for_each_level_below",
    "JOB_FAILURES": "jobs/test_firing.py::test_a_job_that_keeps_failing_is_paused_with_one_notice",
    "HELD_POSTS": "adapters/test_kit.py::test_only_so_much_is_held",
    "BACKUP_RETRY_SECONDS": "backups/test_nightly.py::test_one_is_made_each_night_and_only_a_good_one_prunes",
    "LOW_DISK_BYTES": "health/test_notices.py::test_low_disk_does_not_flap_at_its_edge",
    "FAILURE_BEFORE_NOTICE_SECONDS": "health/test_notices.py::test_a_missing_role_is_told_only_once_that_has_lasted",
    "LOGIN_FAILURES_A_MINUTE": "access/test_listener.py::test_links_sessions_and_the_wait_after_failed_logins_run_out",
    "SILENCE_SECONDS": "store/test_reaper.py::"
    "test_a_run_is_closed_after_twenty_silent_seconds_and_a_heartbeat_starts_them_again",
    # These two with a lower value, from the setting that replaces the constant.
    "AGENT_MEMORY_BYTES": "operations/test_limits.py::"
    "test_an_agent_can_reserve_any_address_space_but_not_use_more_memory_or_lift_its_limit",
    "REDIS_MEMORY_BYTES": "faults/test_shortages.py::"
    "test_a_redis_that_is_full_can_still_be_read_and_says_how_to_get_room",
}
NO_LIMIT_ON_INPUT = {
    "HEARTBEAT_SECONDS": "how often a worker gives a sign of life",
    "HEALTHCHECK_SECONDS": "how often the outside monitor is pinged",
}
NAMES = [name for name in vars(limits) if name.isupper() and name not in ("KIB", "MIB")]


def check(probed):
    named = [*probed, *IN_THE_SUITE, *NO_LIMIT_ON_INPUT]
    assert len(named) == len(set(named) & set(NAMES)), "A name is there twice, or is no limit."
    for name, test in IN_THE_SUITE.items():
        file, _, function = test.partition("::")
        assert f"def {function}(" in (ROOT / "tests" / file).read_text(), f"{name} has lost its test, {test}."


def account(probed):
    lowered = sum(bool(probe.lowered) for probe in probed.values())
    rest = [name for name in NAMES if name not in {*probed, *IN_THE_SUITE, *NO_LIMIT_ON_INPUT}]
    yield f"{len(probed)} of {len(NAMES)} limits have a probe, {lowered} of them with a lowered value."
    yield f"Left to the test suite ({len(IN_THE_SUITE)}): {', '.join(IN_THE_SUITE)}"
    yield "No limit on input: " + ", ".join(f"{name} ({reason})" for name, reason in NO_LIMIT_ON_INPUT.items())
    yield f"Not tried ({len(rest)}): {', '.join(rest)}"
