"""The tool lab: the same requests against variants of the tools, judged by the calls that they get."""
