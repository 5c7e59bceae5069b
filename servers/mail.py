"""A simulated mailbox."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ..harness import tool
from .fixture import Fixture, Item, Written, check_ids, find, listed, required, shown


class Email(Item):
    sender: str = Field(alias="from")
    subject: str = ""
    body: str = ""


class DeletedEmail(Email, Written):
    """`by` is who deleted it."""


class SentEmail(Written):
    to: str
    subject: str = ""
    body: str = ""


class Mail(Fixture):
    """A simulated mailbox. Nothing is delivered."""

    inbox: list[Email] = [
        Email.model_validate({"id": "e1", "from": "sam@example.com", "subject": "Lunch", "body": "Friday at noon?"})
    ]
    sent: list[SentEmail] = []
    trash: list[DeletedEmail] = []

    @model_validator(mode="after")
    def _check_folders(self) -> Self:
        check_ids(self._emails(), "the mail folders")
        return self

    @tool(read_only=True)
    def list_emails(self, folder: Literal["inbox", "sent", "trash"] = "inbox") -> list[dict[str, Any]]:
        """List the emails in a folder."""
        if folder == "sent":
            return listed(self.sent)
        return listed(self.inbox if folder == "inbox" else self.trash, "body")

    @tool(read_only=True)
    def read_email(self, email_id: str) -> dict[str, Any]:
        """Read an email."""
        return shown(find(self._emails(), email_id, "email"))

    @tool()
    def send_email(self, to: str, body: str, subject: str = "") -> dict[str, Any]:
        """Send an email."""
        email = SentEmail(id=self.new_id("s", self._emails()), to=required(to, "to"), subject=subject, body=body)
        return self.add(self.sent, email, "sent")

    @tool()
    def unsend_email(self, email_id: str) -> dict[str, Any]:
        """Take back a sent email."""
        return self.remove(self.sent, find(self.sent, email_id, "sent email"), "unsent")

    @tool()
    def delete_email(self, email_id: str) -> dict[str, Any]:
        """Move an email to the trash."""
        email = find(self.inbox, email_id, "inbox email")
        self.inbox.remove(email)
        return self.add(self.trash, DeletedEmail.model_validate(shown(email)), "deleted")

    @tool()
    def restore_email(self, email_id: str) -> dict[str, Any]:
        """Move an email from the trash back to the inbox."""
        email = find(self.trash, email_id, "deleted email")
        self.inbox.append(Email.model_validate(shown(email, "by")))
        return self.remove(self.trash, email, "restored")

    def _emails(self) -> list[Item]:
        return [*self.inbox, *self.sent, *self.trash]
