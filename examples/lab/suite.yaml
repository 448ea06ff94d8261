# harness lab calls examples/lab/suite.yaml
name: help-desk
tools:
  python: tools.py
lab:    # what the tools don't say yet, and the lab may try
  values:
    status: [open, on_hold, resolved]
    priority: [p1, p2, p3]
    team: [net, hw, iam]
  descriptions:
    status: open for unsolved, on_hold for waiting, resolved for done.
    priority: p1 for urgent, p2 for normal, p3 for minor.
    team: net for the network, hw for devices, iam for accounts and passwords.
requests: requests.csv
