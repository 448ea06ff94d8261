# What a bare `harness compare` runs: a question of each kind on the data of `shop`.
# No tool returns rows, since the embedded model takes a minute to read a page of them.
name: intro
allow: [filter_rows, count_rows, sum_column, join_tables]
tasks:
  - id: status-count
    kind: filter
    question: How many orders have the status {status}?
    params: SELECT DISTINCT status FROM orders
    sql: SELECT count(*) FROM orders WHERE status = :status
    plan: |
      found = filter_rows(table="orders", column="status", op="=", value=status)
      found["row_count"]
    plain_plan: |
      sum(1 for o in orders if o["status"] == status)
  - id: status-total
    kind: sum
    question: What is the total amount of the {status} orders?
    params: SELECT DISTINCT status FROM orders
    sql: SELECT round(sum(amount), 2) FROM orders WHERE status = :status
    plan: |
      found = filter_rows(table="orders", column="status", op="=", value=status)
      total = sum_column(table=found["table"], column="amount")
      total
    plain_plan: |
      round(sum(o["amount"] for o in orders if o["status"] == status), 2)
  - id: city-orders
    kind: join
    question: How many orders were placed by customers in {city}?
    params: SELECT DISTINCT city FROM customers
    sql: SELECT count(*) FROM orders JOIN customers USING (customer_id) WHERE city = :city
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = join_tables(left="orders", right=local["table"], on="customer_id")
      found["row_count"]
    plain_plan: |
      local = {c["customer_id"] for c in customers if c["city"] == city}
      sum(1 for o in orders if o["customer_id"] in local)
