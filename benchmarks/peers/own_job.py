"""A team's own HTTP job, as the manual has it written."""

from onceward import Job, Payload, post_json


class Note(Payload):
    id: int
    recipient: str
    body: str


class NoteJob(Job[Note]):
    name = "note"
    key_fields = ("id",)

    def perform(self, attempt):
        return post_json(attempt, self.runtime.variable("WEBHOOK_URL"), attempt.payload)
