"""When will a job start? Learnt from how the queue has been moving, with no simulation of policy.

`record` holds what is known of recent jobs, and `snapshot` makes it from a history. `estimates`
has four ways to judge a wait, `blend` learns how far to trust each, and `starts` gives the answer.
"""
