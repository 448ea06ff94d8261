# Each entry is a template: every row of its `params` makes one task. The data is in data.py.
# Where a tie is possible the SQL returns all who tie, and the loader then drops that task.
# `plan` is for the table tools. The other toolsets' plans are in the files named after them.
name: shop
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
  - id: city-count
    kind: filter
    question: How many customers are in {city}?
    params: SELECT DISTINCT city FROM customers
    sql: SELECT count(*) FROM customers WHERE city = :city
    plan: |
      found = filter_rows(table="customers", column="city", op="=", value=city)
      found["row_count"]
    plain_plan: |
      sum(1 for c in customers if c["city"] == city)
  - id: large-orders
    kind: filter
    question: How many orders have an amount above {floor}?
    params: SELECT DISTINCT CAST(amount AS INT) AS floor FROM orders
    sql: SELECT count(*) FROM orders WHERE amount > :floor
    plan: |
      found = filter_rows(table="orders", column="amount", op=">", value=floor)
      found["row_count"]
    plain_plan: |
      sum(1 for o in orders if o["amount"] > floor)
  - id: low-stock
    kind: filter
    question: How many products have a stock below {ceiling}?
    params: SELECT DISTINCT stock AS ceiling FROM products
    sql: SELECT count(*) FROM products WHERE stock < :ceiling
    plan: |
      found = filter_rows(table="products", column="stock", op="<", value=ceiling)
      found["row_count"]
    plain_plan: |
      sum(1 for p in products if p["stock"] < ceiling)
  - id: orders-since
    kind: filter
    question: How many orders are dated {day} or later?
    params: SELECT DISTINCT date AS day FROM orders
    sql: SELECT count(*) FROM orders WHERE date >= :day
    plan: |
      found = filter_rows(table="orders", column="date", op=">=", value=day)
      found["row_count"]
    plain_plan: |
      sum(1 for o in orders if o["date"] >= day)
  - id: other-categories
    kind: filter
    question: How many products are not in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT count(*) FROM products WHERE category != :category
    plan: |
      found = filter_rows(table="products", column="category", op="!=", value=category)
      found["row_count"]
    plain_plan: |
      sum(1 for p in products if p["category"] != category)
  - id: city-segment-count
    kind: filter
    question: How many {segment} customers are in {city}?
    params: SELECT DISTINCT city, segment FROM customers
    sql: SELECT count(*) FROM customers WHERE city = :city AND segment = :segment
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = filter_rows(table=local["table"], column="segment", op="=", value=segment)
      found["row_count"]
    plain_plan: |
      sum(1 for c in customers if c["city"] == city and c["segment"] == segment)
  - id: bulk-by-status
    kind: filter
    question: How many {status} orders have a quantity of at least {least}?
    params: SELECT DISTINCT status, quantity AS least FROM orders WHERE quantity > 1
    sql: SELECT count(*) FROM orders WHERE status = :status AND quantity >= :least
    plan: |
      some = filter_rows(table="orders", column="status", op="=", value=status)
      found = filter_rows(table=some["table"], column="quantity", op=">=", value=least)
      found["row_count"]
    plain_plan: |
      sum(1 for o in orders if o["status"] == status and o["quantity"] >= least)
  - id: price-of
    kind: filter
    question: What is the price of the product titled {title}?
    params: SELECT title FROM products
    sql: SELECT price FROM products WHERE title = :title
    plan: |
      found = filter_rows(table="products", column="title", op="=", value=title)
      page = read_rows(table=found["table"], columns=["price"], limit=1)
      page["rows"][0]["price"]
    plain_plan: |
      [p["price"] for p in products if p["title"] == title][0]
  - id: amount-of
    kind: filter
    question: What is the amount of the order with id {order}?
    params: SELECT order_id AS [order] FROM orders
    sql: SELECT amount FROM orders WHERE order_id = :order
    plan: |
      found = filter_rows(table="orders", column="order_id", op="=", value=order)
      page = read_rows(table=found["table"], columns=["amount"])
      page["rows"][0]["amount"]
    plain_plan: |
      [o["amount"] for o in orders if o["order_id"] == order][0]
  - id: stock-of
    kind: filter
    question: What is the stock of the product with id {product}?
    params: SELECT product_id AS product FROM products
    sql: SELECT stock FROM products WHERE product_id = :product
    plan: |
      found = filter_rows(table="products", column="product_id", op="=", value=product)
      page = read_rows(table=found["table"], columns=["stock"])
      page["rows"][0]["stock"]
    plain_plan: |
      [p["stock"] for p in products if p["product_id"] == product][0]
  - id: all-amounts
    kind: sum
    question: What is the total amount of all orders?
    sql: SELECT round(sum(amount), 2) FROM orders
    plan: |
      total = sum_column(table="orders", column="amount")
      total
    plain_plan: |
      round(sum(o["amount"] for o in orders), 2)
  - id: all-stock
    kind: sum
    question: What is the total stock of all products?
    sql: SELECT sum(stock) FROM products
    plan: |
      total = sum_column(table="products", column="stock")
      total
    plain_plan: |
      sum(p["stock"] for p in products)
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
  - id: category-stock
    kind: sum
    question: What is the total stock of the products in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT sum(stock) FROM products WHERE category = :category
    plan: |
      found = filter_rows(table="products", column="category", op="=", value=category)
      total = sum_column(table=found["table"], column="stock")
      total
    plain_plan: |
      sum(p["stock"] for p in products if p["category"] == category)
  - id: customer-total
    kind: sum
    question: What is the total amount of the orders of the customer with id {customer}?
    params: SELECT customer_id AS customer FROM orders GROUP BY 1 HAVING count(*) > 1
    sql: SELECT round(sum(amount), 2) FROM orders WHERE customer_id = :customer
    plan: |
      found = filter_rows(table="orders", column="customer_id", op="=", value=customer)
      total = sum_column(table=found["table"], column="amount")
      total
    plain_plan: |
      round(sum(o["amount"] for o in orders if o["customer_id"] == customer), 2)
  - id: product-units
    kind: sum
    question: What total quantity of the product with id {product} was ordered?
    params: SELECT product_id AS product FROM orders GROUP BY 1 HAVING count(*) > 1
    sql: SELECT sum(quantity) FROM orders WHERE product_id = :product
    plan: |
      found = filter_rows(table="orders", column="product_id", op="=", value=product)
      total = sum_column(table=found["table"], column="quantity")
      total
    plain_plan: |
      sum(o["quantity"] for o in orders if o["product_id"] == product)
  - id: month-total
    kind: sum
    question: What is the total amount of the orders dated in the month {month}?
    params: SELECT DISTINCT substr(date, 1, 7) AS month FROM orders
    sql: SELECT round(sum(amount), 2) FROM orders WHERE date LIKE :month || '%'
    plan: |
      found = filter_rows(table="orders", column="date", op="starts_with", value=month)
      total = sum_column(table=found["table"], column="amount")
      total
    plain_plan: |
      round(sum(o["amount"] for o in orders if o["date"][:7] == month), 2)
  - id: small-order-units
    kind: sum
    question: What is the total quantity of the orders with an amount below {ceiling}?
    params: SELECT DISTINCT CAST(amount AS INT) + 1 AS ceiling FROM orders
    sql: SELECT sum(quantity) FROM orders WHERE amount < :ceiling
    plan: |
      found = filter_rows(table="orders", column="amount", op="<", value=ceiling)
      total = sum_column(table=found["table"], column="quantity")
      total
    plain_plan: |
      sum(o["quantity"] for o in orders if o["amount"] < ceiling)
  - id: average-price
    kind: sum
    question: What is the average price of the products in the category {category}, to two decimals?
    params: SELECT DISTINCT category FROM products
    sql: SELECT avg(price) FROM products WHERE category = :category
    plan: |
      found = filter_rows(table="products", column="category", op="=", value=category)
      total = sum_column(table=found["table"], column="price")
      mean = calculate(a=total, op="/", b=found["row_count"])
      mean
    plain_plan: |
      prices = [p["price"] for p in products if p["category"] == category]
      sum(prices) / len(prices)
  - id: three-orders
    kind: sum
    question: What is the total amount of the three orders with ids {a}, {b} and {last}?
    params: SELECT order_id AS a, order_id + 2 AS b, order_id + 7 AS last FROM orders WHERE order_id + 7 <= (SELECT max(order_id) FROM orders)
    sql: SELECT round(sum(amount), 2) FROM orders WHERE order_id IN (:a, :b, :last)
    plan: |
      found = [filter_rows(table="orders", column="order_id", op="=", value=key) for key in [a, b, last]]
      parts = [sum_column(table=one["table"], column="amount") for one in found]
      two = calculate(a=parts[0], op="+", b=parts[1])
      total = calculate(a=two, op="+", b=parts[2])
      total
    plain_plan: |
      round(sum(o["amount"] for o in orders if o["order_id"] in [a, b, last]), 2)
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
  - id: category-orders
    kind: join
    question: How many orders are for products in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT count(*) FROM orders JOIN products USING (product_id) WHERE category = :category
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      found = join_tables(left="orders", right=some["table"], on="product_id")
      found["row_count"]
    plain_plan: |
      some = {p["product_id"] for p in products if p["category"] == category}
      sum(1 for o in orders if o["product_id"] in some)
  - id: country-products
    kind: join
    question: How many products come from suppliers in {country}?
    params: SELECT DISTINCT country FROM suppliers JOIN products USING (supplier_id)
    sql: SELECT count(*) FROM products JOIN suppliers USING (supplier_id) WHERE country = :country
    plan: |
      some = filter_rows(table="suppliers", column="country", op="=", value=country)
      found = join_tables(left="products", right=some["table"], on="supplier_id")
      found["row_count"]
    plain_plan: |
      firms = {s["supplier_id"] for s in suppliers if s["country"] == country}
      sum(1 for p in products if p["supplier_id"] in firms)
  - id: dear-product-orders
    kind: join
    question: How many orders are for products with a price above {floor}?
    params: SELECT DISTINCT CAST(price AS INT) AS floor FROM products
    sql: SELECT count(*) FROM orders JOIN products USING (product_id) WHERE price > :floor
    plan: |
      dear = filter_rows(table="products", column="price", op=">", value=floor)
      found = join_tables(left="orders", right=dear["table"], on="product_id")
      found["row_count"]
    plain_plan: |
      some = {p["product_id"] for p in products if p["price"] > floor}
      sum(1 for o in orders if o["product_id"] in some)
  - id: segment-total
    kind: join
    question: What is the total amount of the orders of {segment} customers?
    params: SELECT DISTINCT segment FROM customers
    sql: SELECT round(sum(amount), 2) FROM orders JOIN customers USING (customer_id) WHERE segment = :segment
    plan: |
      some = filter_rows(table="customers", column="segment", op="=", value=segment)
      found = join_tables(left="orders", right=some["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      total
    plain_plan: |
      local = {c["customer_id"] for c in customers if c["segment"] == segment}
      round(sum(o["amount"] for o in orders if o["customer_id"] in local), 2)
  - id: named-total
    kind: join
    question: What is the total amount of the orders of the customer named {name}?
    params: SELECT name FROM orders JOIN customers USING (customer_id) GROUP BY 1 HAVING count(*) > 1
    sql: SELECT round(sum(amount), 2) FROM orders JOIN customers USING (customer_id) WHERE name = :name
    plan: |
      one = filter_rows(table="customers", column="name", op="=", value=name)
      found = join_tables(left="orders", right=one["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      total
    plain_plan: |
      local = {c["customer_id"] for c in customers if c["name"] == name}
      round(sum(o["amount"] for o in orders if o["customer_id"] in local), 2)
  - id: company-stock
    kind: join
    question: What is the total stock of the products from the company {company}?
    params: SELECT DISTINCT company FROM products JOIN suppliers USING (supplier_id)
    sql: SELECT sum(stock) FROM products JOIN suppliers USING (supplier_id) WHERE company = :company
    plan: |
      one = filter_rows(table="suppliers", column="company", op="=", value=company)
      found = join_tables(left="products", right=one["table"], on="supplier_id")
      total = sum_column(table=found["table"], column="stock")
      total
    plain_plan: |
      firms = {s["supplier_id"] for s in suppliers if s["company"] == company}
      sum(p["stock"] for p in products if p["supplier_id"] in firms)
  - id: who-ordered
    kind: join
    question: What is the name of the customer who placed the order with id {order}?
    params: SELECT order_id AS [order] FROM orders
    sql: SELECT name FROM orders JOIN customers USING (customer_id) WHERE order_id = :order
    plan: |
      one = filter_rows(table="orders", column="order_id", op="=", value=order)
      found = join_tables(left=one["table"], right="customers", on="customer_id")
      page = read_rows(table=found["table"], columns=["name"], limit=1)
      page["rows"][0]["name"]
    plain_plan: |
      key = [o["customer_id"] for o in orders if o["order_id"] == order][0]
      [c["name"] for c in customers if c["customer_id"] == key][0]
  - id: never-in-status
    kind: join
    question: How many customers have no {status} order?
    params: SELECT DISTINCT status FROM orders
    sql: SELECT count(*) FROM customers WHERE customer_id NOT IN (SELECT customer_id FROM orders WHERE status = :status)
    plan: |
      some = filter_rows(table="orders", column="status", op="=", value=status)
      found = join_tables(left="customers", right=some["table"], on="customer_id", keep="unmatched")
      found["row_count"]
    plain_plan: |
      some = {o["customer_id"] for o in orders if o["status"] == status}
      len(customers) - len(some)
  - id: prices-per-order
    kind: join
    question: Take the product's price for each order of the customer with id {customer}. What is the sum of these prices?
    params: SELECT customer_id AS customer FROM orders GROUP BY 1 HAVING count(*) BETWEEN 3 AND 20
    sql: SELECT round(sum(price), 2) FROM orders JOIN products USING (product_id) WHERE customer_id = :customer
    plan: |
      some = filter_rows(table="orders", column="customer_id", op="=", value=customer)
      found = join_tables(left=some["table"], right="products", on="product_id")
      total = sum_column(table=found["table"], column="price")
      total
    plain_plan: |
      prices = {p["product_id"]: p["price"] for p in products}
      round(sum(prices[o["product_id"]] for o in orders if o["customer_id"] == customer), 2)
  - id: city-status-total
    kind: composed
    question: What is the total amount of the {status} orders of customers in {city}?
    params: SELECT DISTINCT status, city FROM orders JOIN customers USING (customer_id)
    sql: SELECT round(sum(amount), 2) FROM orders JOIN customers USING (customer_id) WHERE status = :status AND city = :city
    plan: |
      some = filter_rows(table="orders", column="status", op="=", value=status)
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = join_tables(left=some["table"], right=local["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      total
    plain_plan: |
      local = {c["customer_id"] for c in customers if c["city"] == city}
      round(sum(o["amount"] for o in orders if o["status"] == status and o["customer_id"] in local), 2)
  - id: category-month-units
    kind: composed
    question: What total quantity of {category} products was ordered in the month {month}?
    params: SELECT DISTINCT category, substr(date, 1, 7) AS month FROM orders JOIN products USING (product_id)
    sql: SELECT sum(quantity) FROM orders JOIN products USING (product_id) WHERE category = :category AND date LIKE :month || '%'
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      dated = filter_rows(table="orders", column="date", op="starts_with", value=month)
      found = join_tables(left=dated["table"], right=some["table"], on="product_id")
      total = sum_column(table=found["table"], column="quantity")
      total
    plain_plan: |
      some = {p["product_id"] for p in products if p["category"] == category}
      sum(o["quantity"] for o in orders if o["product_id"] in some and o["date"][:7] == month)
  - id: country-total
    kind: composed
    question: What is the total amount of the orders for products from suppliers in {country}?
    params: SELECT DISTINCT country FROM suppliers JOIN products USING (supplier_id)
    sql: SELECT round(sum(amount), 2) FROM orders JOIN products USING (product_id) JOIN suppliers USING (supplier_id) WHERE country = :country
    plan: |
      some = filter_rows(table="suppliers", column="country", op="=", value=country)
      sold = join_tables(left="orders", right="products", on="product_id")
      found = join_tables(left=sold["table"], right=some["table"], on="supplier_id")
      total = sum_column(table=found["table"], column="amount")
      total
    plain_plan: |
      firms = {s["supplier_id"] for s in suppliers if s["country"] == country}
      some = {p["product_id"] for p in products if p["supplier_id"] in firms}
      round(sum(o["amount"] for o in orders if o["product_id"] in some), 2)
  - id: city-category-count
    kind: composed
    question: How many orders for {category} products were placed by customers in {city}?
    params: SELECT DISTINCT category, city FROM orders JOIN products USING (product_id) JOIN customers USING (customer_id)
    sql: SELECT count(*) FROM orders JOIN products USING (product_id) JOIN customers USING (customer_id) WHERE category = :category AND city = :city
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      local = filter_rows(table="customers", column="city", op="=", value=city)
      sold = join_tables(left="orders", right=some["table"], on="product_id")
      found = join_tables(left=sold["table"], right=local["table"], on="customer_id")
      found["row_count"]
    plain_plan: |
      local = {c["customer_id"] for c in customers if c["city"] == city}
      some = {p["product_id"] for p in products if p["category"] == category}
      sum(1 for o in orders if o["customer_id"] in local and o["product_id"] in some)
  - id: buyers-of-category
    kind: composed
    question: How many different customers ordered a product in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT count(DISTINCT customer_id) FROM orders JOIN products USING (product_id) WHERE category = :category
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      sold = join_tables(left="orders", right=some["table"], on="product_id")
      buyers = count_rows(table=sold["table"], distinct="customer_id")
      buyers
    plain_plan: |
      some = {p["product_id"] for p in products if p["category"] == category}
      len({o["customer_id"] for o in orders if o["product_id"] in some})
  - id: dearest-in-category
    kind: composed
    question: What is the title of the most expensive product in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT title FROM products WHERE category = :category AND price = (SELECT max(price) FROM products WHERE category = :category)
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      ranked = sort_rows(table=some["table"], by="price", descending=True)
      page = read_rows(table=ranked["table"], columns=["title"], limit=1)
      page["rows"][0]["title"]
    plain_plan: |
      max((p["price"], p["title"]) for p in products if p["category"] == category)[1]
  - id: top-customer
    kind: composed
    question: What is the name of the customer in {city} whose orders have the highest total amount?
    params: SELECT DISTINCT city FROM customers
    sql: WITH spent AS (SELECT name, round(sum(amount), 2) AS total FROM orders JOIN customers USING (customer_id) WHERE city = :city GROUP BY name) SELECT name FROM spent WHERE total = (SELECT max(total) FROM spent)
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      sold = join_tables(left="orders", right=local["table"], on="customer_id")
      spent = group_rows(table=sold["table"], by="name", aggregate="sum", column="amount")
      ranked = sort_rows(table=spent["table"], by="value", descending=True)
      page = read_rows(table=ranked["table"], columns=["name"], limit=1)
      page["rows"][0]["name"]
    plain_plan: |
      names = {c["customer_id"]: c["name"] for c in customers if c["city"] == city}
      sold = [o for o in orders if o["customer_id"] in names]
      names[max((sum(o["amount"] for o in sold if o["customer_id"] == key), key) for key in names)[1]]
  - id: paid-minus-other
    kind: composed
    question: By how much does the total amount of the paid orders exceed that of the {status} orders?
    params: SELECT DISTINCT status FROM orders WHERE status != 'paid'
    sql: SELECT round(sum(amount * ((status = 'paid') - (status = :status))), 2) FROM orders
    plan: |
      paid = filter_rows(table="orders", column="status", op="=", value="paid")
      other = filter_rows(table="orders", column="status", op="=", value=status)
      first = sum_column(table=paid["table"], column="amount")
      second = sum_column(table=other["table"], column="amount")
      gap = calculate(a=first, op="-", b=second)
      gap
    plain_plan: |
      paid = sum(o["amount"] for o in orders if o["status"] == "paid")
      other = sum(o["amount"] for o in orders if o["status"] == status)
      round(paid - other, 2)
  - id: city-average
    kind: composed
    question: What is the average amount of the orders of customers in {city}, to two decimals?
    params: SELECT DISTINCT city FROM customers
    sql: SELECT avg(amount) FROM orders JOIN customers USING (customer_id) WHERE city = :city
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = join_tables(left="orders", right=local["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      mean = calculate(a=total, op="/", b=found["row_count"])
      mean
    plain_plan: |
      local = {c["customer_id"] for c in customers if c["city"] == city}
      amounts = [o["amount"] for o in orders if o["customer_id"] in local]
      sum(amounts) / len(amounts)
  - id: branch-on-stock
    kind: composed
    question: If the stock of the product with id {product} is below 200, give the total amount of its orders; if not, their total quantity.
    params: SELECT product_id AS product FROM orders GROUP BY 1 HAVING count(*) > 1
    sql: SELECT CASE WHEN stock < 200 THEN round(sum(amount), 2) ELSE sum(quantity) END FROM orders JOIN products USING (product_id) WHERE product_id = :product
    plan: |
      one = filter_rows(table="products", column="product_id", op="=", value=product)
      found = filter_rows(table="orders", column="product_id", op="=", value=product)
      stock = sum_column(table=one["table"], column="stock")
      total = sum_column(table=found["table"], column="amount" if stock < 200 else "quantity")
      total
    plain_plan: |
      stock = [p["stock"] for p in products if p["product_id"] == product][0]
      round(sum(o["amount" if stock < 200 else "quantity"] for o in orders if o["product_id"] == product), 2)
  - id: branch-on-amount
    kind: composed
    question: Of the orders with ids {a} and {b}, take the one with the larger amount. What is the name of its customer?
    params: SELECT order_id AS a, order_id + 3 AS b FROM orders WHERE order_id + 3 <= (SELECT max(order_id) FROM orders)
    sql: SELECT name FROM orders JOIN customers USING (customer_id) WHERE order_id IN (:a, :b) AND amount = (SELECT max(amount) FROM orders WHERE order_id IN (:a, :b))
    plan: |
      found = [filter_rows(table="orders", column="order_id", op="=", value=key) for key in [a, b]]
      rows = [read_rows(table=one["table"])["rows"][0] for one in found]
      larger = rows[0] if rows[0]["amount"] > rows[1]["amount"] else rows[1]
      buyer = filter_rows(table="customers", column="customer_id", op="=", value=larger["customer_id"])
      page = read_rows(table=buyer["table"], columns=["name"])
      page["rows"][0]["name"]
    plain_plan: |
      key = max((o["amount"], o["customer_id"]) for o in orders if o["order_id"] in [a, b])[1]
      [c["name"] for c in customers if c["customer_id"] == key][0]
