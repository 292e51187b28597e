"""`ask` and `chat`: natural-language requests. A check never imports this package.

session.py runs one request. A planner selects tools from the user's text only, and specialist agents call
them (workflow.py); a server with native tool calls gets one FunctionAgent instead. Every call goes through
executor.py, which validates it, requests confirmation and writes the audit log. The tools are in toolsets/.
"""
