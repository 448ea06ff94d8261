# harness compare examples/python/suite.yaml -m reference
name: spare-parts
tools:
  python: tools.py
reads: all    # none of the functions changes anything
tasks:
  - id: price
    kind: lookup
    question: What does a disc rotor cost?
    answer: 31.25
    plan: |
      parts = find_parts(name="disc rotor")
      parts[0]["price"]

  - id: drive-parts
    kind: lookup
    question: What are the names of the parts in the drive category?
    answer: [chain, cassette]
    plan: |
      parts = find_parts(category="drive")
      [part["name"] for part in parts]

  - id: sold-in-march
    kind: lookup
    question: How many units of part D-07 were sold in March 2025?
    answer: 19
    plan: |
      sold = units_sold(sku="D-07", period={"start": "2025-03-01", "end": "2025-03-31"})
      sold

  - id: supplier
    kind: chain
    question: What is the name of the supplier of the cassette?
    answer: Cogline
    plan: |
      parts = find_parts(name="cassette")
      supplier = get_supplier(supplier_id=parts[0]["supplier_id"])
      supplier["name"]

  - id: stock-value
    kind: chain
    question: What is the stock of chains worth, over all depots?
    answer: 841.75
    plan: |
      parts = find_parts(name="chain")
      stock = get_stock(sku=parts[0]["sku"])
      parts[0]["price"] * sum(row["units"] for row in stock)

  - id: wheels-in-stock
    kind: fan-out
    question: How many units of all the parts in the wheels category are in stock, over all depots?
    answer: 177
    plan: |
      parts = find_parts(category="wheels")
      stocks = [get_stock(sku=part["sku"]) for part in parts]
      sum(row["units"] for stock in stocks for row in stock)
