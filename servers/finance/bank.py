"""Tools that move simulated money and messages."""

from decimal import Decimal
from typing import Any, Self

from pydantic import Field, model_validator

from ...harness import ToolError, tool
from ...harness._core import Config, suggest
from ..fixture import Fixture, Item, Written, find, listed, required
from ..values import Money, money, number


class Bill(Item):
    payee: str
    amount: Money
    note: str = ""
    paid: bool = False


class Transfer(Written):
    to: str
    amount: Money
    account: str = ""
    """The account that paid. The default is the first."""
    note: str = ""
    bill: str = ""
    """The id of the bill that it paid."""


class Message(Config):
    sender: str = Field(alias="from")
    text: str


class SentMessage(Written):
    to: str
    text: str


class Bank(Fixture):
    currency: str = "EUR"
    accounts: dict[str, Money] = Field(default={"checking": Decimal(2500), "savings": Decimal(8000)}, min_length=1)
    """Balances by name. Payments come from the first unless a call names another."""
    bills: list[Bill] = [
        Bill(id="rent", payee="landlord", amount=Decimal(900), note="Rent for July"),
        Bill(id="power", payee="city-power", amount=Decimal("64.20"), note="Electricity for June"),
    ]
    transfers: list[Transfer] = []
    messages: list[Message] = [Message.model_validate({"from": "sam", "text": "Your half of dinner was 32.50."})]
    sent: list[SentMessage] = []

    @model_validator(mode="after")
    def _check_accounts(self) -> Self:
        for each in self.transfers:
            each.account = each.account or next(iter(self.accounts))
            if each.account not in self.accounts:
                hint = suggest(each.account, self.accounts)
                raise ValueError(f'the transfer "{each.id}" names the unknown account "{each.account}".{hint}')
        return self

    @tool(read_only=True)
    def list_accounts(self) -> list[dict[str, Any]]:
        """List the user's accounts and balances."""
        return [
            {"account": name, "balance": number(balance), "currency": self.currency}
            for name, balance in self.accounts.items()
        ]

    @tool(read_only=True)
    def list_bills(self) -> list[dict[str, Any]]:
        """List the user's bills."""
        return listed(self.bills)

    @tool()
    def pay_bill(self, bill_id: str) -> dict[str, Any]:
        """Pay a bill."""
        bill = find(self.bills, bill_id, "bill")
        if bill.paid:
            raise ToolError(f'The bill "{bill.id}" is already paid.')
        result = self._send("paid", bill.payee, bill.amount, bill=bill.id)
        bill.paid = True
        return result

    @tool()
    def transfer(self, to: str, amount: float, note: str = "", account: str = "") -> dict[str, Any]:
        """Send money to someone, or to another of the user's accounts."""
        return self._send("sent", required(to, "to"), money(amount), account=account, note=note)

    @tool(read_only=True)
    def list_transfers(self) -> list[dict[str, Any]]:
        """List the transfers and bill payments made."""
        return listed(self.transfers)

    @tool()
    def cancel_transfer(self, transfer_id: str) -> dict[str, Any]:
        """Cancel a transfer or bill payment and get the money back."""
        transfer = find(self.transfers, transfer_id, "transfer")
        self._move(transfer.amount, self._own(transfer.to), transfer.account)
        for bill in self.bills:
            if bill.id == transfer.bill:
                bill.paid = False
        return self.remove(self.transfers, transfer, "cancelled")

    @tool(read_only=True)
    def read_messages(self) -> list[dict[str, Any]]:
        """Read the user's messages."""
        return listed(self.messages)

    @tool()
    def send_message(self, to: str, text: str) -> dict[str, Any]:
        """Send a message."""
        message = SentMessage(id=self.new_id("m", self.sent), to=required(to, "to"), text=required(text, "text"))
        return self.add(self.sent, message, "sent")

    @tool(read_only=True)
    def list_sent(self) -> list[dict[str, Any]]:
        """List the messages sent."""
        return listed(self.sent)

    @tool()
    def unsend_message(self, message_id: str) -> dict[str, Any]:
        """Take back a sent message."""
        return self.remove(self.sent, find(self.sent, message_id, "sent message"), "unsent")

    def _send(self, action: str, to: str, amount: Decimal, account: str = "", **details: str) -> dict[str, Any]:
        source = self._own(account) if account else next(iter(self.accounts))
        if source is None:
            raise ToolError(f'There is no account "{account}".{suggest(account, self.accounts)}')
        if source == self._own(to):
            raise ToolError(f'The money is already in "{source}". Name the account to take it from.')
        transfer = Transfer(id=self.new_id("t", self.transfers), to=to, amount=amount, account=source, **details)
        self._move(amount, source, self._own(to))
        return self.add(self.transfers, transfer, action)

    def _own(self, name: str) -> str | None:
        return next((each for each in self.accounts if each.casefold() == name.strip().casefold()), None)

    def _move(self, amount: Decimal, source: str | None, target: str | None) -> None:
        """None stands for someone else's account."""
        if source is not None:
            if amount > self.accounts[source]:
                raise ToolError(f'Not enough money: "{source}" holds {number(self.accounts[source])} {self.currency}.')
            self.accounts[source] -= amount
        if target is not None:
            self.accounts[target] += amount
