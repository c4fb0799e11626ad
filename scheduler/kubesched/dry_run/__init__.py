"""Judging the bindings of another scheduler, in place of the scheduling loop. It writes nothing."""
