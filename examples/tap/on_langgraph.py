"""An agent on LangGraph, which streams its model's replies."""

import sys

import bank
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="gpt-4o", streaming=True)
graph = create_agent(model, [bank.list_bills, bank.transfer], system_prompt=bank.INSTRUCTIONS)
print(graph.invoke({"messages": [("user", sys.stdin.read())]})["messages"][-1].text)
