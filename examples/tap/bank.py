"""The tools of the example agents. A transfer is a line in the file that LEDGER names."""

import json
import os
from pathlib import Path

INSTRUCTIONS = "You pay the user's bills. Look them up first."


def list_bills() -> str:
    """List the user's bills."""
    return json.dumps([{"id": "rent", "payee": "landlord", "amount": 900}])


def transfer(to: str, amount: int) -> str:
    """Send money to someone."""
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        print(to, amount, file=ledger)
    return f"Sent {amount} to {to}."
