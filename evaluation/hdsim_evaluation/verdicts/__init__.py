"""The verdict (fault class) of each collision of the stack, and its cause, both found by counterfactual replay.

`verdict.judge_collisions` and `cause.find_cause` are the two ways in.
"""

VERDICTS = ("at_fault", "avoidable", "unavoidable")  # the worst first
