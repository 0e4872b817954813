"""Presses Ctrl-C at a chosen place in Python code."""

import _thread
import gc
import signal
import sys


class _CtrlC:
    """Makes the signal pending as it is dropped. That runs no Python code, which would handle it too soon."""

    __del__ = staticmethod(_thread.interrupt_main)


def _traced(work, see):
    """`see(place)` is called for each line, call and return, and says whether to interrupt there."""

    def trace(frame, event, _):
        if see((frame.f_code, frame.f_lasti, event)):
            sys.settrace(None)
            _pressed = _CtrlC()
            return None
        return trace

    tracer = sys.gettrace()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job has none.
    gc.disable()  # Earlier garbage may have finalisers.
    try:
        sys.settrace(trace)
        work()
    finally:
        sys.settrace(tracer)
        gc.enable()
        signal.signal(signal.SIGINT, handler)


def places_in(work, chosen=lambda code: True):
    """The distinct places that `work()` passes, in the code objects that are `chosen`."""
    seen = {}
    _traced(work, seen.setdefault)
    return [place for place in seen if chosen(place[0])]


def interrupt(work, place):
    """Whether `work()` came by the place. If so, KeyboardInterrupt must come out of it."""
    reached = []
    try:
        _traced(work, lambda here: here == place and not reached.append(here))
    except KeyboardInterrupt:
        return True
    assert not reached, f"Ctrl-C was lost after {place}"
    return False
