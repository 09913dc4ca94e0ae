"""A stand-in of the local stack as the receiver of a harness, with no server in between."""

from onceward.testing import Answer
from onceward_ops.standins.receiver import Request


def answered_by(stand_in, harness):
    def respond(request):
        before = len(stand_in.accepted)
        answer = stand_in.handle(
            Request(request.method, request.url, request.headers, request.body, request.at)
        )
        return Answer(answer.status, answer.body, acted=len(stand_in.accepted) > before)

    harness.receiver.respond = respond
