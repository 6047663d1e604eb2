"""The code that runs inside the sandbox, where only the standard library exists.

Every run pays for these modules' imports, so they avoid `typing`, `json`, `re` and the like.
"""
