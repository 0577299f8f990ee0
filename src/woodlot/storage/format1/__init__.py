"""The reader of format 1, which stored each training object's attributes.

It is frozen: what those attributes meant is written out here, patterns and constants included, so
that improving a step or a learner leaves old models as they were.
"""
