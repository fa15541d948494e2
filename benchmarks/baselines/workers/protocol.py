"""The worker's side of `BaselineWorker`: pickled requests and replies on the standard streams."""

import pickle
import sys
import time


def serve_requests(handle_request):
    """Reply to each request with `(result, error message or None, CPU seconds)`."""
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    while sys.stdin.buffer.peek(1):
        request, start = pickle.load(sys.stdin.buffer), time.process_time()
        try:
            reply = handle_request(*request), None
        except Exception as error:  # The baselines have no specific exception for failure.
            reply = None, repr(error)
        pickle.dump((*reply, time.process_time() - start), replies)
        replies.flush()
